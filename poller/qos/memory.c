/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/qos/memory.h"

#include "poller/base/annex.h"
#include "poller/base/heap.h"

#include <stdlib.h>

static bool uses_heap;

void qos_memory_init(bool poller_is_process)
{
    uses_heap = poller_is_process;
}

void *qos_alloc(size_t size)
{
    return uses_heap ? annex_alloc(size) ?: heap_alloc(size) : calloc(1, size);
}

void qos_free(void *memory)
{
    if (!annex_free(memory))
        (uses_heap ? heap_free : free_with_pages)(memory);
}
