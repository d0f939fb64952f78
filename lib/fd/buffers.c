/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/buffers.h"

#include "lib/fd/instance_ops.h"
#include "poller/engine/datapath.h"

enum {
    /* Bounds the buffers that idle threads can keep. Further threads have no cache. */
    MAX_CACHES = 32,
    CACHE_STEP = BUFFER_CACHE_SIZE / 2,
};

static _Atomic unsigned cache_count;

/* The lock selects the engine's cache, which is cheaper than the pool for all but a few buffers. */
static bool try_lock(struct engine *engine, unsigned count)
{
    enum { WORTH_THE_LOCK = 8 };

    return count >= WORTH_THE_LOCK && engine_try_lock(engine, load_relaxed(&engine->polled_at));
}

unsigned pool_get_buffers(struct engine *engine, struct rte_mbuf **mbufs, unsigned count)
{
    bool locked = try_lock(engine, count);
    int result = rte_mempool_generic_get(engine->shared->pool, (void **)mbufs, count, NULL);

    if (locked)
        engine_unlock(engine);
    return result == 0 ? count : 0;
}

void pool_put_buffers(struct engine *engine, struct rte_mbuf *const *mbufs, unsigned count)
{
    bool locked = try_lock(engine, count);

    rte_mempool_generic_put(engine->shared->pool, (void *const *)mbufs, count, NULL);
    if (locked)
        engine_unlock(engine);
}

/* Whether the thread has a cache. */
static bool open_cache(struct buffer_cache *cache, struct engine *engine)
{
    cache->engine = engine;
    if (unlikely(cache->capacity == 0 && !cache->is_denied)) {
        cache->is_denied = atomic_fetch_add(&cache_count, 1) >= MAX_CACHES;
        if (cache->is_denied)
            atomic_fetch_sub(&cache_count, 1);
        else
            cache->capacity = BUFFER_CACHE_SIZE;
    }
    return !cache->is_denied;
}

NOINLINE unsigned buffers_take(struct buffer_cache *cache, struct engine *engine,
                               struct rte_mbuf **mbufs, unsigned count)
{
    unsigned held = load_relaxed(&cache->count);

    if (open_cache(cache, engine) && held < count && count < CACHE_STEP)
        held += instance_ops->get_buffers(engine, cache->held + held, CACHE_STEP);

    unsigned got = held < count ? instance_ops->get_buffers(engine, mbufs, count) : 0;

    if (got > 0) {
        store_relaxed(&cache->count, held);
        return got;
    }
    count = RTE_MIN(count, held);
    memcpy(mbufs, cache->held + held - count, count * sizeof(struct rte_mbuf *));
    store_relaxed(&cache->count, held - count);
    return count;
}

NOINLINE void buffers_give(struct buffer_cache *cache, struct engine *engine,
                           struct rte_mbuf *const *mbufs, unsigned count)
{
    unsigned held = load_relaxed(&cache->count);

    if (!open_cache(cache, engine) || count >= CACHE_STEP) {
        instance_ops->put_buffers(engine, mbufs, count);
        return;
    }
    if (held + count > BUFFER_CACHE_SIZE) {
        held -= CACHE_STEP;
        instance_ops->put_buffers(engine, cache->held + held, CACHE_STEP);
    }
    memcpy(cache->held + held, mbufs, count * sizeof(struct rte_mbuf *));
    store_relaxed(&cache->count, held + count);
}

void buffers_release(struct buffer_cache *cache)
{
    unsigned held = atomic_exchange(&cache->count, 0);

    if (held > 0)
        instance_ops->put_buffers(cache->engine, cache->held, held);
    if (cache->capacity > 0)
        atomic_fetch_sub(&cache_count, 1);
    cache->capacity = 0;
    cache->is_denied = false;
    cache->engine = NULL;
}
