/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a thread gets packet buffers: from a small cache of its own. That is filled from, and
 * emptied into, the cache of the socket's engine, which the drivers use too.
 * So threads on different queues do not meet at the pool.
 */
#pragma once

#include "poller/engine/datapath.h"

#include <rte_mbuf.h>
#include <stdbool.h>

enum { BUFFER_CACHE_SIZE = 64 };

struct buffer_cache {
    unsigned count;
    unsigned capacity; /* zero until it is first used, and for good if it `is_denied` */
    bool is_denied;
    struct thread_cache *place;
    struct engine *engine; /* that it last exchanged buffers with */
    struct rte_mbuf *held[BUFFER_CACHE_SIZE];
};

/* Returns how many it has got. They are not reset. */
unsigned buffers_take(struct buffer_cache *cache, struct engine *engine, struct rte_mbuf **mbufs,
                      unsigned count);

/* For buffers that are in no chain. */
void buffers_give(struct buffer_cache *cache, struct engine *engine, struct rte_mbuf *const *mbufs,
                  unsigned count);

/* Empties the cache, and makes it as new. */
void buffers_release(struct buffer_cache *cache);

/* For a cache that has a place. */
static inline void buffer_cache_set_count(struct buffer_cache *cache, unsigned count)
{
    cache->count = count;
    store_relaxed(&cache->place->count, count);
}

/* As rte_mbuf_raw_alloc(): a single segment, whose other fields are as its last user left them. */
static inline struct rte_mbuf *buffer_raw_alloc(struct buffer_cache *cache, struct engine *engine)
{
    unsigned count = cache->count;
    struct rte_mbuf *mbuf;

    if (unlikely(count == 0))
        return buffers_take(cache, engine, &mbuf, 1) > 0 ? mbuf : NULL;
    buffer_cache_set_count(cache, count - 1);
    return cache->held[count - 1];
}

static inline struct rte_mbuf *buffer_alloc(struct buffer_cache *cache, struct engine *engine)
{
    struct rte_mbuf *mbuf = buffer_raw_alloc(cache, engine);

    if (likely(mbuf))
        rte_pktmbuf_reset(mbuf);
    return mbuf;
}

/* Frees a buffer that is in no chain. No buffer that reaches a socket is shared. */
static inline void buffer_free_segment(struct buffer_cache *cache, struct engine *engine,
                                       struct rte_mbuf *mbuf)
{
    unsigned count = cache->count;

    if (likely(count < cache->capacity)) {
        cache->held[count] = mbuf;
        buffer_cache_set_count(cache, count + 1);
    } else {
        buffers_give(cache, engine, &(struct rte_mbuf *){mbuf}, 1);
    }
}

/* Frees a whole chain, or NULL. */
static inline void buffer_free(struct buffer_cache *cache, struct engine *engine,
                               struct rte_mbuf *mbuf)
{
    for (struct rte_mbuf *next; mbuf; mbuf = next) {
        next = mbuf->next;
        mbuf->next = NULL;
        mbuf->nb_segs = 1;
        buffer_free_segment(cache, engine, mbuf);
    }
}
