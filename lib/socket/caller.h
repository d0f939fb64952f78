/* SPDX-License-Identifier: BSD-3-Clause */
/* What the library keeps for each application thread. */
#pragma once

#include "poller/atomic.h"
#include "poller/hints.h"
#include "poller/net/route.h"
#include "wire/udp.h"

#include <rte_mbuf.h>
#include <stdbool.h>
#include <sys/queue.h>

struct socket;

/* Where a datagram goes. */
struct way {
    uint64_t socket_serial; /* of the socket for which this was worked out */
    struct endpoint asked;  /* `to`, as the application gave it */
    struct endpoint from;
    struct endpoint to;
    struct route route;
};

struct caller {
    /* The socket of the call in progress. It, and the instance, stay until this is cleared. */
    _Atomic(struct socket *) using;
    bool registered;
    bool cache_denied;
    struct rte_mempool *pool;
    struct rte_mempool_cache *cache; /* NULL: go to the pool itself */
    uint64_t sent_at;                /* when its last send ended */
    unsigned sends_in_a_row;         /* that each closely followed the one before */
    bool is_real_time;
    uint64_t policy_read_at;
    uint64_t interrupts_heard_ns; /* see interrupt.h */
    uint64_t last_poll_seen; /* an engine's `polled_at`, and since when this thread has known it */
    uint64_t last_poll_seen_at;
    struct way last_way;
    LIST_ENTRY(caller) link;
};

/* The calling thread's. NULL if it cannot be registered. */
struct caller *caller_self(void);

/* Whether the calling thread is inside a socket call: it is then in a signal handler. */
bool caller_is_in_call(void);

/* Whether the calling thread has a real-time policy, as of at most a timer period ago. */
bool caller_is_real_time(struct caller *self, uint64_t now);

/* Whether any thread is in a call on `socket`. */
bool callers_use(const struct socket *socket);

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
