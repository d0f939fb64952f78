/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The packet buffers, and how many of them each kind of user may take.
 *
 * Free buffers lie on a stack that one compare-and-swap changes. So a process that is stopped in it
 * holds up nobody, one that is killed loses only the buffers in its hand, and none needs DPDK's
 * libraries for it. A mempool picks its cache by lcore id, which application threads lack, so the
 * caches are our own too.
 */
#pragma once

#include "poller/base/atomic.h"
#include "poller/base/limits.h"
#include "poller/shm/holder.h"

#include <rte_mbuf.h>
#include <stdalign.h>
#include <stdbool.h>

/* Buffers on top of those that the devices keep in their rings. */
enum { POOL_SHARED_BUFFERS = 12288, POOL_FURTHER_QUEUE_BUFFERS = 2048 };

enum { POOL_MAX_BUFFERS = (1 << 24) - 1 };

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

/* What comes before a frame: the mempool's header, the mbuf, struct packet and the headroom. */
enum {
    POOL_HEADER_ROOM = 2 * RTE_CACHE_LINE_SIZE + sizeof(struct rte_mbuf) + RTE_PKTMBUF_HEADROOM
};

/* AF_XDP moves a frame in chunks of up to this size, and a NIC can reach none that crosses a page.
 */
enum { XDP_CHUNK_SIZE = 4096 };

/* What is left of a chunk after a buffer's headers. */
#define AF_XDP_MAX_FRAME_ROOM (XDP_CHUNK_SIZE - POOL_HEADER_ROOM)

/* ---- mempool.c: for a process with an EAL ---- */

struct pool_layout {
    unsigned count;
    uint16_t frame_room; /* bytes after the headroom */
    bool gapless;        /* one run of buffers, with no padding at page boundaries; not for DMA */
    bool in_chunks;      /* gapless, and each buffer is whole XDP chunks from its header on */
};

size_t pool_bytes(const struct pool_layout *layout, bool on_hugepages);

/* NULL, with rte_errno set, on failure. */
struct rte_mempool *pool_create(const struct pool_layout *layout);

/* The NUMA node that its buffers are on. */
int pool_node(const struct rte_mempool *pool);

/* For a secondary process. Fails unless it numbers the mempool drivers as the pool's creator did.
 */
int pool_attach(const struct rte_mempool *pool);

/* ---- pool.c: for any process ---- */

enum { POOL_CACHE_SIZE = 256 };

/*
 * Each engine has a cache, which goes with its lock. The holder selects it, so that all that this
 * thread allocates and frees, in drivers too, passes through it. NULL selects none.
 */
struct pool_cache {
    alignas(RTE_CACHE_LINE_SIZE) _Atomic unsigned count; /* others read it, as a statistic */
    struct rte_mbuf *buffers[POOL_CACHE_SIZE];
};

struct pool_private {
    struct rte_pktmbuf_pool_private sizes;
    struct pool_cache caches[MAX_ENGINES];
    struct pool_transits {
        alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t count;
    } transits[HOLDER_COUNT];
    alignas(
        RTE_CACHE_LINE_SIZE) _Atomic uint64_t head; /* the top's index, and a count of changes */
    /* One for each buffer, and a last one that is the stack's bottom. */
    alignas(RTE_CACHE_LINE_SIZE) struct pool_slot {
        struct rte_mbuf *mbuf;
        _Atomic uint32_t next;
        _Atomic uint32_t depth; /* of the stack from here down */
    } slots[];
};

static inline struct pool_private *pool_private(const struct rte_mempool *pool)
{
    return rte_mempool_get_priv((void *)pool);
}

static inline struct pool_cache *pool_cache(const struct rte_mempool *pool, unsigned engine)
{
    return &pool_private(pool)->caches[engine];
}

/* It lies in the padding before the mempool's header, which no driver copies or resets. */
static inline uint32_t *pool_index_of(const struct rte_mbuf *mbuf)
{
    _Static_assert(sizeof(struct rte_mempool_objhdr) % RTE_MEMPOOL_ALIGN != 0, "it has padding");
    return (uint32_t *)rte_mempool_get_header((void *)mbuf) - 1;
}

/* Buffers are numbered from zero to `pool->size` - 1. */
static inline uint32_t pool_index(const struct rte_mbuf *mbuf)
{
    return *pool_index_of(mbuf);
}

static inline struct rte_mbuf *pool_buffer(const struct rte_mempool *pool, uint32_t index)
{
    return pool_private(pool)->slots[index].mbuf;
}

void pool_use_cache(struct pool_cache *cache);

/* Gets all, or none and -ENOBUFS. They are not reset. */
int pool_get(struct rte_mempool *pool, struct rte_mbuf **mbufs, unsigned wanted);

/* For buffers that are in no chain. */
void pool_put(struct rte_mempool *pool, struct rte_mbuf *const *mbufs, unsigned given);

/*
 * Without an engine's lock, a thread is in transit while it has a buffer that is not yet tagged, or
 * no longer. pool_get() and pool_put() see to that themselves.
 */
static inline void pool_transit_begin(const struct rte_mempool *pool)
{
    atomic_fetch_add(&pool_private(pool)->transits[this_holder].count, 1);
}

static inline void pool_transit_end(const struct rte_mempool *pool)
{
    atomic_fetch_sub(&pool_private(pool)->transits[this_holder].count, 1);
}

/* Tells by their indexes which buffers are on the stack, if it stays at the version returned. */
uint64_t pool_list_spare(const struct rte_mempool *pool, bool *is_spare);

/* Whether it is at that version, and no thread is in transit. */
bool pool_is_still(const struct rte_mempool *pool, uint64_t version);

/* Whether an address that may be anything is that of a buffer with this tag. */
bool pool_has_lent(const struct rte_mempool *pool, const struct rte_mbuf *mbuf, unsigned holder);

/* Tags a dead process's buffers as HOLDER_GONE. Returns whether it may have had any. */
bool pool_forget_holder(struct rte_mempool *pool, unsigned holder);

/* While this is on, what the thread puts may be free already, and is left to the sweep. */
void pool_doubt_puts(bool is_on);

/* Free buffers, with those in the engines' caches. */
unsigned pool_free_count(const struct rte_mempool *pool);

/* Free buffers outside all caches: a cheap lower bound. */
unsigned pool_spare(const struct rte_mempool *pool);

static inline bool pool_allows(unsigned spare, uint64_t held, enum pool_floor floor)
{
    return spare >= floor + held;
}
