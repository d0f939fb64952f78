/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The rest of a socket's receive queue. A datagram that SO_RCVBUF admits, and for which the ring or
 * the pool has no room, is copied to the end of a chain of chunks. Later ones follow it there until
 * the reader has caught up, so whatever is in the ring is older. As with the ring, the engine is
 * the one producer and the application the one consumer, and neither waits for the other.
 */
#pragma once

#include "poller/shm/packet.h"
#include "poller/shm/spill_memory.h"

#include <sys/queue.h>

struct queue;
struct queue_intent;

struct spill {
    _Atomic uint32_t pushed; /* these two count datagrams */
    _Atomic uint32_t taken;
    _Atomic uint32_t read_at; /* the consumer's, unless it is empty */
    uint32_t write_at;
    uint32_t oldest; /* chunk; zero if it has none, and is on no list */
    LIST_ENTRY(spill) link;
};

/* An engine's. */
struct spills {
    LIST_HEAD(, spill) in_use;
    struct chunk_cache chunks;
};

/* A datagram where it lies, described by a read-only chain of mbufs. */
struct spill_view {
    struct rte_mbuf head;
    struct packet meta; /* where packet_of() looks */
    uint32_t next_at;
    struct rte_mbuf more[UINT16_MAX / CHUNK_SIZE + 2];
};

static inline bool spill_is_empty(const struct spill *spill)
{
    return load_acquire(&spill->pushed) == load_acquire(&spill->taken);
}

/* ---- For the engine ---- */

/* Copies a datagram, and counts it in the queue. 0 or -ENOMEM. */
int spill_push(struct spills *spills, struct queue *queue, struct rte_mbuf *mbuf, uint64_t now,
               struct queue_intent *intent);

/* After a death, `in_use` is made anew: empty it, and then pass each queue's spill to this. */
void spill_relist(struct spills *spills, struct spill *spill);

/* Takes back the chunks that have been read. */
void spills_run_timers(struct spills *spills, uint64_t now);

/* As spill_pop(), for a queue whose consumer has gone. */
struct rte_mbuf *spill_salvage(struct queue *queue, struct rte_mempool *pool);

/* As spill_pop(), for a datagram that goes on to the queue's ring, and so stays counted. */
struct rte_mbuf *spill_move(struct queue *queue, struct rte_mempool *pool);

/* Drops all, for a queue whose consumer has gone. The timers take its chunks back. */
void spill_purge(struct spill *spill, struct drop_counters *counters);

/* ---- For the consumer ---- */

/* 0; -EAGAIN unless the queue's next datagram is here; -ENOMEM if it cannot be mapped. */
int spill_peek(const struct queue *queue, struct spill_view *view);

/* Takes that datagram off the queue, which ends the view. */
void spill_consume(struct queue *queue, const struct spill_view *view);

/* Both, with a copy in the pool's buffers. NULL if there is none to be had. */
struct rte_mbuf *spill_pop(struct queue *queue, struct rte_mempool *pool);
