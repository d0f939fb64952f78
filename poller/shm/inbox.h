/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What stands before a TX ring that several processes send on, after a fork: a stack, on which a
 * sender puts a burst with one compare-and-swap. So one that is killed or stopped holds up no
 * other. The engine empties it into the ring, and is then that ring's only producer.
 */
#pragma once

#include "poller/shm/queue.h"

union inbox_state {
    uint64_t word;
    struct {
        uint64_t top : 24; /* the newest datagram's index in the pool */
        uint64_t count : 12;
        uint64_t bytes : 28;
    };
};

struct inbox {
    _Atomic uint64_t word;
};

static inline union inbox_state inbox_read(const struct inbox *inbox)
{
    return (union inbox_state){atomic_load(&inbox->word)};
}

/* As queue_has_room(), for both together. */
bool inbox_has_room(const struct inbox *inbox, const struct queue *tx);

/* As queue_push(). `room` is the ring's. */
unsigned inbox_push(struct inbox *inbox, const struct queue *tx, struct rte_mbuf *const *mbufs,
                    unsigned count, int64_t room, uint32_t length_of(struct rte_mbuf *));

/* With the engine's lock. It leaves all where they are unless the ring has room for all. */
void inbox_empty(struct inbox *inbox, struct queue *tx, const struct rte_mempool *pool,
                 uint32_t length_of(struct rte_mbuf *), struct queue_intent *intent);
