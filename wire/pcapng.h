/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Blocks of a pcapng file, in this machine's byte order. DPDK's rte_pcapng takes only its own ports
 * and copies in mbufs, and before 23.03 has no comments. Each returns the end of what it has
 * written.
 */
#pragma once

#include <stdint.h>

enum {
    PCAPNG_MAX_TEXT = 256, /* longer ones are cut */
    /* The most that a block takes beside a packet's bytes. */
    PCAPNG_MAX_OVERHEAD = 2 * PCAPNG_MAX_TEXT + 80,
};

struct pcapng_packet {
    uint32_t interface;
    uint64_t time_ns;
    uint32_t length;
    uint32_t captured;
    const void *bytes;
    uint32_t direction; /* 0: unknown; 1: in; 2: out */
    uint32_t queue;
    const char *comment; /* or NULL */
};

uint8_t *pcapng_write_section(uint8_t *out, const char *application);

/*
 * Writes an Ethernet interface, with times in nanoseconds. Interfaces are numbered from zero. The
 * texts must be UTF-8.
 */
uint8_t *pcapng_write_interface(uint8_t *out, const char *name, const char *description,
                                uint32_t snap_length);

uint8_t *pcapng_write_packet(uint8_t *out, const struct pcapng_packet *packet);

/* `lost`: the packets that the capture has missed. */
uint8_t *pcapng_write_statistics(uint8_t *out, uint32_t interface, uint64_t time_ns, uint64_t lost);
