/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An RX queue that several processes read, after a fork. A reader may be killed or stopped at any
 * instruction, so it takes no lock and makes one store: a compare-and-swap on `out.datagrams`, by
 * which it claims a burst.
 *
 * The engine derives the rest of the consumer's end from that count. For this, each datagram in the
 * ring is labelled with the bytes and buffers that came before it. Readers never touch the spill:
 * the owner moves it to the ring when they ask.
 */
#pragma once

#include "poller/shm/queue.h"

/* ---- For readers, without a lock ---- */

/* Takes up to `most` datagrams out of the ring. Returns how many. */
unsigned shared_queue_claim(const struct rte_mempool *pool, struct queue *queue,
                            struct rte_mbuf **mbufs, unsigned most);

/*
 * The ring's first datagram, or NULL. Another reader may claim and reuse the buffer at any moment,
 * so what is read from it holds only if shared_queue_is_at() confirms `*place` afterwards.
 */
struct rte_mbuf *shared_queue_peek(const struct queue *queue, uint64_t *place);
bool shared_queue_is_at(const struct queue *queue, uint64_t place);

/* queue_charge(), whether or not the engine has caught up with the readers. For any queue. */
uint64_t queue_current_charge(const struct queue *queue);

/* ---- With the engine's lock ---- */

/* No reader may be at the queue meanwhile. */
void shared_queue_begin(struct queue *queue);
void shared_queue_end(struct queue *queue);

/* Frees the slots, and the room, of what the readers have claimed. It can be repeated. */
void shared_queue_catch_up(struct queue *queue);

/* Call it before reading an RX queue's charge or buffers. */
static inline void queue_catch_up(struct queue *queue)
{
    if (unlikely(queue->is_shared))
        shared_queue_catch_up(queue);
}

/* Before queue_push(). */
void shared_queue_label(const struct queue *queue, struct rte_mbuf *const *mbufs, unsigned count);

/* Before spill_push(). */
void shared_queue_will_spill(struct queue *queue);

/* Refills an empty ring from the spill. -ENOMEM if that has datagrams, and none could be moved. */
int shared_queue_unspill(struct queue *queue, struct rte_mempool *pool);
