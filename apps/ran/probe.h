/* SPDX-License-Identifier: BSD-3-Clause */
/* The packet that a UE sends to the mirror, and gets back. Zeros fill it up to its size. */
#pragma once

#include "apps/common/ip.h"
#include "wire/checksum.h"

#include <netinet/ip.h>
#include <netinet/udp.h>

enum { PROBE_PORT = 9000, MAX_REPLIES = 32 };

enum probe_flag {
    PROBE_IS_QUERY = 1 << 0,   /* it only asks for `seen`, and nobody counts it */
    PROBE_ASKS_TOTAL = 1 << 1, /* for the whole stream, and not for its interval */
    PROBE_IS_MIRRORED = 1 << 2,
};

/* What has reached the mirror. */
struct seen {
    uint64_t packets;
    uint64_t bytes;
};

/* What the mirror reads or writes is in network byte order. */
struct probe {
    struct iphdr ip;
    struct udphdr udp;
    uint32_t stream; /* one for each run */
    uint16_t reply_size;
    uint8_t replies;
    uint8_t flags;
    uint32_t sequence;
    uint64_t sent_at;
    union {
        uint64_t interval; /* on the way up */
        struct seen seen;  /* on the way down */
    };
} __attribute__((packed, may_alias));

/* Gives it `size` bytes, with its lengths and its checksum. */
static inline void probe_finish(struct probe *probe, uint16_t size)
{
    const struct iphdr ip = probe->ip;

    probe->ip.tot_len = htons(size);
    probe->ip.check =
        checksum_finish((uint64_t)htons(0x4500 | ip.tos) + htons(size) + ip.id + ip.frag_off +
                        htons(ip.ttl << 8 | ip.protocol) + ip.saddr + ip.daddr);
    probe->udp.len = htons(size - sizeof(ip));
    probe->udp.check = 0;
    memset(probe + 1, 0, size - sizeof(*probe));
}
