/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A ring has one reader, and a fork gives a socket two. So a fork ends its flows, and the processes
 * share what the rings still hold, by a place in common memory. The first that then receives may
 * have new rings. Once a second does, the socket has no more.
 */
#include "lib/peer/state.h"
#include "poller/base/memory_map.h"
#include "poller/base/random.h"

#include <sys/mman.h>

enum { READER_WORDS = 1 << 16, NO_READER = 0, SEVERAL_READERS = 1 };

/* All of a program's processes map it. The words are handed out in a circle. */
static struct readers {
    _Atomic uint32_t next;
    _Atomic uint32_t words[READER_WORDS];
} * readers;

static uint32_t self;

void readers_after_fork_in_child(void)
{
    self = (uint32_t)random_u64() | 2;
}

int readers_start(void)
{
    void *memory = memory_map_sparse(NULL, sizeof(*readers), MAP_SHARED | MAP_ANONYMOUS, -1);

    if (memory == MAP_FAILED)
        return -errno;
    readers = memory;
    self = (uint32_t)random_u64() | 2;
    return 0;
}

void readers_stop(void)
{
    if (readers)
        munmap(readers, sizeof(*readers));
    readers = NULL;
}

static _Atomic uint32_t *new_word(uint32_t value)
{
    _Atomic uint32_t *word = &readers->words[atomic_fetch_add(&readers->next, 1) % READER_WORDS];

    atomic_store(word, value);
    return word;
}

static uint32_t own_place(const struct inflow *flow)
{
    return (uint32_t)flow->reader.tail + flow->segment_offset;
}

void readers_before_fork(struct socket *socket)
{
    struct inflows *in = inflows_of(socket);
    struct inflow *flow;

    if (!load_relaxed(&in->reader))
        store_relaxed(&in->reader, new_word(NO_READER));
    atomic_compare_exchange_strong(load_relaxed(&in->reader), &(uint32_t){self}, NO_READER);
    LIST_FOREACH (flow, &in->flows, in_socket)
        if (!flow->shared_place && !peer_ring_is_empty(&flow->reader))
            flow->shared_place = new_word(own_place(flow));
    in->has_arrival = false;
    store_relaxed(&in->sample_at, 0); /* so that the next receive makes a claim */
}

bool reader_claim(struct socket *socket)
{
    _Atomic uint32_t *word = load_relaxed(&inflows_of(socket)->reader);
    uint32_t reader = word ? atomic_load(word) : self;

    if (reader == self ||
        (reader == NO_READER && atomic_compare_exchange_strong(word, &reader, self)))
        return true;
    if (reader != SEVERAL_READERS)
        atomic_store(word, SEVERAL_READERS);
    inflows_end(socket);
    return false;
}

NOINLINE void inflow_catch_up(struct inflow *flow)
{
    uint32_t place = atomic_load(flow->shared_place);
    struct peer_record record;

    while ((int32_t)(place - own_place(flow)) > 0 && peer_ring_peek(&flow->reader, &record)) {
        flow->segment_offset = place - (uint32_t)flow->reader.tail;
        if (flow->segment_offset < peer_record_size(&record))
            return;
        flow->segment_offset = 0;
        flow->fence_deadline_ns = 0;
        peer_ring_consume(&flow->reader, &record);
    }
}

NOINLINE bool inflow_reserve(struct inflow *flow, uint32_t bytes)
{
    uint32_t place = atomic_load(flow->shared_place);

    return (int32_t)(place - own_place(flow)) <= 0 &&
           atomic_compare_exchange_strong(flow->shared_place, &place, own_place(flow) + bytes);
}
