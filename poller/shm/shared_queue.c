/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/shared_queue.h"

#include "poller/shm/pool.h"

enum { UNSPILL_BURST = 128 };

static struct rte_mbuf **slot_at(const struct rte_ring *ring, uint32_t index)
{
    return (struct rte_mbuf **)(ring + 1) + (index & ring->mask);
}

/* The ring's index for the datagram that has `place` others before it. */
static uint32_t index_of(const struct queue *queue, uint64_t place)
{
    return (uint32_t)place + queue->ring_offset;
}

/* Reads slots from `place` on. */
static unsigned read_slots(const struct queue *queue, uint64_t place, struct rte_mbuf **mbufs,
                           unsigned most)
{
    const struct rte_ring *ring = __atomic_load_n(&queue->ring, __ATOMIC_ACQUIRE);
    uint32_t first = index_of(queue, place);

    if (!ring)
        return 0;

    unsigned count = RTE_MIN(most, __atomic_load_n(&ring->prod.tail, __ATOMIC_ACQUIRE) - first);

    for (unsigned i = 0; i < count; i++)
        mbufs[i] = __atomic_load_n(slot_at(ring, first + i), __ATOMIC_RELAXED);
    return count;
}

unsigned shared_queue_claim(const struct rte_mempool *pool, struct queue *queue,
                            struct rte_mbuf **mbufs, unsigned most)
{
    uint64_t place = load_acquire(&queue->out.datagrams);
    unsigned count;

    pool_transit_begin(pool);
    do
        count = read_slots(queue, place, mbufs, most);
    while (count > 0 &&
           !atomic_compare_exchange_strong(&queue->out.datagrams, &place, place + count));
    for (unsigned i = 0; i < count; i++)
        packet_set_holder(mbufs[i], this_holder);
    pool_transit_end(pool);
    fence_after_atomic(); /* shared_queue_is_at() must see the claim before any reuse */
    return count;
}

bool shared_queue_is_at(const struct queue *queue, uint64_t place)
{
    atomic_thread_fence(memory_order_acquire); /* as in a sequence lock */
    return load_relaxed(&queue->out.datagrams) == place;
}

struct rte_mbuf *shared_queue_peek(const struct queue *queue, uint64_t *place)
{
    struct rte_mbuf *mbuf;

    do {
        *place = load_acquire(&queue->out.datagrams);
        mbuf = NULL;
        read_slots(queue, *place, &mbuf, 1);
    } while (!shared_queue_is_at(queue, *place));
    return mbuf;
}

/* What the readers have claimed. The bytes and buffers are the low halves of the tally's. */
static struct queue_label claimed(const struct queue *queue, uint64_t *place)
{
    for (;;) {
        struct rte_mbuf *first = shared_queue_peek(queue, place);
        struct queue_label label = {spill_is_empty(&queue->spill)
                                        ? (uint32_t)load_relaxed(&queue->in.bytes)
                                        : queue->bytes_before_spill,
                                    (uint32_t)load_relaxed(&queue->in.buffers)};

        if (first)
            label = packet_of(first)->label;
        if (shared_queue_is_at(queue, *place))
            return label;
    }
}

uint64_t queue_current_charge(const struct queue *queue)
{
    uint64_t place;

    if (!queue->is_shared)
        return queue_charge(queue);

    uint32_t taken = claimed(queue, &place).bytes;
    int32_t bytes = (int32_t)((uint32_t)load_relaxed(&queue->in.bytes) - taken);

    return (uint64_t)RTE_MAX(bytes, 0) + queue_length(queue) * QUEUE_BUFFER_CHARGE;
}

static void advance_to(_Atomic uint64_t *total, uint32_t low_half)
{
    counter_add(total, low_half - (uint32_t)load_relaxed(total));
}

void shared_queue_catch_up(struct queue *queue)
{
    uint64_t place;
    struct queue_label label = claimed(queue, &place);

    if (!queue->ring)
        return;
    advance_to(&queue->out.bytes, label.bytes);
    advance_to(&queue->out.buffers, label.buffers);
    queue->ring->cons.head = queue->ring->cons.tail = index_of(queue, place);
}

/* Labels a datagram with `*total`, and adds it to that. */
static void label_one(struct rte_mbuf *mbuf, struct queue_label *total)
{
    packet_of(mbuf)->label = *total;
    total->bytes += mbuf->pkt_len;
    total->buffers += mbuf->nb_segs;
}

static struct queue_label label_of(const struct queue_tally *tally)
{
    return (struct queue_label){(uint32_t)load_relaxed(&tally->bytes),
                                (uint32_t)load_relaxed(&tally->buffers)};
}

void shared_queue_label(const struct queue *queue, struct rte_mbuf *const *mbufs, unsigned count)
{
    struct queue_label total = label_of(&queue->in);

    for (unsigned i = 0; i < count; i++)
        label_one(mbufs[i], &total);
}

void shared_queue_will_spill(struct queue *queue)
{
    if (spill_is_empty(&queue->spill))
        queue->bytes_before_spill = (uint32_t)load_relaxed(&queue->in.bytes);
}

void shared_queue_begin(struct queue *queue)
{
    const struct rte_ring *ring = queue->ring;
    struct queue_label total = label_of(&queue->out);
    uint32_t first = ring ? ring->cons.tail : 0;

    if (queue->is_shared)
        return;
    for (uint32_t i = 0; ring && i < rte_ring_count(ring); i++)
        label_one(*slot_at(ring, first + i), &total);
    queue->bytes_before_spill = total.bytes;
    queue->ring_offset = first - (uint32_t)load_relaxed(&queue->out.datagrams);
    queue->is_shared = true;
}

void shared_queue_end(struct queue *queue)
{
    queue_catch_up(queue);
    queue->is_shared = false;
}

int shared_queue_unspill(struct queue *queue, struct rte_mempool *pool)
{
    struct rte_mbuf *burst[UNSPILL_BURST];
    unsigned count = 0;

    shared_queue_catch_up(queue);
    if (spill_is_empty(&queue->spill) || !rte_ring_empty(queue->ring))
        return 0;

    struct queue_label total = label_of(&queue->out);
    unsigned most = RTE_MIN(rte_ring_get_capacity(queue->ring), (unsigned)UNSPILL_BURST);
    uint32_t buffers = 0;

    while (count < most &&
           (count == 0 || pool_allows(pool_spare(pool), buffers, POOL_FLOOR_ACTIVE)) &&
           (burst[count] = spill_move(queue, pool)) != NULL) {
        buffers += burst[count]->nb_segs;
        label_one(burst[count++], &total);
    }
    queue->bytes_before_spill = total.bytes;
    counter_add(&queue->in.buffers, buffers);
    rte_ring_sp_enqueue_bulk(queue->ring, (void **)burst, count, NULL);
    return count > 0 ? 0 : -ENOMEM;
}
