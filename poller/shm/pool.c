/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/pool.h"

#include "poller/base/heap.h"
#include "poller/shm/packet.h"

#include <rte_errno.h>

/* DPDK's default, a multi-producer ring, wedges when a user is preempted or killed inside it. */
static const char pool_driver[] = "lf_stack";

enum {
    ENGINE_CACHE_SIZE = 128,
    SMALL_PAGE = 4096,
    PRIVATE_SIZE = RTE_ALIGN_CEIL(sizeof(struct packet), RTE_CACHE_LINE_SIZE),
};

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
    unsigned indir = padded_size(layout) > SMALL_PAGE ? RTE_MEMPOOL_F_NO_SPREAD : 0;

    return layout->gapless ? RTE_MEMPOOL_F_NO_IOVA_CONTIG | indir : 0;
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
        rte_mempool_create_empty(name, layout->count, element_size(layout), ENGINE_CACHE_SIZE,
                                 sizeof(sizes), heap_node(), pool_flags(layout));

    if (!pool)
        return NULL;

    int result = rte_mempool_set_ops_byname(pool, pool_driver, NULL) == 0 ? 0 : -ENOPKG;

    if (result == 0) {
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

bool pool_usable_here(const struct rte_mempool *pool)
{
    return strcmp(rte_mempool_get_ops(pool->ops_index)->name, pool_driver) == 0;
}
