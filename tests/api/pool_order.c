/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tells ThreadSanitizer what it cannot see in DPDK's library: a buffer's next owner takes it from
 * the pool after its last owner has put it there.
 */
#include <rte_mempool.h>
#include <stdlib.h>

/* Not every compiler has the header. */
void __tsan_acquire(void *address);
void __tsan_release(void *address);

static struct rte_mempool_ops real;

static int put(struct rte_mempool *pool, void *const *objects, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        __tsan_release(objects[i]);
    return real.enqueue(pool, objects, count);
}

static int get(struct rte_mempool *pool, void **objects, unsigned count)
{
    int result = real.dequeue(pool, objects, count);

    for (unsigned i = 0; result == 0 && i < count; i++)
        __tsan_acquire(objects[i]);
    return result;
}

static __attribute__((constructor)) void wrap_the_driver(void)
{
    for (unsigned i = 0; i < rte_mempool_ops_table.num_ops; i++) {
        struct rte_mempool_ops *ops = &rte_mempool_ops_table.ops[i];

        if (strcmp(ops->name, "lf_stack") == 0) {
            real = *ops;
            ops->enqueue = put;
            ops->dequeue = get;
            return;
        }
    }
    abort();
}
