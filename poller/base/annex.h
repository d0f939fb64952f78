/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Shared memory beside DPDK's heap, for the rules of an instance that needs no hugepages. A page
 * costs nothing until it is used; DPDK would clear all of a heap that is added to its own. Clients
 * map it, and a secondary process does not.
 */
#pragma once

#include "poller/base/memory_map.h"

enum { ANNEX_SIZE = 512 << 20 };

/* If the process's limits forbid it, there is none. */
void annex_open(void *address);
void annex_close(void);

/* Returns its descriptor, or -1 if there is none. */
int annex_export(struct memory_region *region);

/* For few and large blocks, which are zeroed. NULL if there is no room. */
void *annex_alloc(size_t size);

/* False if the block is not the annex's. */
bool annex_free(void *block);
