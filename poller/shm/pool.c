/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/pool.h"

#include "poller/base/compiler.h"

enum {
    CACHE_TARGET = 96, /* what a refill or a flush leaves in it */
    INDEX_BITS = 24,
};

_Static_assert(POOL_MAX_BUFFERS < 1 << INDEX_BITS, "the stack's head has room for any index");

static _Thread_local struct pool_cache *current_cache FAST_TLS;
static _Thread_local bool doubts_puts FAST_TLS;

/* ---- The stack ---- */

static uint32_t top_of(uint64_t head)
{
    return head & ((UINT32_C(1) << INDEX_BITS) - 1);
}

/* The other 40 bits count the changes, so a user that was stopped cannot take the head for the one
 * that it saw. */
static bool move_head(struct pool_private *store, uint64_t *head, uint32_t top)
{
    return atomic_compare_exchange_weak(&store->head, head,
                                        ((*head >> INDEX_BITS) + 1) << INDEX_BITS | top);
}

static int pop(struct rte_mempool *pool, struct rte_mbuf **mbufs, unsigned wanted)
{
    struct pool_private *store = pool_private(pool);
    uint64_t head = load_acquire(&store->head);

    for (;;) {
        uint32_t at = top_of(head);
        unsigned count = 0;

        for (; count < wanted && at != pool->size; at = load_acquire(&store->slots[at].next))
            mbufs[count++] = store->slots[at].mbuf;
        if (count == wanted) {
            if (move_head(store, &head, at))
                return 0;
            continue;
        }

        /* The walk may have strayed into buffers that another has taken meanwhile. */
        uint64_t seen = head;

        head = load_acquire(&store->head);
        if (head == seen)
            return -ENOBUFS;
    }
}

static void push(struct rte_mempool *pool, struct rte_mbuf *const *mbufs, unsigned count)
{
    struct pool_private *store = pool_private(pool);
    uint64_t head = load_acquire(&store->head);
    uint32_t top;

    do {
        top = top_of(head);

        uint32_t depth = load_relaxed(&store->slots[top].depth);

        for (unsigned i = 0; i < count; i++) {
            uint32_t index = pool_index(mbufs[i]);

            store_release(&store->slots[index].next, top);
            store_relaxed(&store->slots[index].depth, ++depth);
            top = index;
        }
    } while (!move_head(store, &head, top));
}

unsigned pool_spare(const struct rte_mempool *pool)
{
    const struct pool_private *store = pool_private(pool);

    return load_relaxed(&store->slots[top_of(load_acquire(&store->head))].depth);
}

/* ---- For the sweep ---- */

uint64_t pool_list_spare(const struct rte_mempool *pool, bool *is_spare)
{
    const struct pool_private *store = pool_private(pool);
    uint64_t head = atomic_load(&store->head);

    memset(is_spare, 0, pool->size * sizeof(*is_spare));
    for (uint32_t at = top_of(head); at != pool->size && !is_spare[at];
         at = load_acquire(&store->slots[at].next))
        is_spare[at] = true;
    return head;
}

bool pool_is_still(const struct rte_mempool *pool, uint64_t version)
{
    const struct pool_private *store = pool_private(pool);

    atomic_thread_fence(memory_order_seq_cst);
    for (unsigned holder = 0; holder < HOLDER_COUNT; holder++)
        if (atomic_load(&store->transits[holder].count) != 0)
            return false;
    return atomic_load(&store->head) == version;
}

/* Another reader of a shared ring may be tagging the same buffer. */
static bool retag_as_gone(struct rte_mbuf *mbuf, unsigned holder)
{
    return buffer_holder(mbuf) == holder &&
           __atomic_compare_exchange_n(&mbuf->timesync, &(uint16_t){(uint16_t)holder}, HOLDER_GONE,
                                       false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

bool pool_has_lent(const struct rte_mempool *pool, const struct rte_mbuf *mbuf, unsigned holder)
{
    const struct rte_mempool_memhdr *chunk;

    STAILQ_FOREACH(chunk, &pool->mem_list, next)
    {
        size_t offset = (uintptr_t)mbuf - (uintptr_t)chunk->addr;

        if (offset >= pool->header_size && offset < chunk->len && offset % sizeof(void *) == 0)
            return pool_index(mbuf) < pool->size && pool_buffer(pool, pool_index(mbuf)) == mbuf &&
                   buffer_holder(mbuf) == holder;
    }
    return false;
}

bool pool_forget_holder(struct rte_mempool *pool, unsigned holder)
{
    bool had_any = atomic_exchange(&pool_private(pool)->transits[holder].count, 0) != 0;

    for (uint32_t i = 0; i < pool->size; i++)
        had_any |= retag_as_gone(pool_buffer(pool, i), holder);
    return had_any;
}

void pool_doubt_puts(bool is_on)
{
    static struct pool_cache *suspended;

    if (is_on)
        suspended = current_cache;
    current_cache = is_on ? NULL : suspended;
    doubts_puts = is_on;
}

/* ---- For a thread without an engine's lock ---- */

static int get_tagged(struct rte_mempool *pool, struct rte_mbuf **mbufs, unsigned wanted)
{
    pool_transit_begin(pool);

    int result = pop(pool, mbufs, wanted);

    if (likely(result == 0))
        buffers_set_holder(mbufs, wanted, this_holder);
    pool_transit_end(pool);
    return result;
}

static void put_tagged(struct rte_mempool *pool, struct rte_mbuf *const *mbufs, unsigned given)
{
    if (unlikely(doubts_puts)) {
        for (unsigned i = 0; i < given; i++)
            retag_as_gone(mbufs[i], HOLDER_NONE);
        return;
    }
    pool_transit_begin(pool);
    fence_after_atomic(); /* a sweep that finds a tag cleared must find the transit too */
    buffers_set_holder(mbufs, given, HOLDER_NONE);
    push(pool, mbufs, given);
    pool_transit_end(pool);
}

/* ---- The engines' caches ---- */

void pool_use_cache(struct pool_cache *cache)
{
    current_cache = cache;
}

static NOINLINE int get_many(struct rte_mempool *pool, struct rte_mbuf **mbufs, unsigned wanted)
{
    struct pool_cache *cache = current_cache;

    if (!cache)
        return get_tagged(pool, mbufs, wanted);
    if (wanted > POOL_CACHE_SIZE - CACHE_TARGET)
        return pop(pool, mbufs, wanted);

    unsigned count = load_relaxed(&cache->count);

    if (count < wanted) {
        if (pop(pool, cache->buffers + count, wanted + CACHE_TARGET - count) == 0)
            count = wanted + CACHE_TARGET;
        else if (pop(pool, cache->buffers + count, wanted - count) == 0)
            count = wanted;
        else
            return -ENOBUFS;
    }
    store_release(&cache->count, count - wanted);
    memcpy(mbufs, cache->buffers + count - wanted, wanted * sizeof(struct rte_mbuf *));
    return 0;
}

/* Wherever it is killed, no buffer is in two places, and the count covers no stale entry. */
static NOINLINE void put_many(struct rte_mempool *pool, struct rte_mbuf *const *mbufs,
                              unsigned given)
{
    struct pool_cache *cache = current_cache;

    if (!cache) {
        put_tagged(pool, mbufs, given);
        return;
    }
    if (given > POOL_CACHE_SIZE - CACHE_TARGET) {
        push(pool, mbufs, given);
        return;
    }

    unsigned count = load_relaxed(&cache->count);

    if (count + given > POOL_CACHE_SIZE) {
        store_relaxed(&cache->count, CACHE_TARGET);
        crash_barrier();
        push(pool, cache->buffers + CACHE_TARGET, count - CACHE_TARGET);
        count = CACHE_TARGET;
    }
    memcpy(cache->buffers + count, mbufs, given * sizeof(struct rte_mbuf *));
    store_release(&cache->count, count + given);
}

/* Many drivers get and put their buffers one at a time. */
int pool_get(struct rte_mempool *pool, struct rte_mbuf **mbufs, unsigned wanted)
{
    struct pool_cache *cache = current_cache;
    unsigned count = likely(cache) ? load_relaxed(&cache->count) : 0;

    if (wanted != 1 || unlikely(count == 0))
        return get_many(pool, mbufs, wanted);
    store_relaxed(&cache->count, count - 1);
    crash_barrier();
    *mbufs = cache->buffers[count - 1];
    return 0;
}

void pool_put(struct rte_mempool *pool, struct rte_mbuf *const *mbufs, unsigned given)
{
    struct pool_cache *cache = current_cache;
    unsigned count = likely(cache) ? load_relaxed(&cache->count) : POOL_CACHE_SIZE;

    if (given != 1 || unlikely(count == POOL_CACHE_SIZE)) {
        put_many(pool, mbufs, given);
        return;
    }
    cache->buffers[count] = *mbufs;
    store_release(&cache->count, count + 1);
}

unsigned pool_free_count(const struct rte_mempool *pool)
{
    unsigned count = pool_spare(pool);

    for (unsigned i = 0; i < MAX_ENGINES; i++)
        count += load_relaxed(&pool_cache(pool, i)->count);
    return RTE_MIN(count, pool->size);
}
