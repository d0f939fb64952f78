/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The owner's DPDK memory, as a process without an EAL maps it: from descriptors, and at the
 * owner's addresses, so that the pointers in it hold. heap_export() makes the map.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* One for each page size and NUMA node in use. */
enum { MAX_MEMORY_REGIONS = 8 };

struct memory_map {
    unsigned count;
    struct memory_region {
        void *address; /* of the file's first byte */
        size_t size;
    } regions[MAX_MEMORY_REGIONS];
};

/* As mmap() for reading and writing, but pages are taken only as they are used. */
void *memory_map_sparse(void *address, size_t size, int flags, int fd);

/*
 * Maps all regions or none, from a descriptor for each, which the caller may then close. -EEXIST:
 * this process has something else at those addresses.
 */
int memory_map_attach(const struct memory_map *map, const int *fds);

void memory_map_detach(const struct memory_map *map);

/* Puts private zeroes in its place. */
void memory_map_blank(const struct memory_map *map);

bool memory_map_contains(const struct memory_map *map, const void *address, size_t size);
