/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/spill_memory.h"

#include "poller/base/clock.h"
#include "poller/base/compiler.h"
#include "poller/shm/holder.h"

#include <errno.h>
#include <fcntl.h>
#include <rte_common.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* Mapped when first needed, so that neither RLIMIT_AS nor mlockall() meets the whole file. */
    WINDOW_SIZE = 4 << 20,
    WINDOWS = SPILL_CHUNKS / (WINDOW_SIZE / CHUNK_SIZE),
    SHARE_OF_RAM = 8, /* about net.ipv4.udp_mem's default */
    KEPT_MS = 1000,
    RELEASED_AT_ONCE = 64, /* the engine stands still meanwhile */
};

static int file = -1;
static void *_Atomic windows[WINDOWS];

/* The bits in `taken` of the chunks that have a page in common with the one at `index`. */
static uint64_t page_bits(uint32_t index)
{
    unsigned count = RTE_MAX((unsigned)getpagesize() / CHUNK_SIZE, 1U);

    return ((UINT64_C(1) << count) - 1) << RTE_ALIGN_FLOOR(index % 64, count);
}

int spill_memory_create(struct spill_memory *memory, uint64_t ram_bytes)
{
    uint64_t size = ram_bytes / SHARE_OF_RAM;
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    int fd = memfd_create("udpdk-spill", MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    getrlimit(RLIMIT_FSIZE, &limit); /* beyond it, ftruncate() raises a signal */
    size = RTE_MIN(size, (uint64_t)limit.rlim_cur);
    memory->words = (uint32_t)RTE_MIN(size / CHUNK_SIZE / 64, RTE_DIM(memory->taken));
    store_relaxed(&memory->taken[0], page_bits(0));
    if (ftruncate(fd, (off_t)memory->words * 64 * CHUNK_SIZE) < 0)
        memory->words = 0;
    return fd;
}

int spill_memory_file(void)
{
    return file;
}

void spill_memory_attach(int fd)
{
    file = fd;
}

int spill_memory_detach(void)
{
    int fd = file;

    for (unsigned i = 0; i < WINDOWS; i++)
        if (load_relaxed(&windows[i]))
            munmap(atomic_exchange(&windows[i], NULL), WINDOW_SIZE);
    file = -1;
    return fd;
}

static NOINLINE void *map_window(unsigned index)
{
    void *other = NULL;
    void *window = mmap(NULL, WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                        (off_t)index * WINDOW_SIZE);

    if (window == MAP_FAILED)
        return NULL;
    if (atomic_compare_exchange_strong(&windows[index], &other, window))
        return window;
    munmap(window, WINDOW_SIZE);
    return other;
}

void *spill_memory_at(uint32_t offset)
{
    char *window = load_acquire(&windows[offset / WINDOW_SIZE]);

    if (!window)
        window = map_window(offset / WINDOW_SIZE);
    return window ? window + offset % WINDOW_SIZE : NULL;
}

/* The lowest that is free, or zero. */
static uint32_t claim(struct spill_memory *memory)
{
    for (uint32_t word = 0; word < memory->words; word++) {
        for (uint64_t bits = load_relaxed(&memory->taken[word]); ~bits;) {
            uint32_t bit = (uint32_t)__builtin_ctzll(~bits);

            if (atomic_compare_exchange_weak(&memory->taken[word], &bits,
                                             bits | UINT64_C(1) << bit))
                return (word * 64 + bit) * CHUNK_SIZE;
        }
    }
    return 0;
}

/* A hole frees only whole pages. So a large page's last chunk claims the others, and takes them. */
static void release(struct spill_memory *memory, uint32_t offset)
{
    uint32_t index = offset / CHUNK_SIZE;
    _Atomic uint64_t *word = &memory->taken[index / 64];
    uint64_t own = UINT64_C(1) << index % 64;
    uint64_t page = page_bits(index);

    for (uint64_t bits = load_relaxed(word); own != page && (bits & page) == own;)
        if (atomic_compare_exchange_weak(word, &bits, bits | page))
            own = page;
    syscall(SYS_fallocate, file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            (off_t)(index - index % 64 + (uint32_t)__builtin_ctzll(own)) * CHUNK_SIZE,
            (off_t)__builtin_popcountll(own) * CHUNK_SIZE);
    atomic_fetch_and(word, ~own);
}

/* Takes the cache's first. Zero if there is none, or it cannot be mapped. */
static uint32_t take_cached(struct chunk_cache *cache)
{
    uint32_t offset = cache->first;
    struct chunk *chunk = offset ? spill_memory_at(offset) : NULL;

    if (!chunk)
        return 0;
    cache->first = (uint32_t)chunk->next;
    crash_barrier();
    chunk->next = 0;
    return offset;
}

uint32_t chunk_take(struct chunk_cache *cache, uint64_t now)
{
    uint32_t offset = take_cached(cache);

    cache->used_at = now;
    if (offset)
        return offset;
    offset = claim(cache->memory);
    /* Unlike a page fault, fallocate() can fail without a signal. */
    if (!offset || (spill_memory_at(offset) &&
                    syscall(SYS_fallocate, file, 0, (off_t)offset, (off_t)CHUNK_SIZE) == 0))
        return offset;
    release(cache->memory, offset);
    return 0;
}

void chunk_give(struct chunk_cache *cache, uint32_t offset)
{
    *(struct chunk *)spill_memory_at(offset) = (struct chunk){cache->first};
    crash_barrier();
    cache->first = offset;
}

void chunk_cache_shrink(struct chunk_cache *cache, uint64_t now)
{
    if (within_ms(now, cache->used_at, KEPT_MS))
        return;
    for (uint32_t offset, left = RELEASED_AT_ONCE; left > 0 && (offset = take_cached(cache));
         left--)
        release(cache->memory, offset);
}
