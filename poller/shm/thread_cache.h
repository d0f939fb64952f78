/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The places for application threads' buffer caches (lib/fd/buffers.h). All processes share a fixed
 * number, which bounds the buffers that idle threads can keep. Further threads have no cache.
 */
#pragma once

#include "poller/base/atomic.h"

#include <rte_common.h>
#include <stdalign.h>

enum { MAX_THREAD_CACHES = 48 };

struct thread_caches {
    struct thread_cache {
        alignas(RTE_CACHE_LINE_SIZE) _Atomic unsigned count; /* of its buffers, as a statistic */
        _Atomic unsigned user;                               /* its process, or HOLDER_NONE */
    } places[MAX_THREAD_CACHES];
};

/* NULL if none is free. */
struct thread_cache *thread_cache_claim(struct thread_caches *caches);
void thread_cache_release(struct thread_cache *cache);

/* For a client that has gone. */
void thread_caches_release_all(struct thread_caches *caches, unsigned holder);

unsigned thread_caches_count_buffers(const struct thread_caches *caches);
