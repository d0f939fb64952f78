/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/heap.h"

#include "poller/base/mutex.h"

#include <malloc.h>
#include <rte_malloc.h>
#include <rte_memory.h>
#include <sys/mman.h>
#include <unistd.h>

/* DPDK's own lock spins: a real-time thread would never let a preempted holder finish. */
static struct mutex lock = MUTEX_INITIALIZER;
static int preferred_node = SOCKET_ID_ANY;

void heap_prefer(int node)
{
    preferred_node = node;
}

int heap_node(void)
{
    return preferred_node;
}

void heap_lock(void)
{
    mutex_lock(&lock);
}

void heap_unlock(void)
{
    mutex_unlock(&lock);
}

static void *allocate(size_t size)
{
    void *memory = rte_zmalloc_socket("udpdk", size, RTE_CACHE_LINE_SIZE, preferred_node);

    return memory || preferred_node == SOCKET_ID_ANY
               ? memory
               : rte_zmalloc("udpdk", size, RTE_CACHE_LINE_SIZE);
}

void *heap_alloc(size_t size)
{
    heap_lock();

    void *memory = allocate(size);

    heap_unlock();
    return memory;
}

void heap_free(void *memory)
{
    heap_lock();
    rte_free(memory);
    heap_unlock();
}

static int keep_page(const struct rte_memseg_list *list, const struct rte_memseg *page,
                     void *unused)
{
    (void)list;
    (void)unused;
    ((struct rte_memseg *)page)->flags |= RTE_MEMSEG_FLAG_DO_NOT_FREE;
    return 0;
}

void heap_reserve(size_t size)
{
    heap_lock();

    void *room = size > 0 ? allocate(size) : NULL;

    rte_memseg_walk(keep_page, NULL);
    rte_free(room);
    heap_unlock();
}

void free_with_pages(void *memory)
{
    size_t page = (size_t)getpagesize();
    char *start = RTE_PTR_ALIGN_CEIL(memory, page);
    char *end =
        memory ? RTE_PTR_ALIGN_FLOOR((char *)memory + malloc_usable_size(memory), page) : start;

    if (start < end)
        madvise(start, (size_t)(end - start), MADV_DONTNEED);
    free(memory);
}
