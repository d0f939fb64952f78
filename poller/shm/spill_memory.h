/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory behind spill.h: a sparse file that all of an instance's processes have open. It is not
 * DPDK's, because it must cost nothing while it is unused, and DPDK's heap cannot grow under an
 * engine's lock. A place in it is an offset, since each process maps it where it likes.
 */
#pragma once

#include "poller/base/atomic.h"

#include <stdbool.h>
#include <stdint.h>

enum { CHUNK_SIZE = 16 << 10, SPILL_CHUNKS = (1ULL << 32) / CHUNK_SIZE };

/* The instance's. The chunks of the first page are never used. */
struct spill_memory {
    uint32_t words;                            /* of `taken`, for which the file has room */
    _Atomic uint64_t taken[SPILL_CHUNKS / 64]; /* a bit for each chunk that has pages */
};

/* The chunks that an engine keeps for its next use. They need its lock. */
struct chunk_cache {
    struct spill_memory *memory;
    uint32_t first;
    uint64_t used_at;
};

/* What a chunk starts with. */
struct chunk {
    uint64_t next; /* or zero */
};

/* Makes the file, for a share of `ram_bytes`. Returns its descriptor, or a negative errno. */
int spill_memory_create(struct spill_memory *memory, uint64_t ram_bytes);

/* This process's descriptor of it, or -1. The caller keeps it open meanwhile. */
int spill_memory_file(void);
void spill_memory_attach(int fd);

/* Unmaps the file, and returns the descriptor. */
int spill_memory_detach(void);

/* NULL if this process cannot map it. Any thread may ask. */
void *spill_memory_at(uint32_t offset);

/* A mapped chunk whose `next` is zero. Zero if memory is short. */
uint32_t chunk_take(struct chunk_cache *cache, uint64_t now);

/* For one that this process has mapped. */
void chunk_give(struct chunk_cache *cache, uint32_t offset);

/* Gives some back to the kernel, if none has been needed for a while. */
void chunk_cache_shrink(struct chunk_cache *cache, uint64_t now);
