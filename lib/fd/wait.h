/* SPDX-License-Identifier: BSD-3-Clause */
/* How a caller waits: it spins on the engine if recent spins have succeeded, and then sleeps. */
#pragma once

#include "lib/fd/call.h"

#define WAIT_FOREVER INT64_MAX
#define NO_DEADLINE ((uint64_t)INT64_MAX)

struct wait {
    struct call *call;
    struct engine *engine; /* polled first; the others only if no other caller polls them */
    bool (*is_over)(const struct wait *wait);
    int64_t timeout_ns; /* zero: poll once */
    uint32_t bits;      /* its wake bits; see poller/shm/wake.h */

    /* The rest may be zero. */
    bool restarts;       /* after a handler with SA_RESTART */
    bool needs_rechecks; /* nothing wakes the sleeper when it is over */
    bool is_passive;     /* no packet can end it, so it leaves the ports to others */
    bool is_brief; /* the thread goes on to sleep in the kernel: the poller must keep polling */
    void (*arm_peers)(const struct wait *wait); /* before each sleep, if the process has peers */
    struct queue *queue;
    struct handover *handover; /* if the caller can take a datagram from a step */
    const sigset_t *signal_mask;
    struct pollfd *kernel; /* the kernel's descriptors that end it, with room for SLEEP_FDS more */
    nfds_t kernel_count;

    uint64_t started_at;
    uint64_t deadline_ns;
    uint32_t spin_us; /* from `started_at`; see poller/base/spin.h */
};

/* The engine for a call on no one socket. NULL if the call is offline. */
static inline struct engine *call_engine(const struct call *call)
{
    const struct shared *shared = call->shared;

    if (unlikely(!shared))
        return NULL;
    return shared
        ->engines[likely(shared->engine_count == 1) ? 0
                                                    : call->self->number % shared->engine_count];
}

/*
 * Returns 0 when the wait may be over; else -EAGAIN at the timeout, -EINTR, -EBADF or -ENETDOWN. A
 * caller that finds nothing calls again, and the timeout runs on. `now` is the clock's reading.
 * After a failure the call may be lost. After any result it may be in another instance, so the
 * caller must set `engine`, `queue` and `bits` anew.
 */
int wait_until(struct wait *wait, uint64_t now);

/* The same for an offline call, on the kernel's descriptors alone. */
int wait_in_kernel(struct wait *wait);

/* For a call that did not have to wait: runs the engine if no thread has lately. */
void wait_keep_port_polled(const struct wait *wait, uint64_t now);

/* Tells waiters that a thread on this core keeps taking the engine's lock. */
void wait_note_flooder(const struct engine *engine);

/* Before a call asks the kernel, which it would have to do again if it found a socket ready later.
 */
void wait_poll_once(const struct wait *wait);

/* Runs each engine once, unless another thread holds its lock. */
void wait_step_all(const struct shared *shared);

/*
 * Why the call must end although the wait is not over: -EBADF, -ENETDOWN or -EINTR. -ERESTART if it
 * must yield. Else 0.
 */
int wait_check(const struct wait *wait);

/* These take the timeouts of the poll calls. The second is -EINVAL if it is not a time. */
int64_t timeout_from_ms(int ms);
int64_t timeout_from_timespec(const struct timespec *time);
