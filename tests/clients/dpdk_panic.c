/* SPDX-License-Identifier: BSD-3-Clause */
/* Preloaded, it makes DPDK panic when the pool is made. */
#include <rte_debug.h>
#include <rte_mempool.h>

__attribute__((visibility("default"))) int rte_mempool_populate_default(struct rte_mempool *mp)
{
    rte_panic("no luck with %u buffers\n", mp->size);
}
