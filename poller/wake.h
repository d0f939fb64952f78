/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who sleeps, and how they are woken.
 *
 * Callers sleep on one futex word, each under the bit of the queue that it waits for. One of them,
 * the watcher, sleeps on the ports instead, so that a packet wakes it with no poller in between.
 * The watcher and the poller each have an eventfd: a bell.
 *
 * A sleeper announces itself, fences and looks again; a waker publishes its work, fences and looks
 * for sleepers. So one of the two always sees the other.
 */
#pragma once

#include "poller/atomic.h"

#include <rte_common.h>
#include <stdalign.h>
#include <stdbool.h>

struct sleepers {
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t word; /* changes with every wake-up */
    _Atomic uint32_t bits;        /* under which somebody sleeps on the word */
    _Atomic uint32_t count;       /* how many do */
    _Atomic uint32_t watcher_bit; /* zero if there is no watcher */
};

#define WAKE_BIT_SENDERS (UINT32_C(1) << 31)
#define WAKE_ALL UINT32_MAX

/* Receivers whose bits coincide wake each other needlessly, and go back to sleep. */
static inline uint32_t wake_bit_for_receiver(unsigned channel)
{
    return UINT32_C(1) << (channel % 31);
}

/* This process's descriptors for the bells. */
struct bells {
    int poller;
    int watcher;
};

extern struct bells bells;

int bells_open(void);
void bells_close(void);
void bell_ring(int bell);
void bell_silence(int bell);

/* Wakes those who sleep under any of `bits`, if there are any. Safe in a signal handler. */
void sleepers_wake(struct sleepers *sleepers, uint32_t bits);

/* Returns the ticket for sleepers_wait(). Look again between the two, and withdraw afterwards. */
uint32_t sleepers_announce(struct sleepers *sleepers, uint32_t bit);
void sleepers_withdraw(struct sleepers *sleepers);

/* Sleeps until woken or until `deadline_ns` on CLOCK_MONOTONIC. Returns 0 or -EINTR. */
int sleepers_wait(struct sleepers *sleepers, uint32_t ticket, uint32_t bit, uint64_t deadline_ns);

/* False if there is a watcher already. */
bool watcher_announce(struct sleepers *sleepers, uint32_t bit);
void watcher_withdraw(struct sleepers *sleepers);

/* Whether some sleeping caller depends on others to poll for it. */
static inline bool sleepers_unattended(const struct sleepers *sleepers)
{
    return load_relaxed(&sleepers->count) > 0 && load_relaxed(&sleepers->watcher_bit) == 0;
}
