/* SPDX-License-Identifier: BSD-3-Clause */
/* The packet buffers, and how many of them each kind of user may take. */
#pragma once

#include "poller/base/atomic.h"
#include "poller/base/limits.h"

#include <rte_mbuf.h>
#include <stdalign.h>
#include <stdbool.h>

/* Buffers on top of those that the devices keep in their rings. */
enum { POOL_SHARED_BUFFERS = 12288, POOL_FURTHER_QUEUE_BUFFERS = 2048 };

/*
 * Each kind of user leaves this many buffers free, and as many again as it already holds. So the
 * greedy meet their limit first, and the last buffers are kept for the devices and ARP.
 */
enum pool_floor {
    /* One with nothing queued. Well below the next, so that zero-copy buffers can be sent. */
    POOL_FLOOR_SENDER = 256,
    POOL_FLOOR_ACTIVE = 512,   /* a socket that is being read */
    POOL_FLOOR_EMPTY = 1536,   /* the first datagram for a socket that is not being read */
    POOL_FLOOR_ZC = 2048,      /* udpdk_buffers_get(), however many it has lent */
    POOL_FLOOR_BACKLOG = 2560, /* any other datagram for a socket, or from one */
};

/* For AF_XDP, a buffer and all its headers must fit a 4 KiB page. */
enum { AF_XDP_MAX_FRAME_ROOM = 3712 };

struct pool_layout {
    unsigned count;
    uint16_t frame_room; /* bytes after the headroom */
    bool gapless;        /* one run of buffers, with no padding at page boundaries; not for DMA */
};

size_t pool_bytes(const struct pool_layout *layout, bool on_hugepages);

/* NULL, with rte_errno set, on failure. ENOPKG: DPDK has not loaded the mempool driver. */
struct rte_mempool *pool_create(const struct pool_layout *layout);

/* The NUMA node that its buffers are on. */
int pool_node(const struct rte_mempool *pool);

/* For a secondary process. Fails unless it numbers the mempool drivers as the pool's creator did.
 */
int pool_attach(const struct rte_mempool *pool);

enum { POOL_CACHE_SIZE = 256 };

/*
 * Each engine has a cache, which goes with its lock. The holder selects it, so that all that this
 * thread allocates and frees, in drivers too, passes through it. NULL selects none.
 */
struct pool_cache {
    alignas(RTE_CACHE_LINE_SIZE) _Atomic unsigned count; /* others read it, as a statistic */
    void *buffers[POOL_CACHE_SIZE];
};

struct pool_private {
    struct rte_pktmbuf_pool_private sizes;
    struct pool_cache caches[MAX_ENGINES];
};

static inline struct pool_cache *pool_cache(const struct rte_mempool *pool, unsigned engine)
{
    return &((struct pool_private *)rte_mempool_get_priv((void *)pool))->caches[engine];
}

void pool_use_cache(struct pool_cache *cache);

/* Free buffers outside all caches: a cheap lower bound. */
unsigned pool_spare(const struct rte_mempool *pool);

static inline bool pool_allows(unsigned spare, uint64_t held, enum pool_floor floor)
{
    return spare >= floor + held;
}
