/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/clients/hoard.h"

#include "poller/shm/pool.h"

#include <rte_mempool.h>
#include <unistd.h>

static void *hoard[1 << 16];
static unsigned count;

static struct rte_mempool *pool(void)
{
    return rte_mempool_lookup("udpdk0");
}

long hoard_take(void)
{
    for (int ms = 0; ms < 20; ms++, usleep(1000))
        while (count < RTE_DIM(hoard) &&
               rte_mempool_ops_dequeue_bulk(pool(), &hoard[count], 1) == 0)
            count++;
    return count;
}

long hoard_take_all(void)
{
    struct pool_cache *cache = pool_cache(pool(), 0);

    rte_mempool_ops_enqueue_bulk(pool(), (void **)cache->buffers,
                                 atomic_exchange(&cache->count, 0));
    return hoard_take();
}

long hoard_give_back(void)
{
    long given = count;

    rte_mempool_ops_enqueue_bulk(pool(), hoard, count);
    count = 0;
    return given;
}

long hoard_count_tagged(void)
{
    long tagged = 0;

    for (uint32_t i = 0; i < pool()->size; i++)
        tagged += buffer_holder(pool_buffer(pool(), i)) != HOLDER_NONE;
    return tagged;
}
