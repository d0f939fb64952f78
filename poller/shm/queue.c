/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/queue.h"

#include "poller/base/dpdk.h"
#include "poller/base/heap.h"

enum { MAX_SLOTS = 1 << 16 }; /* more than any pool has buffers */

struct rte_ring *queue_ring_create(uint32_t limit)
{
    /* A slot for the datagram that crosses the limit, one for a cork's, and one never used. */
    unsigned slots = RTE_MIN(rte_align32pow2(limit / QUEUE_BUFFER_CHARGE + 3), (uint32_t)MAX_SLOTS);
    /* Not rte_ring_create(): it takes a memzone, and DPDK has too few for all our sockets. */
    struct rte_ring *ring = heap_alloc((size_t)dpdk.rte_ring_get_memsize(slots));

    if (ring)
        dpdk.rte_ring_init(ring, "udpdk", slots, RING_F_SP_ENQ | RING_F_SC_DEQ);
    return ring;
}

struct rte_ring *queue_adopt_ring(struct queue *queue, struct rte_ring *ring)
{
    struct rte_ring *old = queue->ring;
    void *object;

    if (old && rte_ring_get_size(old) >= rte_ring_get_size(ring))
        return ring;
    while (old && rte_ring_sc_dequeue(old, &object) == 0)
        rte_ring_sp_enqueue(ring, object);
    __atomic_store_n(&queue->ring, ring, __ATOMIC_RELEASE); /* shared readers take no lock */
    return old;
}

struct rte_mbuf *queue_pop(struct queue *queue)
{
    struct rte_mbuf *mbuf = NULL;

    if (queue_peek_burst(queue, &mbuf, 1) > 0)
        queue_advance(queue, &mbuf, 1);
    return mbuf;
}

struct rte_mbuf *queue_peek(struct queue *queue)
{
    struct rte_mbuf *mbuf = NULL;

    queue_peek_burst(queue, &mbuf, 1);
    return mbuf;
}

void queue_reset(struct queue *queue, uint32_t wake_bit)
{
    if (queue->wake_bit != wake_bit)
        queue->wake_bit = wake_bit;
    queue->is_shared = false;
    queue->ring = NULL;
    store_relaxed(&queue->limit, QUEUE_DEFAULT_LIMIT);
    queue_tally_reset(&queue->in);
    queue_tally_reset(&queue->out);
    queue_tally_reset(&queue->direct);
}

void queue_purge(struct queue *queue, struct drop_counters *counters)
{
    for (struct rte_mbuf *mbuf; (mbuf = queue_pop(queue)) != NULL;) {
        packet_set_holder(mbuf, HOLDER_NONE);
        drop(counters, DROP_SOCKET_CLOSED, mbuf);
    }
    spill_purge(&queue->spill, counters);
}

static void fulfil(const struct queue_intent *intent, struct queue_tally *tally)
{
    store_release(&tally->bytes, intent->bytes);
    store_release(&tally->buffers, intent->buffers);
    store_release(&tally->datagrams, intent->datagrams);
}

void queue_repair_push(struct queue_intent *intent)
{
    struct queue *queue = intent->queue;

    if (!queue)
        return;
    queue->ring->prod.head = queue->ring->prod.tail;
    if (intent->position ==
        (intent->write_at ? load_relaxed(&queue->spill.pushed) : queue->ring->prod.tail)) {
        queue->spill.write_at = intent->write_at ?: queue->spill.write_at;
        fulfil(intent, &queue->in);
    }
    queue_intent_end(intent);
}

void queue_repair_take(struct queue_intent *intent)
{
    struct queue *queue = intent->queue;

    if (!queue)
        return;
    queue->ring->cons.head = intent->position;
    __atomic_store_n(&queue->ring->cons.tail, intent->position, __ATOMIC_RELEASE);
    fulfil(intent, &queue->out);
    queue_intent_end(intent);
}
