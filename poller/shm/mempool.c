/* SPDX-License-Identifier: BSD-3-Clause */
/* The pool as DPDK and its drivers see it: a mempool whose ops are those of pool.c. */
#include "poller/shm/pool.h"

#include "poller/base/dpdk.h"
#include "poller/base/heap.h"
#include "poller/shm/packet.h"

#include <rte_errno.h>

#define OPS_NAME "udpdk"

enum {
    SMALL_PAGE = 4096,
    PRIVATE_SIZE = RTE_ALIGN_CEIL(sizeof(struct packet), RTE_CACHE_LINE_SIZE),
};

_Static_assert(PRIVATE_SIZE == RTE_CACHE_LINE_SIZE &&
                   sizeof(struct rte_mempool_objhdr) <= RTE_CACHE_LINE_SIZE,
               "as POOL_HEADER_ROOM has it");

static int start_empty(struct rte_mempool *pool)
{
    store_relaxed(&pool_private(pool)->head, pool->size);
    return 0;
}

static int enqueue(struct rte_mempool *pool, void *const *buffers, unsigned count)
{
    pool_put(pool, (struct rte_mbuf *const *)buffers, count);
    return 0;
}

static int dequeue(struct rte_mempool *pool, void **buffers, unsigned count)
{
    return pool_get(pool, (struct rte_mbuf **)buffers, count);
}

static void number(struct rte_mempool *pool, void *add_to_mempool, void *buffer, rte_iova_t iova)
{
    *pool_index_of(buffer) = pool->populated_size;
    pool_private(pool)->slots[pool->populated_size].mbuf = buffer;
    (*(rte_mempool_populate_obj_cb_t **)add_to_mempool)(pool, NULL, buffer, iova);
}

static int populate(struct rte_mempool *pool, unsigned count, void *memory, rte_iova_t iova,
                    size_t size, rte_mempool_populate_obj_cb_t *add_to_mempool, void *unused)
{
    (void)unused;
    return dpdk.rte_mempool_op_populate_helper(pool, 0, count, memory, iova, size, number,
                                               &add_to_mempool);
}

static ssize_t size_memory(const struct rte_mempool *pool, uint32_t count, uint32_t page_shift,
                           size_t *least, size_t *alignment)
{
    ssize_t size =
        dpdk.rte_mempool_op_calc_mem_size_helper(pool, count, page_shift, 0, least, alignment);

    *alignment = RTE_MAX(*alignment, (size_t)XDP_CHUNK_SIZE);
    return size;
}

/* Returns their index. They come after the EAL's drivers, so all processes give them the same. */
static int register_ops(void)
{
    static const struct rte_mempool_ops ops = {.name = OPS_NAME,
                                               .alloc = start_empty,
                                               .enqueue = enqueue,
                                               .dequeue = dequeue,
                                               .get_count = pool_free_count,
                                               .calc_mem_size = size_memory,
                                               .populate = populate};
    static int index = -1;

    if (index < 0)
        index = dpdk.rte_mempool_register_ops(&ops);
    return index;
}

int pool_attach(const struct rte_mempool *pool)
{
    return register_ops() == pool->ops_index ? 0 : -ENOPKG;
}

static unsigned frame_room(const struct pool_layout *layout)
{
    return layout->in_chunks
               ? RTE_ALIGN_CEIL(POOL_HEADER_ROOM + layout->frame_room, XDP_CHUNK_SIZE) -
                     POOL_HEADER_ROOM
               : layout->frame_room;
}

static unsigned element_size(const struct pool_layout *layout)
{
    return POOL_HEADER_ROOM - RTE_CACHE_LINE_SIZE + frame_room(layout);
}

/* With the mempool's header, and its padding to spread buffers over the caches' sets. */
static unsigned padded_size(const struct pool_layout *layout)
{
    return element_size(layout) + (layout->in_chunks ? 1 : 3) * RTE_CACHE_LINE_SIZE;
}

static unsigned pool_flags(const struct pool_layout *layout)
{
    /* Padding must not push a buffer over the page that af_xdp allows it. */
    unsigned unpadded =
        layout->in_chunks || padded_size(layout) > SMALL_PAGE ? RTE_MEMPOOL_F_NO_SPREAD : 0;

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
        .mbuf_data_room_size = (uint16_t)(RTE_PKTMBUF_HEADROOM + frame_room(layout)),
        .mbuf_priv_size = PRIVATE_SIZE,
    };
    static unsigned made; /* an earlier instance's may have been left to its clients */
    char name[RTE_MEMPOOL_NAMESIZE];
    unsigned store_size =
        sizeof(struct pool_private) + (layout->count + 1) * sizeof(struct pool_slot);

    snprintf(name, sizeof(name), "udpdk%u", made++);

    struct rte_mempool *pool = dpdk.rte_mempool_create_empty(
        name, layout->count, element_size(layout), 0, store_size, heap_node(), pool_flags(layout));

    if (!pool)
        return NULL;

    int result = register_ops();

    if (result >= 0)
        result = dpdk.rte_mempool_set_ops_byname(pool, OPS_NAME, NULL);
    if (result == 0) {
        memset(rte_mempool_get_priv(pool), 0, store_size);
        dpdk.rte_pktmbuf_pool_init(pool, &sizes);
        result = dpdk.rte_mempool_populate_default(pool);
    }
    if (result >= 0 && layout->gapless && pool->nb_mem_chunks != 1)
        result = -ENOMEM;
    if (result < 0) {
        dpdk.rte_mempool_free(pool);
        *dpdk.error() = -result;
        return NULL;
    }
    dpdk.rte_mempool_obj_iter(pool, dpdk.rte_pktmbuf_init, NULL);
    return pool;
}

int pool_node(const struct rte_mempool *pool)
{
    return dpdk.rte_mem_virt2memseg_list(STAILQ_FIRST(&pool->mem_list)->addr)->socket_id;
}
