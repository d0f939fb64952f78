/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a caller sleeps.
 *
 * A thread may never come back from a sleep: it can be cancelled there, or leave a signal handler
 * by longjmp(). So its struct sleep records all that it holds, and is SLEEP_PARKED around ppoll().
 * Whatever takes it out of that state releases those things: the sleeper itself, the thread's next
 * call, its exit, or udpdk_cleanup().
 */
#pragma once

#include "poller/base/atomic.h"
#include "poller/base/limits.h"
#include "poller/engine/datapath.h"

#include <poll.h>
#include <signal.h>
#include <stdbool.h>

struct call;
struct wait;

/* What a sleep adds to the caller's descriptors: a doorbell, a signalfd, the kernel sockets'
 * set, and the ports'. */
enum { SLEEP_FDS = 3 + MAX_PORTS * PORT_SIGNALS };

/* Between the checks of a sleeper that nothing will wake. */
enum { RECHECK_NS = 1000000 };

/* Who polls the ports during a sleep. */
enum sleep_mode {
    SLEEP_WATCHING,  /* the sleeper, whom a packet wakes; if it cannot, the poller */
    SLEEP_ON_POLLER, /* the poller, or another caller */
    SLEEP_ON_HOLDER, /* the lock's present holder, so the poller is not woken */
};

struct sleep {
    _Atomic enum { SLEEP_AWAKE, SLEEP_PARKED, SLEEP_SEIZED } state;
    enum { SLEEP_UNANNOUNCED, SLEEP_ON_DOORBELL, SLEEP_ON_PORTS_TOO } place;
    struct sleepers *sleepers;
    struct queue *queue; /* among whose sleepers it is counted, or NULL */
    unsigned doorbell;
};

static inline bool sleep_is_parked(const struct sleep *sleep)
{
    return atomic_load(&sleep->state) == SLEEP_PARKED;
}

/* Undoes a parked sleep, whose thread then waits for sleep_release(). False if it is not parked. */
bool sleep_seize(struct sleep *sleep);
void sleep_release(struct sleep *sleep);

/*
 * Each of these is a cancellation point, and may leave the call lost. They return 1 if the caller
 * must check its descriptors again, -EINTR if a signal ends the call, and else 0.
 */

/* Until something that concerns the wait has happened, or at most until `until_ns`. */
int sleep_once(struct wait *wait, enum sleep_mode mode, uint64_t until_ns);

/* For an offline call: on the wait's kernel descriptors alone. */
int sleep_in_kernel(struct wait *wait, uint64_t until_ns);

/* For a long spin: only lets in the signals and the cancellation that are pending. */
int sleep_admit_signals(struct wait *wait);

/* Neither waits nor is a cancellation point. Returns how many are ready, or a negative errno. */
int kernel_poll_now(struct pollfd *fds, nfds_t count);
