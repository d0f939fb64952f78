/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/memory_map.h"

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>

/*
 * Without MAP_NORESERVE, hugepages would be set aside for the part that is not yet in use. After
 * mlockall(MCL_FUTURE), an accessible mapping would be filled at once.
 */
void *memory_map_sparse(void *address, size_t size, int flags, int fd)
{
    void *mapped = mmap(address, size, PROT_NONE, flags | MAP_NORESERVE, fd, 0);

    if (mapped == MAP_FAILED)
        return mapped;
    munlock(mapped, size);
    if (mprotect(mapped, size, PROT_READ | PROT_WRITE) == 0)
        return mapped;
    munmap(mapped, size);
    return MAP_FAILED;
}

static int map_region(const struct memory_region *region, int fd)
{
    void *mapped =
        memory_map_sparse(region->address, region->size, MAP_SHARED | MAP_FIXED_NOREPLACE, fd);

    if (mapped == MAP_FAILED)
        return -errno;
    if (mapped != region->address) { /* before Linux 4.17, the address is only a hint */
        munmap(mapped, region->size);
        return -EEXIST;
    }
    /* A core dump would fault in every page, and hold other programs' packets. */
    madvise(mapped, region->size, MADV_DONTDUMP);
    return 0;
}

static void unmap_regions(const struct memory_map *map, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        munmap(map->regions[i].address, map->regions[i].size);
}

int memory_map_attach(const struct memory_map *map, const int *fds)
{
    for (unsigned i = 0; i < map->count; i++) {
        int result = map_region(&map->regions[i], fds[i]);

        if (result < 0) {
            unmap_regions(map, i);
            return result;
        }
    }
    return 0;
}

void memory_map_detach(const struct memory_map *map)
{
    unmap_regions(map, map->count);
}

void memory_map_blank(const struct memory_map *map)
{
    for (unsigned i = 0; i < map->count; i++)
        (void)!mmap(map->regions[i].address, map->regions[i].size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

bool memory_map_contains(const struct memory_map *map, const void *address, size_t size)
{
    for (unsigned i = 0; i < map->count; i++) {
        size_t offset = (uintptr_t)address - (uintptr_t)map->regions[i].address;

        if (offset < map->regions[i].size && size <= map->regions[i].size - offset)
            return true;
    }
    return false;
}
