/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/pool.h"

#include "poller/packet.h"

#include <rte_errno.h>

/* DPDK's default, a multi-producer ring, wedges when a user is preempted or killed inside it. */
static const char pool_driver[] = "lf_stack";

enum {
    ENGINE_CACHE_SIZE = 128,
    PRIVATE_SIZE = RTE_ALIGN_CEIL(sizeof(struct packet), RTE_CACHE_LINE_SIZE),
};

static unsigned element_size(const struct pool_layout *layout)
{
    return (unsigned)sizeof(struct rte_mbuf) + PRIVATE_SIZE + RTE_PKTMBUF_HEADROOM +
           layout->frame_room;
}

static unsigned pool_flags(const struct pool_layout *layout)
{
    return layout->gapless ? RTE_MEMPOOL_F_NO_IOVA_CONTIG | RTE_MEMPOOL_F_NO_SPREAD : 0;
}

size_t pool_bytes(const struct pool_layout *layout)
{
    /* The mempool's header and padding come to less than three cache lines. */
    return (size_t)layout->count * (element_size(layout) + 3 * RTE_CACHE_LINE_SIZE);
}

struct rte_mempool *pool_create(const struct pool_layout *layout)
{
    struct rte_pktmbuf_pool_private sizes = {
        .mbuf_data_room_size = (uint16_t)(RTE_PKTMBUF_HEADROOM + layout->frame_room),
        .mbuf_priv_size = PRIVATE_SIZE,
    };
    struct rte_mempool *pool =
        rte_mempool_create_empty("udpdk", layout->count, element_size(layout), ENGINE_CACHE_SIZE,
                                 sizeof(sizes), SOCKET_ID_ANY, pool_flags(layout));

    if (!pool)
        return NULL;

    int result = rte_mempool_set_ops_byname(pool, pool_driver, NULL);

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

bool pool_usable_here(const struct rte_mempool *pool)
{
    return strcmp(rte_mempool_get_ops(pool->ops_index)->name, pool_driver) == 0;
}
