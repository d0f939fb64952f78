/* SPDX-License-Identifier: BSD-3-Clause */
/* DPDK's heap, which the poller maps too. For the owner's process only. */
#pragma once

#include <stddef.h>

/* The NUMA node that heap_alloc() tries first, or SOCKET_ID_ANY. */
void heap_prefer(int node);
int heap_node(void);

/* Zeroed, and aligned to a cache line. NULL if memory is short. */
void *heap_alloc(size_t size);
void heap_free(void *memory);

/*
 * Grows the heap until so much is free, if it can, and keeps it from ever shrinking. DPDK changes
 * its size only with the consent of every secondary process, and one that is stopped gives none.
 */
void heap_reserve(size_t size);

/* free(), for a large block of libc's heap, whose pages free() alone may keep in the process. */
void free_with_pages(void *memory);

/* Around any other call of DPDK's that takes memory from it, or gives it back. */
void heap_lock(void);
void heap_unlock(void);
