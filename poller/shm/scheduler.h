/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Slices and lanes: who goes next to one socket or port, and who is dropped. It has no clock and
 * does no I/O. (rte_sched serves its classes in an order that is fixed for all, and only to a
 * port.)
 */
#pragma once

#include "poller/base/atomic.h"
#include "poller/shm/packet.h"

enum {
    MAX_SLICES = 64, /* with the default one, which is the first */
    SLICE_PRIORITIES = 16,
    SLICE_NAME_SIZE = 32,
    LANES = 8,            /* the highest goes first */
    PACE_BURST_US = 4000, /* how much of a rate can be saved up */
    SLICE_RESERVE = 32,   /* buffers that a slice keeps, whatever waits above it */
};

enum direction { INBOUND, OUTBOUND, DIRECTIONS };

/* A rate. All engines charge it. */
struct pace {
    uint64_t cost; /* of 65,536 bytes, in ticks; zero if there is no rate */
    _Atomic uint64_t due_at;
};

uint64_t pace_cost(uint64_t bits_per_second);
void pace_charge(struct pace *pace, uint32_t bytes, uint64_t now);

static inline bool pace_is_due(const struct pace *pace, uint64_t now)
{
    return (int64_t)(load_relaxed(&pace->due_at) - now) <= 0;
}

struct slice {
    uint8_t priority;
    struct pace guarantee[DIRECTIONS];
    struct pace ceiling[DIRECTIONS];
};

/* What a sorted packet carries, in the place of the device's hash. */
struct tag {
    uint16_t bucket; /* see spread.h */
    uint16_t lot;    /* see overflow.h */
    uint8_t slice;
    uint8_t lane;
    uint8_t header_size; /* what the packet's length lacks of the IP packet's */
    bool may_overflow;
} __attribute__((may_alias));

static inline struct tag *tag_of(struct rte_mbuf *mbuf)
{
    _Static_assert(sizeof(struct tag) == sizeof(mbuf->hash), "it fits");
    return (struct tag *)&mbuf->hash;
}

/* What rates and counters take for its size. */
static inline uint32_t tagged_bytes(struct rte_mbuf *mbuf)
{
    return mbuf->pkt_len + tag_of(mbuf)->header_size;
}

/* Zero is an empty one. */
struct scheduler {
    uint64_t waiting; /* a bit for each slice that has packets */
    unsigned buffers;
    /* Start-time fair queueing, in bytes: where each priority stands, and each slice within it. */
    uint64_t clocks[SLICE_PRIORITIES];
    struct share {
        uint64_t finish;
        unsigned buffers;
        uint8_t lanes; /* a bit for each that has packets */
    } shares[MAX_SLICES];
    struct packet_list lanes[MAX_SLICES][LANES];
};

void scheduler_add(struct scheduler *scheduler, struct rte_mbuf *mbuf);

/* Takes the next packet, and charges its slice. NULL if all that wait are at their maximum rate. */
struct rte_mbuf *scheduler_next(struct scheduler *scheduler, struct slice *slices,
                                enum direction direction, uint64_t now);

/* Takes the packet that is missed least, of a scheduler that has any. */
struct rte_mbuf *scheduler_evict(struct scheduler *scheduler, const struct slice *slices,
                                 enum direction direction, uint64_t now);

/* Takes them all, each lane's in their order. */
struct packet_list scheduler_empty(struct scheduler *scheduler);
