/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/pool.h"

#include "poller/base/compiler.h"
#include "poller/base/heap.h"
#include "poller/shm/packet.h"

#include <rte_errno.h>

/*
 * A mempool picks its cache by lcore id, which application threads lack and two processes must not
 * share. So the pool has no such caches. Its ops are our own, which put a cache for each engine in
 * front of DPDK's lock-free stack. (The default, a multi-producer ring, wedges when a user is
 * preempted or killed inside it.)
 */
#define STACK_OPS "lf_stack"
#define CACHED_OPS "udpdk"

enum {
    CACHE_TARGET = 96, /* what a refill or a flush leaves in it */
    SMALL_PAGE = 4096,
    PRIVATE_SIZE = RTE_ALIGN_CEIL(sizeof(struct packet), RTE_CACHE_LINE_SIZE),
};

static const struct rte_mempool_ops *stack;
static _Thread_local struct pool_cache *current_cache FAST_TLS;

void pool_use_cache(struct pool_cache *cache)
{
    current_cache = cache;
}

unsigned pool_spare(const struct rte_mempool *pool)
{
    return stack->get_count(pool);
}

static NOINLINE int get_many(struct rte_mempool *pool, void **buffers, unsigned wanted)
{
    struct pool_cache *cache = current_cache;

    if (!cache || wanted > POOL_CACHE_SIZE - CACHE_TARGET)
        return stack->dequeue(pool, buffers, wanted);

    unsigned count = load_relaxed(&cache->count);

    if (count < wanted) {
        if (stack->dequeue(pool, cache->buffers + count, wanted + CACHE_TARGET - count) == 0)
            count = wanted + CACHE_TARGET;
        else if (stack->dequeue(pool, cache->buffers + count, wanted - count) == 0)
            count = wanted;
        else
            return -ENOBUFS;
    }
    store_relaxed(&cache->count, count - wanted);
    memcpy(buffers, cache->buffers + count - wanted, wanted * sizeof(*buffers));
    return 0;
}

static NOINLINE int put_many(struct rte_mempool *pool, void *const *buffers, unsigned given)
{
    struct pool_cache *cache = current_cache;

    if (!cache || given > POOL_CACHE_SIZE - CACHE_TARGET)
        return stack->enqueue(pool, buffers, given);

    unsigned count = load_relaxed(&cache->count);

    if (count + given > POOL_CACHE_SIZE) {
        stack->enqueue(pool, cache->buffers + CACHE_TARGET, count - CACHE_TARGET);
        count = CACHE_TARGET;
    }
    store_relaxed(&cache->count, count + given);
    memcpy(cache->buffers + count, buffers, given * sizeof(*buffers));
    return 0;
}

/* Many drivers get and put their buffers one at a time. */
static int cached_get(struct rte_mempool *pool, void **buffers, unsigned wanted)
{
    struct pool_cache *cache = current_cache;
    unsigned count = likely(cache) ? load_relaxed(&cache->count) : 0;

    if (wanted != 1 || unlikely(count == 0))
        return get_many(pool, buffers, wanted);
    store_relaxed(&cache->count, count - 1);
    *buffers = cache->buffers[count - 1];
    return 0;
}

static int cached_put(struct rte_mempool *pool, void *const *buffers, unsigned given)
{
    struct pool_cache *cache = current_cache;
    unsigned count = likely(cache) ? load_relaxed(&cache->count) : POOL_CACHE_SIZE;

    if (given != 1 || unlikely(count == POOL_CACHE_SIZE))
        return put_many(pool, buffers, given);
    cache->buffers[count] = *buffers;
    store_relaxed(&cache->count, count + 1);
    return 0;
}

static unsigned cached_count(const struct rte_mempool *pool)
{
    unsigned count = pool_spare(pool);

    for (unsigned i = 0; i < MAX_ENGINES; i++)
        count += load_relaxed(&pool_cache(pool, i)->count);
    return count;
}

static int find_ops(const char *name)
{
    for (int i = 0; i < (int)rte_mempool_ops_table.num_ops; i++)
        if (strcmp(rte_mempool_get_ops(i)->name, name) == 0)
            return i;
    return -ENOPKG;
}

/* Returns their index. They come after the EAL's drivers, so all processes give them the same. */
static int register_ops(void)
{
    int index = find_ops(STACK_OPS);

    if (index < 0 || stack)
        return find_ops(CACHED_OPS);
    stack = rte_mempool_get_ops(index);
    return rte_mempool_register_ops(&(struct rte_mempool_ops){.name = CACHED_OPS,
                                                              .alloc = stack->alloc,
                                                              .free = stack->free,
                                                              .enqueue = cached_put,
                                                              .dequeue = cached_get,
                                                              .get_count = cached_count});
}

int pool_attach(const struct rte_mempool *pool)
{
    return register_ops() == pool->ops_index ? 0 : -ENOPKG;
}

static unsigned element_size(const struct pool_layout *layout)
{
    return (unsigned)sizeof(struct rte_mbuf) + PRIVATE_SIZE + RTE_PKTMBUF_HEADROOM +
           layout->frame_room;
}

/* The mempool's header, and its padding to spread buffers over the caches' sets. */
static unsigned padded_size(const struct pool_layout *layout)
{
    return element_size(layout) + 3 * RTE_CACHE_LINE_SIZE;
}

static unsigned pool_flags(const struct pool_layout *layout)
{
    /* Padding must not push a buffer over the page that af_xdp allows it. */
    unsigned unpadded = padded_size(layout) > SMALL_PAGE ? RTE_MEMPOOL_F_NO_SPREAD : 0;

    return layout->gapless ? RTE_MEMPOOL_F_NO_IOVA_CONTIG | unpadded : 0;
}

size_t pool_bytes(const struct pool_layout *layout, bool on_hugepages)
{
    unsigned size = padded_size(layout);

    return (size_t)layout->count *
           (on_hugepages || layout->gapless ? size : RTE_ALIGN_CEIL(size, SMALL_PAGE));
}

struct rte_mempool *pool_create(const struct pool_layout *layout)
{
    struct rte_pktmbuf_pool_private sizes = {
        .mbuf_data_room_size = (uint16_t)(RTE_PKTMBUF_HEADROOM + layout->frame_room),
        .mbuf_priv_size = PRIVATE_SIZE,
    };
    static unsigned made; /* an earlier instance's may have been left to its clients */
    char name[RTE_MEMPOOL_NAMESIZE];

    snprintf(name, sizeof(name), "udpdk%u", made++);

    struct rte_mempool *pool =
        rte_mempool_create_empty(name, layout->count, element_size(layout), 0,
                                 sizeof(struct pool_private), heap_node(), pool_flags(layout));

    if (!pool)
        return NULL;

    int result = register_ops();

    if (result >= 0)
        result = rte_mempool_set_ops_byname(pool, CACHED_OPS, NULL);
    if (result == 0) {
        memset(rte_mempool_get_priv(pool), 0, sizeof(struct pool_private));
        rte_pktmbuf_pool_init(pool, &sizes);
        result = rte_mempool_populate_default(pool);
    }
    if (result >= 0 && layout->gapless && pool->nb_mem_chunks != 1)
        result = -ENOMEM;
    if (result < 0) {
        rte_mempool_free(pool);
        rte_errno = -result;
        return NULL;
    }
    rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
    return pool;
}

int pool_node(const struct rte_mempool *pool)
{
    return rte_mem_virt2memseg_list(STAILQ_FIRST(&pool->mem_list)->addr)->socket_id;
}
