/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/private_pool.h"

#include "poller/shm/packet.h"

#include <sys/mman.h>

enum {
    COUNT = POOL_FLOOR_ZC + 4096,
    ROOM = RTE_MBUF_DEFAULT_BUF_SIZE,
};

struct element {
    alignas(RTE_CACHE_LINE_SIZE) char header[RTE_CACHE_LINE_SIZE]; /* see pool_index_of() */
    struct rte_mbuf mbuf;
    alignas(RTE_CACHE_LINE_SIZE) struct packet meta;
    alignas(RTE_CACHE_LINE_SIZE) char data[ROOM];
};

struct private_pool {
    struct rte_mempool pool;
    char store[sizeof(struct pool_private) + (COUNT + 1) * sizeof(struct pool_slot)];
    struct element elements[COUNT];
};

struct rte_mempool *private_pool_create(void)
{
    struct private_pool *made =
        mmap(NULL, sizeof(*made), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (made == MAP_FAILED)
        return NULL;

    struct pool_private *store = pool_private(&made->pool);

    made->pool.size = COUNT;
    store_relaxed(&store->head, COUNT);
    for (uint32_t i = 0; i < COUNT; i++) {
        struct rte_mbuf *mbuf = store->slots[i].mbuf = &made->elements[i].mbuf;

        *pool_index_of(mbuf) = i;
        mbuf->buf_addr = made->elements[i].data;
        mbuf->buf_len = ROOM;
        mbuf->pool = &made->pool;
        mbuf->nb_segs = 1;
        rte_mbuf_refcnt_set(mbuf, 1);
        pool_put(&made->pool, &mbuf, 1);
    }
    return &made->pool;
}

void private_pool_destroy(struct rte_mempool *pool)
{
    if (pool)
        munmap(pool, sizeof(struct private_pool));
}
