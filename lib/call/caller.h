/* SPDX-License-Identifier: BSD-3-Clause */
/* What the library keeps for each application thread. */
#pragma once

#include "lib/call/signals.h"
#include "lib/call/sleep.h"
#include "lib/socket/way.h"
#include "poller/atomic.h"
#include "poller/hints.h"

#include <rte_mbuf.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <sys/uio.h>

struct object;

enum { KNOWN_WAYS = 4 };

struct caller {
    /* What the call in progress is on. It, and the instance, stay until this is cleared. */
    _Atomic(struct object *) using;
    _Atomic bool is_offline; /* that call does not touch the instance */
    bool cache_denied;
    bool is_real_time;
    unsigned number;             /* threads are numbered as they come */
    unsigned sends_in_a_row;     /* that each closely followed the one before */
    unsigned clockless_receives; /* that may follow before one must see to the port again */
    uint64_t sent_at;            /* when its last send ended */
    struct rte_mempool *pool;
    struct rte_mempool_cache *cache; /* NULL: go to the pool itself */
    uint64_t policy_read_at;
    uint64_t interrupts_heard_ns; /* see interrupt.h */
    uint64_t last_poll_seen; /* an engine's `polled_at`, and since when this thread has known it */
    uint64_t last_poll_seen_at;
    struct way ways[KNOWN_WAYS];
    struct sleep sleep;
    struct handlers handlers;
    struct scratch *scratch;
    LIST_ENTRY(caller) link;
    struct rte_mbuf *batch[UIO_MAXIOV]; /* never kept over a wait */
};

/* The calling thread's. NULL if memory is short. */
struct caller *caller_self(void);

/* Whether the calling thread has a real-time policy, as of at most a timer period ago. */
bool caller_is_real_time(struct caller *self, uint64_t now);

/* Room that a cancelled call cannot leak. A later request may reuse it. NULL if memory is short. */
struct pollfd *caller_scratch(struct caller *self, size_t count);

/* Whether `test` holds for any thread. It is tried on all. */
bool callers_any(bool (*test)(struct caller *caller, const void *context), const void *context);

/* Buffers in all threads' caches. */
unsigned callers_cached_buffers(void);

/* Returns all caches to their pool. No call may be in progress. */
void callers_release_caches(void);

void caller_make_cache(struct caller *self, struct rte_mempool *pool);

static inline struct rte_mempool_cache *caller_cache(struct caller *self, struct rte_mempool *pool)
{
    if (unlikely(!self->cache && !self->cache_denied))
        caller_make_cache(self, pool);
    return self->cache;
}

static inline struct rte_mbuf *caller_alloc(struct caller *self, struct rte_mempool *pool)
{
    void *object;

    if (unlikely(rte_mempool_generic_get(pool, &object, 1, caller_cache(self, pool)) < 0))
        return NULL;
    rte_pktmbuf_reset(object);
    return object;
}

static inline void caller_free(struct caller *self, struct rte_mbuf *mbuf)
{
    struct rte_mempool *pool = mbuf->pool;

    for (struct rte_mbuf *next; mbuf; mbuf = next) {
        next = mbuf->next;

        void *object = rte_pktmbuf_prefree_seg(mbuf);

        if (likely(object))
            rte_mempool_generic_put(pool, &object, 1, caller_cache(self, pool));
    }
}
