/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parser and the L4 switch made of a link's last UDP flow. See net/flow_cache.h. */
#pragma once

#include "poller/shm/packet.h"

#include <stdalign.h>

struct binding;

/* A frame's headers up to the UDP ports, as their first 32 bytes and their last 32. */
struct header_vectors {
    uint64_t __attribute__((vector_size(16))) parts[4];
};

struct cached_flow {
    alignas(RTE_CACHE_LINE_SIZE) struct header_vectors headers;
    struct header_vectors mask; /* clears lengths, the IP id and the IP checksum */
    struct packet meta;
    uint64_t expires; /* the first generation of the L4 switch in which it does not hold */
    struct binding *binding;
    uint64_t pseudo_sum; /* without the length */
    size_t payload_offset;
    uint32_t stripped_tag;
    uint32_t ip_sum; /* of the IPv4 header's constant fields */
    bool is_ipv4;
    bool trusts_unfinished_sums;
};
