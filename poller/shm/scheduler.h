/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Schedules the slices and lanes of one socket or port: which packet goes next, and which is
 * dropped. It has no clock and does no I/O. (rte_sched serves its classes in an order that is fixed
 * for all, and only to a port.)
 */
#pragma once

#include "poller/base/atomic.h"
#include "poller/shm/packet.h"

enum {
    MAX_SLICES = 64, /* with the default one, which is the first */
    SLICE_PRIORITIES = 16,
    SLICE_NAME_SIZE = 32,
    LANES = 8,            /* the highest goes first */
    PACE_BURST_US = 4000, /* the burst that a rate allows */
    SLICE_RESERVE = 32,   /* buffers that a slice keeps, whatever waits above it */
};

enum direction { INBOUND, OUTBOUND, DIRECTIONS };

/* A rate limiter, which all engines charge. */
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

/* The classifier's result. It replaces the RSS hash in the mbuf. */
struct tag {
    uint16_t bucket;    /* of an indirection table */
    uint16_t flow_hash; /* for overflow */
    uint8_t slice;
    uint8_t lane;
    uint8_t header_size; /* the IP packet's length less the mbuf's */
    bool may_overflow;
} __attribute__((may_alias));

static inline struct tag *tag_of(struct rte_mbuf *mbuf)
{
    _Static_assert(sizeof(struct tag) == sizeof(mbuf->hash), "it fits");
    return (struct tag *)&mbuf->hash;
}

/* The packet's size for rates and counters: that of its IP packet. */
static inline uint32_t tagged_bytes(struct rte_mbuf *mbuf)
{
    return mbuf->pkt_len + tag_of(mbuf)->header_size;
}

/* All zeros is an empty scheduler. */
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

/* Removes the least urgent packet. The scheduler must not be empty. */
struct rte_mbuf *scheduler_evict(struct scheduler *scheduler, const struct slice *slices,
                                 enum direction direction, uint64_t now);

/* After a death amid any of these: works out all else from the lanes' links. */
void scheduler_repair(struct scheduler *scheduler);

/* Removes all packets, keeping the order within each lane. */
struct packet_list scheduler_empty(struct scheduler *scheduler);
