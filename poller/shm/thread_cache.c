/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/thread_cache.h"

#include "poller/shm/holder.h"

struct thread_cache *thread_cache_claim(struct thread_caches *caches)
{
    for (unsigned i = 0; i < MAX_THREAD_CACHES; i++)
        if (!load_relaxed(&caches->places[i].user) &&
            atomic_compare_exchange_strong(&caches->places[i].user, &(unsigned){0}, this_holder))
            return &caches->places[i];
    return NULL;
}

void thread_cache_release(struct thread_cache *cache)
{
    store_relaxed(&cache->count, 0);
    store_release(&cache->user, 0);
}

void thread_caches_release_all(struct thread_caches *caches, unsigned holder)
{
    for (unsigned i = 0; i < MAX_THREAD_CACHES; i++)
        if (load_relaxed(&caches->places[i].user) == holder)
            thread_cache_release(&caches->places[i]);
}

unsigned thread_caches_count_buffers(const struct thread_caches *caches)
{
    unsigned count = 0;

    for (unsigned i = 0; i < MAX_THREAD_CACHES; i++)
        count += load_relaxed(&caches->places[i].count);
    return count;
}
