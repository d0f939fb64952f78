/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sleeping threads, and how they are woken.
 *
 * Each sleeping caller, and the poller, has an eventfd: a doorbell. A caller publishes the wake
 * bits of the queues that it waits for. One caller, the watcher, sleeps on the ports too, so that a
 * packet wakes it with no poller in between.
 *
 * A sleeper publishes its bits, fences and checks for work; a waker publishes its work, fences and
 * checks for sleepers. So one of the two always sees the other.
 */
#pragma once

#include "poller/base/atomic.h"
#include "poller/base/limits.h"

#include <rte_branch_prediction.h>
#include <rte_common.h>
#include <stdalign.h>
#include <stdbool.h>

/* Doorbells that are made when needed have a number, which all processes know. Zero is none. */
enum {
    MAX_SLEEPER_DOORBELLS = MAX_SOCKETS,
    DOORBELL_OF_FIRST_SLEEPER = 1,
    DOORBELL_OF_FIRST_SOCKET = DOORBELL_OF_FIRST_SLEEPER + MAX_SLEEPER_DOORBELLS,
    DOORBELL_OF_FIRST_SET = DOORBELL_OF_FIRST_SOCKET + MAX_SOCKETS,
    DOORBELL_OF_FIRST_CLIENT_SET = DOORBELL_OF_FIRST_SET + MAX_EPOLL_SETS,
    DOORBELL_END = DOORBELL_OF_FIRST_CLIENT_SET + MAX_CLIENTS_POLLED_SETS,
};

/* All of it can be put right for one doorbell, wherever its sleeper has died. */
struct sleepers {
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t watcher; /* its doorbell's number, or zero */
    _Atomic uint32_t readyfds; /* for each, a thread may sleep that is not in `asleep` */
    _Atomic uint32_t doorbells_made;
    _Atomic uint64_t asleep[MAX_SLEEPER_DOORBELLS / 64];   /* a bit for each, but the watcher's */
    _Atomic uint32_t doorbell_bits[MAX_SLEEPER_DOORBELLS]; /* zero unless it is to be rung */
};

#define WAKE_BIT_SENDERS (UINT32_C(1) << 31)
#define WAKE_ALL UINT32_MAX

/* Sleepers whose bits coincide wake each other needlessly, and go back to sleep. */
static inline uint32_t wake_bit_for_receiver(unsigned sock)
{
    return UINT32_C(1) << (sock % 23);
}

static inline uint32_t wake_bit_for_set(unsigned set)
{
    return UINT32_C(1) << (23 + set % 8);
}

/*
 * A readiness descriptor: a doorbell that the application polls, and that is readable exactly while
 * there is something to read. The engine rings it after unlocking, so a reader may come first. Each
 * ring is therefore counted before its cause can be seen, and a reader drains as many as are
 * counted.
 */
struct readyfd {
    unsigned doorbell;
    _Atomic uint64_t rings;
    uint64_t rings_drained; /* the application's */
    bool is_shared;         /* several processes drain it, and so none can keep count */
};

/* This process's descriptors for the doorbells. A client has only its own, and the pollers'. */
struct doorbells {
    int pollers[MAX_ENGINES];
    unsigned poller_count;
    _Atomic int numbered[DOORBELL_END];
};

extern struct doorbells doorbells;

/* None of these is a cancellation point. */

int doorbells_open(unsigned engine_count);
void doorbells_close(void);
void doorbell_ring(int doorbell);

/* Does nothing unless this process has it. */
void doorbell_ring_numbered(unsigned number);

/* Gives an edge-triggered epoll an event, without making the doorbell readable. */
void doorbell_touch(int doorbell);

/* Resets it, and returns how often it has rung. */
uint64_t doorbell_drain(int doorbell);

/* Wakes the sleepers that have any of `bits`. Safe in a signal handler. */
void sleepers_wake(struct sleepers *sleepers, uint32_t bits);

/* Also wakes those whose bits a waker cleared just before it died. */
void sleepers_wake_all(struct sleepers *sleepers);

/* For the doorbell with this index. Returns whether its thread has become the watcher. */
bool sleeper_announce(struct sleepers *sleepers, unsigned index, uint32_t bits, bool would_watch);
void sleeper_withdraw(struct sleepers *sleepers, unsigned index);

/* Whether any thread but the watcher may be asleep. */
static inline bool sleepers_exist(const struct sleepers *sleepers)
{
    uint64_t any = atomic_load(&sleepers->asleep[0]) | atomic_load(&sleepers->readyfds);

    for (unsigned word = 1; unlikely(word * 64 < load_relaxed(&sleepers->doorbells_made)); word++)
        any |= atomic_load(&sleepers->asleep[word]);
    return any != 0;
}

/* Whether some sleeping caller may depend on others to poll for it. */
static inline bool sleepers_unattended(const struct sleepers *sleepers)
{
    return sleepers_exist(sleepers) && load_relaxed(&sleepers->watcher) == 0;
}
