/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A ring has one reader, and a fork gives a socket two. So the first process that then receives
 * gets what the rings hold, and may have new ones. Once a second does, the socket has no more.
 */
#include "lib/peer/state.h"
#include "poller/base/random.h"

#include <sys/mman.h>

enum { READER_WORDS = 1 << 16, NO_READER = 0, SEVERAL_READERS = 1 };

/* All of a program's processes map it. A word that is handed out twice only costs a shortcut. */
static struct readers {
    _Atomic uint32_t next;
    _Atomic uint32_t words[READER_WORDS];
} * readers;

static uint32_t self;

void readers_after_fork_in_child(void)
{
    self = (uint32_t)random_u64() | 2;
    for (struct socket *socket = NULL; (socket = socket_next(socket)) != NULL;)
        inflows_of(socket)->is_sole_reader = false;
}

int readers_start(void)
{
    void *memory = mmap(NULL, sizeof(*readers), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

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

void readers_before_fork(struct socket *socket)
{
    struct inflows *in = inflows_of(socket);
    _Atomic uint32_t *word = load_relaxed(&in->reader);

    if (!word) {
        word = &readers->words[atomic_fetch_add(&readers->next, 1) % READER_WORDS];
        atomic_store(word, self);
        store_relaxed(&in->reader, word);
    }
    if (atomic_compare_exchange_strong(word, &(uint32_t){self}, NO_READER))
        in->is_sole_reader = false;
    in->has_arrival = false;
    store_relaxed(&in->sample_at, 0); /* so that the next receive makes a claim */
}

bool reader_may_claim(const struct inflows *in)
{
    _Atomic uint32_t *word = load_relaxed(&in->reader);

    return likely(!word) || in->is_sole_reader || atomic_load(word) == NO_READER;
}

bool reader_claim(struct socket *socket)
{
    struct inflows *in = inflows_of(socket);
    _Atomic uint32_t *word = load_relaxed(&in->reader);
    uint32_t reader = word ? atomic_load(word) : self;

    if (reader == self)
        return true;
    if (reader == NO_READER && atomic_compare_exchange_strong(word, &reader, self))
        return in->is_sole_reader = true;
    if (reader != SEVERAL_READERS)
        atomic_store(word, SEVERAL_READERS);
    if (in->is_sole_reader)
        inflows_end(socket);
    else
        inflows_discard(socket);
    return false;
}
