/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/spill.h"

#include "poller/shm/queue.h"

/* Lies within one chunk. The payload follows it, over as many as it needs. */
struct record {
    struct packet meta;
    typeof(((struct rte_mbuf *)NULL)->hash) tag; /* the classifier's */
    uint32_t length;
    uint16_t segment_size;
};

_Static_assert(offsetof(struct spill_view, meta) == sizeof(struct rte_mbuf), "the private area");

static uint32_t chunk_of(uint32_t offset)
{
    return offset - offset % CHUNK_SIZE;
}

/* Where the data of the next chunk starts. With a cache, adds one if need be. Zero on failure. */
static uint32_t follow(uint32_t chunk_at, struct chunk_cache *cache, uint64_t now)
{
    struct chunk *chunk = spill_memory_at(chunk_at);

    if (cache && !chunk->next)
        chunk->next = chunk_take(cache, now);
    return chunk->next ? (uint32_t)(chunk->next + sizeof(*chunk)) : 0;
}

/* Finds the parts of the payload of a record that is mapped, and the next record's place. */
static int lay_out(struct spill_view *view, uint32_t at, uint32_t length, struct chunk_cache *cache,
                   uint64_t now)
{
    uint32_t chunk = chunk_of(at);
    uint32_t used = at - chunk + sizeof(struct record);
    struct rte_mbuf *part = &view->head;

    view->head.pkt_len = length;
    for (view->head.nb_segs = 1;; view->head.nb_segs++, part = part->next) {
        part->buf_addr = spill_memory_at(chunk);
        if (!part->buf_addr)
            return -ENOMEM;
        part->data_off = (uint16_t)used;
        part->data_len = (uint16_t)RTE_MIN(length, CHUNK_SIZE - used);
        length -= part->data_len;
        part->next = length > 0 ? &view->more[view->head.nb_segs - 1] : NULL;
        used += RTE_ALIGN_CEIL(part->data_len, alignof(struct record));
        view->next_at =
            used + sizeof(struct record) <= CHUNK_SIZE ? chunk + used : follow(chunk, cache, now);
        if (length == 0 || !view->next_at)
            return view->next_at ? 0 : -ENOMEM;
        chunk = chunk_of(view->next_at);
        used = sizeof(struct chunk);
    }
}

/*
 * Gives back the chunks from `*first` up to `end`, which is zero for all. Each leaves the chain
 * first, so a death loses a chunk rather than have it in two places.
 */
static void trim(struct spills *spills, uint32_t *first, uint32_t end)
{
    for (const struct chunk *chunk; *first != end && (chunk = spill_memory_at(*first)) != NULL;) {
        uint32_t offset = *first;

        *first = (uint32_t)chunk->next;
        crash_barrier();
        chunk_give(&spills->chunks, offset);
    }
}

static void trim_to_reader(struct spills *spills, struct spill *spill)
{
    trim(spills, &spill->oldest, chunk_of(load_acquire(&spill->read_at)));
}

static void retire(struct spills *spills, struct spill *spill)
{
    uint32_t first = spill->oldest;

    spill->oldest = 0;
    trim(spills, &first, 0);
    LIST_REMOVE(spill, link);
}

static int begin(struct spills *spills, struct spill *spill, uint64_t now)
{
    uint32_t first = chunk_take(&spills->chunks, now);

    if (!first)
        return -ENOMEM;
    spill->write_at = first + sizeof(struct chunk);
    store_relaxed(&spill->read_at, spill->write_at);
    crash_barrier();
    spill->oldest = first;
    LIST_INSERT_HEAD(&spills->in_use, spill, link);
    return 0;
}

int spill_push(struct spills *spills, struct queue *queue, struct rte_mbuf *mbuf, uint64_t now,
               struct queue_intent *intent)
{
    struct spill *spill = &queue->spill;
    struct spill_view view;
    size_t copied = 0;

    if (!spill->oldest && begin(spills, spill, now) < 0)
        return -ENOMEM;
    trim_to_reader(spills, spill);

    struct record *record = spill_memory_at(spill->write_at);

    if (!record || lay_out(&view, spill->write_at, mbuf->pkt_len, &spills->chunks, now) < 0)
        return -ENOMEM;
    *record = (struct record){*packet_of(mbuf), mbuf->hash, mbuf->pkt_len, mbuf->tso_segsz};
    for (struct rte_mbuf *part = &view.head; part; copied += part->data_len, part = part->next)
        packet_read_at(mbuf, copied, rte_pktmbuf_mtod(part, void *), part->data_len);
    intent->position = load_relaxed(&spill->pushed) + 1;
    intent->write_at = view.next_at;
    queue_intent_begin(intent, queue, &queue->in, 1, mbuf->pkt_len, 0);
    store_release(&spill->pushed, intent->position);
    crash_barrier();
    spill->write_at = view.next_at;
    queue_tally_add(&queue->in, 1, mbuf->pkt_len, 0);
    queue_intent_end(intent);
    return 0;
}

void spill_relist(struct spills *spills, struct spill *spill)
{
    if (spill->oldest)
        LIST_INSERT_HEAD(&spills->in_use, spill, link);
}

void spills_run_timers(struct spills *spills, uint64_t now)
{
    for (struct spill *next, *spill = LIST_FIRST(&spills->in_use); spill; spill = next) {
        next = LIST_NEXT(spill, link);
        if (spill_is_empty(spill))
            retire(spills, spill);
        else
            trim_to_reader(spills, spill);
    }
    chunk_cache_shrink(&spills->chunks, now);
}

void spill_purge(struct spill *spill, struct drop_counters *counters)
{
    for (uint32_t left = load_relaxed(&spill->pushed) - load_relaxed(&spill->taken); left > 0;
         left--)
        drop(counters, DROP_SOCKET_CLOSED, NULL);
    store_relaxed(&spill->taken, load_relaxed(&spill->pushed));
    store_relaxed(&spill->read_at, spill->write_at);
}

int spill_peek(const struct queue *queue, struct spill_view *view)
{
    /* In this order: while something is spilled, nothing enters the ring. */
    if (spill_is_empty(&queue->spill) || !rte_ring_empty(queue->ring))
        return -EAGAIN;

    uint32_t at = load_relaxed(&queue->spill.read_at);
    const struct record *record = spill_memory_at(at);

    if (!record || lay_out(view, at, record->length, NULL, 0) < 0)
        return -ENOMEM;
    view->meta = record->meta;
    view->head.hash = record->tag;
    view->head.tx_offload = 0;
    view->head.tso_segsz = record->segment_size;
    return 0;
}

static void advance(struct spill *spill, const struct spill_view *view)
{
    store_release(&spill->read_at, view->next_at);
    store_release(&spill->taken, load_relaxed(&spill->taken) + 1);
}

void spill_consume(struct queue *queue, const struct spill_view *view)
{
    advance(&queue->spill, view);
    queue_tally_add(&queue->out, 1, view->head.pkt_len, 0);
}

struct rte_mbuf *spill_move(struct queue *queue, struct rte_mempool *pool)
{
    struct spill_view view = {.head.pool = pool};
    struct rte_mbuf *mbuf =
        spill_peek(queue, &view) == 0 ? packet_copy(&view.head, 0, view.head.pkt_len) : NULL;

    if (!mbuf)
        return NULL;
    mbuf->hash = view.head.hash;
    advance(&queue->spill, &view);
    return mbuf;
}

struct rte_mbuf *spill_pop(struct queue *queue, struct rte_mempool *pool)
{
    struct rte_mbuf *mbuf = spill_move(queue, pool);

    if (mbuf)
        queue_tally_add(&queue->out, 1, mbuf->pkt_len, 0);
    return mbuf;
}

struct rte_mbuf *spill_salvage(struct queue *queue, struct rte_mempool *pool)
{
    /* Not by the counts: a consumer that was killed may have moved on without counting. */
    return load_relaxed(&queue->spill.read_at) != queue->spill.write_at ? spill_pop(queue, pool)
                                                                        : NULL;
}
