/* SPDX-License-Identifier: BSD-3-Clause */
/* DPDK's heap, which the poller and the clients map too. For the owner's process only. */
#pragma once

#include "poller/base/memory_map.h"

/* The NUMA node that heap_alloc() tries first, or SOCKET_ID_ANY. */
void heap_prefer(int node);
int heap_node(void);

/* Zeroed, and aligned to a cache line. NULL if memory is short. */
void *heap_alloc(size_t size);
void heap_free(void *memory);

/* In the child of a fork, after heap_export(): maps it as a client does, with room to grow. */
int heap_remap(struct memory_map *map);

/*
 * Describes the heap for memory_map_attach(), with a descriptor for each region, which stays
 * DPDK's. A process without a thread could not follow the heap's growth. So the map has room for
 * that, is the same at each call, and from the first call on heap_alloc() stays within it.
 * -ENOTSUP: DPDK was set up with a file for each page.
 */
int heap_export(struct memory_map *map, int fds[MAX_MEMORY_REGIONS]);

/* Once nobody uses what was exported. */
void heap_end_export(void);

/* free(), for a large block of libc's heap, whose pages free() alone may keep in the process. */
void free_with_pages(void *memory);

/* Around any other call of DPDK's that takes memory from it, or gives it back. */
void heap_lock(void);
void heap_unlock(void);
