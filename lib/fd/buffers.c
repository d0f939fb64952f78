/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/buffers.h"

enum { CACHE_STEP = BUFFER_CACHE_SIZE / 2 };

/* The lock selects the engine's cache, which is cheaper than the pool for all but a few buffers. */
static bool try_lock(struct engine *engine, unsigned count)
{
    enum { WORTH_THE_LOCK = 8 };

    return count >= WORTH_THE_LOCK && engine_try_lock(engine, load_relaxed(&engine->polled_at));
}

static unsigned get_buffers(struct engine *engine, struct rte_mbuf **mbufs, unsigned count)
{
    bool locked = try_lock(engine, count);
    int result = pool_get(engine->shared->pool, mbufs, count);

    if (locked) {
        buffers_set_holder(mbufs, result == 0 ? count : 0, this_holder);
        engine_unlock(engine);
    }
    return result == 0 ? count : 0;
}

static void put_buffers(struct engine *engine, struct rte_mbuf *const *mbufs, unsigned count)
{
    bool locked = try_lock(engine, count);

    if (locked)
        buffers_set_holder(mbufs, count, HOLDER_NONE);
    pool_put(engine->shared->pool, mbufs, count);
    if (locked)
        engine_unlock(engine);
}

/* Whether the thread has a cache. */
static bool open_cache(struct buffer_cache *cache, struct engine *engine)
{
    cache->engine = engine;
    if (unlikely(cache->capacity == 0 && !cache->is_denied)) {
        cache->place = thread_cache_claim(&engine->shared->thread_caches);
        cache->is_denied = !cache->place;
        cache->capacity = cache->place ? BUFFER_CACHE_SIZE : 0;
    }
    return !cache->is_denied;
}

NOINLINE unsigned buffers_take(struct buffer_cache *cache, struct engine *engine,
                               struct rte_mbuf **mbufs, unsigned count)
{
    unsigned held = cache->count;

    if (!open_cache(cache, engine))
        return get_buffers(engine, mbufs, count);
    if (held < count && count < CACHE_STEP)
        held += get_buffers(engine, cache->held + held, CACHE_STEP);

    unsigned got = held < count ? get_buffers(engine, mbufs, count) : 0;

    if (got > 0) {
        buffer_cache_set_count(cache, held);
        return got;
    }
    count = RTE_MIN(count, held);
    memcpy(mbufs, cache->held + held - count, count * sizeof(struct rte_mbuf *));
    buffer_cache_set_count(cache, held - count);
    return count;
}

NOINLINE void buffers_give(struct buffer_cache *cache, struct engine *engine,
                           struct rte_mbuf *const *mbufs, unsigned count)
{
    unsigned held = cache->count;

    if (!open_cache(cache, engine) || count >= CACHE_STEP) {
        put_buffers(engine, mbufs, count);
        return;
    }
    if (held + count > BUFFER_CACHE_SIZE) {
        held -= CACHE_STEP;
        put_buffers(engine, cache->held + held, CACHE_STEP);
    }
    memcpy(cache->held + held, mbufs, count * sizeof(struct rte_mbuf *));
    buffer_cache_set_count(cache, held + count);
}

void buffers_release(struct buffer_cache *cache)
{
    if (cache->count > 0)
        put_buffers(cache->engine, cache->held, cache->count);
    if (cache->place)
        thread_cache_release(cache->place);
    *cache = (struct buffer_cache){0};
}
