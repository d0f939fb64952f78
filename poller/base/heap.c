/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/heap.h"

#include "poller/base/annex.h"
#include "poller/base/dpdk.h"
#include "poller/base/mutex.h"

#include <errno.h>
#include <malloc.h>
#include <rte_malloc.h>
#include <rte_memory.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Hugepages that the heap may yet take. They cost only addresses until it does. */
enum { GROWTH_MB = 256 };

/* DPDK's own lock spins: a real-time thread would never let a preempted holder finish. */
static struct mutex lock = MUTEX_INITIALIZER;
static int preferred_node = SOCKET_ID_ANY;
static struct memory_map exported;
static int exported_fds[MAX_MEMORY_REGIONS];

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

static void *allocate_on(int node, size_t size)
{
    void *memory = dpdk.rte_zmalloc_socket("udpdk", size, RTE_CACHE_LINE_SIZE, node);

    if (exported.count == 0 || memory_map_contains(&exported, memory, size))
        return memory;
    dpdk.rte_free(memory);
    return NULL;
}

void *heap_alloc(size_t size)
{
    if (!dpdk.rte_zmalloc_socket)
        return NULL;
    heap_lock();

    void *memory = allocate_on(preferred_node, size);

    if (!memory && preferred_node != SOCKET_ID_ANY)
        memory = allocate_on(SOCKET_ID_ANY, size);
    heap_unlock();
    return memory;
}

void heap_free(void *memory)
{
    if (!memory)
        return;
    heap_lock();
    dpdk.rte_free(memory);
    heap_unlock();
}

/* Adds a run of pages to the map. Runs come in the order of their addresses. */
static int export_run(const struct rte_memseg_list *list, const struct rte_memseg *first,
                      size_t length, void *context)
{
    struct memory_map *map = context;
    size_t start = RTE_PTR_DIFF(first->addr, list->base_va);
    size_t end = RTE_ALIGN_CEIL(start + length + ((size_t)GROWTH_MB << 20), list->page_sz);
    int fd = dpdk.rte_memseg_get_fd_thread_unsafe(first);
    size_t offset = 0;

    if (list->external)
        return 0;
    if (map->count == 0 || map->regions[map->count - 1].address != list->base_va) {
        if (map->count == MAX_MEMORY_REGIONS)
            return -1;
        map->count++;
    }
    map->regions[map->count - 1] = (struct memory_region){list->base_va, RTE_MIN(end, list->len)};
    exported_fds[map->count - 1] = fd;
    /* DPDK closes a file when it frees its last page. */
    ((struct rte_memseg *)first)->flags |= RTE_MEMSEG_FLAG_DO_NOT_FREE;

    /* Only in a file that has the whole list does a page lie at its own offset. */
    const struct rte_memseg *last =
        dpdk.rte_mem_virt2memseg(RTE_PTR_ADD(first->addr, length - 1), list);

    return fd >= 0 && dpdk.rte_memseg_get_fd_offset_thread_unsafe(last, &offset) == 0 &&
                   offset == RTE_PTR_DIFF(last->addr, list->base_va)
               ? 0
               : -1;
}

int heap_export(struct memory_map *map, int fds[MAX_MEMORY_REGIONS])
{
    heap_lock();
    bool is_first = exported.count == 0;

    if (is_first && (exported_fds[0] = annex_export(&exported.regions[0])) >= 0)
        exported.count++;
    if (is_first && dpdk.rte_memseg_contig_walk(export_run, &exported) != 0)
        exported.count = 0;
    *map = exported;
    memcpy(fds, exported_fds, sizeof(exported_fds));
    heap_unlock();
    return map->count > 0 ? 0 : -ENOTSUP;
}

int heap_remap(struct memory_map *map)
{
    *map = exported;
    memory_map_detach(map);
    return memory_map_attach(map, exported_fds);
}

void heap_end_export(void)
{
    heap_lock();
    exported.count = 0;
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
