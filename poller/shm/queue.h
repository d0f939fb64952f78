/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One direction of a socket: a single-producer, single-consumer ring of datagrams, and the
 * accounting behind SO_RCVBUF and SO_SNDBUF. The engine is one end and the application the other.
 */
#pragma once

#include "poller/base/atomic.h"
#include "poller/shm/drop.h"
#include "poller/shm/spill.h"

#include <rte_prefetch.h>
#include <rte_ring.h>
#include <stdalign.h>
#include <stdbool.h>

enum {
    QUEUE_DEFAULT_LIMIT = 212992,
    /* For a datagram. Linux charges more for an sk_buff, so a queue holds at least as much. */
    QUEUE_BUFFER_CHARGE = 512,
};

/* What has passed one end. Each has one writer, so neither end needs an atomic operation. */
struct queue_tally {
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint64_t datagrams;
    _Atomic uint64_t bytes;
    _Atomic uint64_t buffers;
    _Atomic uint64_t finished; /* see sock_mark_finished() */
};

struct queue {
    struct rte_ring *ring; /* NULL until needed; replaced only with both ends locked */
    _Atomic uint32_t limit;
    uint32_t wake_bit;         /* see wake.h; never changes */
    _Atomic uint32_t sleepers; /* application threads asleep on this queue */
    bool is_shared;            /* by several processes: see shared_queue.h for RX, inbox.h for TX */
    uint32_t ring_offset;      /* these two are shared_queue.c's */
    uint32_t bytes_before_spill;
    uint8_t sched_queue; /* its place in the engine's classifier, or zero */
    struct spill spill;  /* of a receive queue; the tallies include it */
    struct queue_tally in;
    struct queue_tally out;
    struct queue_tally direct; /* datagrams that never entered the ring */
};

/*
 * What the engine's end of a queue will be once the operation in hand is done. The indexes and the
 * tally change in several stores, between which the engine's holder may die.
 */
struct queue_intent {
    struct queue *queue; /* NULL between operations */
    uint32_t position;   /* the ring's index; for a spill, its `pushed` */
    uint32_t write_at;   /* the spill's; zero for the ring */
    uint64_t datagrams;
    uint64_t bytes;
    uint64_t buffers;
};

/* Set `position` and `write_at` first. The amounts are what the operation adds to `tally`. */
static inline void queue_intent_begin(struct queue_intent *intent, struct queue *queue,
                                      const struct queue_tally *tally, uint64_t datagrams,
                                      uint64_t bytes, uint64_t buffers)
{
    intent->datagrams = load_relaxed(&tally->datagrams) + datagrams;
    intent->bytes = load_relaxed(&tally->bytes) + bytes;
    intent->buffers = load_relaxed(&tally->buffers) + buffers;
    crash_barrier();
    intent->queue = queue;
    crash_barrier();
}

static inline void queue_intent_end(struct queue_intent *intent)
{
    crash_barrier();
    intent->queue = NULL;
    crash_barrier();
}

/* Finishes a push that the reader may have seen, and undoes any other. */
void queue_repair_push(struct queue_intent *intent);

/* Finishes taking a burst, whatever has become of its datagrams. */
void queue_repair_take(struct queue_intent *intent);

/* A ring large enough for `limit` bytes of datagrams, or NULL. Release it with heap_free(). */
struct rte_ring *queue_ring_create(uint32_t limit);

/*
 * Moves the queue onto `ring` unless its own is as large. Returns the ring that is left over.
 * Not for a shared RX queue that has a ring: a reader may be stopped in it.
 */
struct rte_ring *queue_adopt_ring(struct queue *queue, struct rte_ring *ring);

/* Makes an empty queue as new. A poll() may be looking at it. */
void queue_reset(struct queue *queue, uint32_t wake_bit);

void queue_purge(struct queue *queue, struct drop_counters *counters);

static inline void queue_tally_reset(struct queue_tally *tally)
{
    store_relaxed(&tally->datagrams, 0);
    store_relaxed(&tally->bytes, 0);
    store_relaxed(&tally->buffers, 0);
    store_relaxed(&tally->finished, 0);
}

static inline void queue_tally_add(struct queue_tally *tally, uint64_t datagrams, uint64_t bytes,
                                   uint64_t buffers)
{
    counter_add(&tally->bytes, bytes);
    counter_add(&tally->buffers, buffers);
    counter_add(&tally->datagrams, datagrams);
}

/* The consumer can count a datagram before its producer has, so the difference may be negative. */
static inline uint64_t tally_difference(const _Atomic uint64_t *in, const _Atomic uint64_t *out)
{
    uint64_t taken = load_acquire(out);
    int64_t difference = (int64_t)(load_acquire(in) - taken);

    return difference > 0 ? (uint64_t)difference : 0;
}

/* These four read no ring, so any thread may call them without a lock. */

static inline uint64_t queue_length(const struct queue *queue)
{
    return tally_difference(&queue->in.datagrams, &queue->out.datagrams);
}

static inline uint64_t queue_buffers(const struct queue *queue)
{
    return tally_difference(&queue->in.buffers, &queue->out.buffers);
}

static inline uint64_t queue_charge(const struct queue *queue)
{
    return tally_difference(&queue->in.bytes, &queue->out.bytes) +
           queue_length(queue) * QUEUE_BUFFER_CHARGE;
}

/* As in Linux, the datagram that crosses the limit is let in, so any size fits an empty queue. */
static inline bool queue_has_room(const struct queue *queue)
{
    return queue_charge(queue) < load_relaxed(&queue->limit);
}

/* What may still be charged before the limit is crossed. */
static inline int64_t queue_room(const struct queue *queue)
{
    return (int64_t)load_relaxed(&queue->limit) - (int64_t)queue_charge(queue);
}

/*
 * One ring operation. Returns how many datagrams it has taken: it stops once they have used up
 * `room`, or have more than `most_buffers` buffers. `length_of` gives a datagram's bytes.
 * Only the engine has an `intent`.
 */
static inline unsigned queue_push(struct queue *queue, struct rte_mbuf *const *mbufs,
                                  unsigned count, int64_t room, int64_t most_buffers,
                                  uint32_t length_of(struct rte_mbuf *),
                                  struct queue_intent *intent)
{
    int64_t charge = 0;
    int64_t buffers = 0;
    size_t taken = 0;

    /* Once they are in the ring, the mbufs are the consumer's. */
    for (; taken < count; taken++) {
        if (unlikely(charge >= room) || unlikely(buffers > most_buffers))
            break;
        charge += (int64_t)length_of(mbufs[taken]) + QUEUE_BUFFER_CHARGE;
        buffers += mbufs[taken]->nb_segs;
    }
    if (taken == 0)
        return 0;

    uint64_t bytes = (uint64_t)charge - (uint64_t)taken * QUEUE_BUFFER_CHARGE;

    if (intent) {
        intent->position = queue->ring->prod.tail + (uint32_t)taken;
        intent->write_at = 0;
        queue_intent_begin(intent, queue, &queue->in, taken, bytes, (uint64_t)buffers);
    }
    if (likely(rte_ring_sp_enqueue_bulk(queue->ring, (void *const *)mbufs, (unsigned)taken, NULL)))
        queue_tally_add(&queue->in, taken, bytes, (uint64_t)buffers);
    else
        taken = 0;
    if (intent)
        queue_intent_end(intent);
    return (unsigned)taken;
}

/*
 * Reads up to `most` datagrams, and leaves them in the ring. This and the next work on the ring's
 * indexes themselves: for one datagram, rte_ring's peek calls take four times the instructions.
 */
static inline unsigned queue_peek_burst(const struct queue *queue, struct rte_mbuf **mbufs,
                                        unsigned most)
{
    enum { LOOK_AHEAD = 3 };
    const struct rte_ring *ring = queue->ring;

    if (unlikely(!ring))
        return 0;

    struct rte_mbuf *const *slots = (struct rte_mbuf *const *)(ring + 1);
    uint32_t mask = ring->mask;
    uint32_t head = __atomic_load_n(&ring->cons.tail, __ATOMIC_RELAXED);
    uint32_t waiting = __atomic_load_n(&ring->prod.tail, __ATOMIC_ACQUIRE) - head;
    unsigned count = RTE_MIN(most, waiting);

    for (unsigned i = 0; i < count; i++)
        mbufs[i] = slots[(head + i) & mask];
    /* In a long queue they have left the cache, or are in another core's. */
    if (most == 1 && waiting > LOOK_AHEAD) {
        __builtin_prefetch(slots[(head + LOOK_AHEAD) & mask]);
        __builtin_prefetch(slots[(head + LOOK_AHEAD) & mask] + 1);
    }
    return count;
}

/* Takes the first `count` of those, at least one, out of the ring. Returns their buffers' number.
 */
static inline uint64_t queue_advance(struct queue *queue, struct rte_mbuf *const *mbufs,
                                     unsigned count)
{
    struct rte_ring *ring = queue->ring;
    uint32_t head = __atomic_load_n(&ring->cons.tail, __ATOMIC_RELAXED) + count;
    uint64_t bytes = 0;
    uint64_t buffers = 0;

    for (unsigned i = 0; i < count; i++) {
        bytes += mbufs[i]->pkt_len;
        buffers += mbufs[i]->nb_segs;
        packet_set_holder(mbufs[i], this_holder);
    }
    __atomic_store_n(&ring->cons.head, head, __ATOMIC_RELAXED);
    __atomic_store_n(&ring->cons.tail, head, __ATOMIC_RELEASE);
    queue_tally_add(&queue->out, count, bytes, buffers);
    return buffers;
}

/* The same for one datagram: the first takes it, and the second leaves it. NULL if there is none.
 */
struct rte_mbuf *queue_pop(struct queue *queue);
struct rte_mbuf *queue_peek(struct queue *queue);
