/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/wait.h"

#include "lib/fd/busy_poll.h"
#include "lib/fd/instance_ops.h"
#include "lib/fd/interrupt.h"

#include <rte_pause.h>

enum {
    /* Polls of the ports in one step. Taking the lock costs more than a poll does. */
    SPIN_RETRIES = 32,
    /* How often a spin polls the kernel's descriptors, and lets in signals and cancellation. */
    KERNEL_GAP_US = 4,
    CANCEL_GAP_US = 1000,
    /* A wait holds signals from this age on. Back-to-back round trips take less. */
    LONG_WAIT_US = 10,
    /* A sleeper that woke to find the lock held gives the holder this long to poll for it. */
    HOLDER_PATIENCE_NS = 200 * NS_PER_US,
};

/* A timeout of more than a century is none, and would overflow as nanoseconds. */
#define MAX_TIMEOUT_S INT64_C(4000000000)

int64_t timeout_from_ms(int ms)
{
    return ms < 0 ? WAIT_FOREVER : (int64_t)ms * NS_PER_MS;
}

int64_t timeout_from_timespec(const struct timespec *time)
{
    if (time && (time->tv_sec < 0 || time->tv_nsec < 0 || time->tv_nsec >= NS_PER_S))
        return -EINVAL;
    if (!time || time->tv_sec > MAX_TIMEOUT_S)
        return WAIT_FOREVER;
    return time->tv_sec * NS_PER_S + time->tv_nsec;
}

static NOINLINE int check_instance(const struct wait *wait)
{
    const struct call *call = wait->call;

    if (call_must_end(call))
        return -EBADF;
    if (call_must_yield(call))
        return -ERESTART;
    return call_is_down(call) && !wait->is_passive ? -ENETDOWN : 0;
}

int wait_check(const struct wait *wait)
{
    int result = unlikely(call_is_disturbed(wait->call)) ? check_instance(wait) : 0;

    return result == 0 && unlikely(interrupt_is_pending(wait->call->self)) ? -EINTR : result;
}

/* Computed only before a sleep, to keep the system's clock off the fast path. */
static void set_deadline(struct wait *wait)
{
    uint64_t spun_us = wait->started_at ? (clock_now() - wait->started_at) / clock_ticks_per_us : 0;

    /* The tick rate is not exact, and a timeout must never end early. */
    spun_us -= spun_us / 128;
    if (wait->deadline_ns == 0 && wait->timeout_ns == WAIT_FOREVER)
        wait->deadline_ns = NO_DEADLINE;
    else if (wait->deadline_ns == 0)
        wait->deadline_ns = clock_monotonic_ns() + (uint64_t)wait->timeout_ns - spun_us * NS_PER_US;
}

static bool may_poll(const struct wait *wait)
{
    if (wait->is_passive)
        return false;
    instance_take_ports_if_offered(wait->engine);
    return engine_runs_here(wait->engine);
}

static int sleep_until_over(struct wait *wait)
{
    const struct shared *shared = wait->call->shared;
    enum sleep_mode mode = may_poll(wait) ? SLEEP_WATCHING : SLEEP_ON_POLLER;

    for (;;) {
        uint64_t now_ns = clock_monotonic_ns();
        uint64_t until_ns = mode == SLEEP_ON_HOLDER ? now_ns + HOLDER_PATIENCE_NS
                            : wait->needs_rechecks  ? now_ns + RECHECK_NS
                                                    : NO_DEADLINE;
        int result = wait_check(wait);

        if (result == -ERESTART) {
            call_yield(wait->call);
            return 0;
        }
        if (!wait->is_passive)
            until_ns = RTE_MIN(until_ns, calls_next_move_ns());
        if (result < 0 || now_ns >= wait->deadline_ns)
            return result < 0 ? result : -EAGAIN;
        for (unsigned i = 0; mode == SLEEP_WATCHING && i < shared->engine_count; i++)
            store_relaxed(&shared->engines[i]->caller_polled_at, 0);
        result = sleep_once(wait, mode, RTE_MIN(until_ns, wait->deadline_ns));
        if (result != 0 || wait->call->is_lost || wait->is_over(wait))
            return RTE_MIN(result, 0);

        /* Leave the ports to a caller that is polling them, rather than wake for every packet. */
        uint64_t now = clock_now();

        if (!may_poll(wait) || engine_caller_is_polling(wait->engine, now))
            mode = SLEEP_ON_POLLER;
        else if (busy_poll_after_sleep(wait, now))
            mode = SLEEP_WATCHING;
        else
            mode = mode == SLEEP_WATCHING ? SLEEP_ON_HOLDER : SLEEP_ON_POLLER;
        if (wait->is_over(wait))
            return 0;
    }
}

static void record_spin(const struct wait *wait, bool is_won, uint64_t now)
{
    struct caller *self = wait->call->self;

    spin_record(&self->spin, wait->spin_us, is_won, wait->started_at, now);
    if (unlikely(self->waits_long) && caller_is_real_time(self, now))
        spin_rest(&self->spin, wait->spin_us, wait->started_at, now);
}

static NOINLINE int sleep_after_spin(struct wait *wait)
{
    const struct shared *shared = wait->call->shared;
    struct caller *self = wait->call->self;
    uint32_t full_spin_us = shared->spin_us; /* the instance may end during the sleep */
    uint64_t now = clock_now();

    self->waits_long = true;
    /* A spin that was cut short says nothing about the next. */
    if (wait->spin_us > 0 && !within_us(now, wait->started_at, wait->spin_us)) {
        record_spin(wait, false, now);
        wait->spin_us = 0;
    }
    call_hold_signals(wait->call);
    set_deadline(wait);
    for (unsigned i = 0; !wait->is_passive && i < shared->engine_count; i++)
        store_relaxed(&shared->engines[i]->awaited_at, wait->started_at);

    int result = sleep_until_over(wait);

    spin_record_wait(&self->spin, full_spin_us, wait->started_at, clock_now());
    return result;
}

/*
 * Ends a call that may not wait. A loop of such calls in a real-time thread could keep the lock's
 * holder off this core for good, so it sleeps a moment if an engine has stood still meanwhile.
 */
static int would_block(const struct wait *wait, uint64_t now)
{
    const struct shared *shared = wait->call->shared;
    struct caller *self = wait->call->self;
    uint64_t polled_at = UINT64_MAX;

    for (unsigned i = 0; i < shared->engine_count; i++)
        polled_at = RTE_MIN(polled_at, load_relaxed(&shared->engines[i]->polled_at));
    if (polled_at != self->last_poll_seen) {
        self->last_poll_seen = polled_at;
        self->last_poll_seen_at = now;
    } else if (!wait->is_passive && !within_us(now, self->last_poll_seen_at, LOCK_PATIENCE_US)) {
        sleep_us(LOCK_PATIENCE_US);
    }
    return -EAGAIN;
}

/* `now` is when the last poll began. That does for a short wait, and spares a reply the clock. */
static int spin_won(const struct wait *wait, uint64_t now)
{
    struct caller *self = wait->call->self;

    if (!within_us(now, wait->started_at, LONG_WAIT_US / 2))
        now = clock_now();
    if (wait->spin_us > 0) {
        self->waits_long = !within_us(now, wait->started_at, LONG_WAIT_US);
        record_spin(wait, true, now);
    }
    return 0;
}

/* Goes on from a first poll that began at `start` and did not end the wait. */
static int spin(struct wait *wait, uint64_t start)
{
    uint64_t locked_at = start;
    uint64_t kernel_polled_at = start;

    for (uint64_t now = start;;) {
        if (!within_us(now, wait->started_at, wait->spin_us) ||
            !within_us(now, locked_at, LOCK_PATIENCE_US) || wait_check(wait) < 0 ||
            load_relaxed(&wait->call->object->is_orphan))
            return wait->timeout_ns == 0 ? would_block(wait, start) : sleep_after_spin(wait);
        if (wait->kernel_count > 0 && !within_us(now, kernel_polled_at, KERNEL_GAP_US)) {
            kernel_polled_at = now;
            if (kernel_poll_now(wait->kernel, wait->kernel_count) != 0)
                return spin_won(wait, now);
        }
        if (unlikely(!within_us(now, wait->started_at, LONG_WAIT_US)))
            call_hold_signals(wait->call);
        if (unlikely(!within_us(now, start, CANCEL_GAP_US)))
            return RTE_MIN(sleep_admit_signals(wait), 0);
        now = clock_now();
        if (likely(busy_poll(wait, now, SPIN_RETRIES)))
            locked_at = now;
        else
            rte_pause();
        if ((wait->handover && wait->handover->datagram) || wait->is_over(wait))
            return spin_won(wait, now);
    }
}

static FLATTEN NOINLINE int spin_then_sleep(struct wait *wait, uint64_t start)
{
    struct call *call = wait->call;
    int result = spin(wait, start);

    if (unlikely(result == -EINTR))
        interrupt_acknowledge(call->self);
    if (unlikely(call->is_lost))
        return result < 0 ? result : -EBADF;
    if (!wait->is_brief && !wait->is_passive)
        busy_poll_end(call->shared);
    return result;
}

int wait_until(struct wait *wait, uint64_t now)
{
    bool (*is_over)(const struct wait *) = wait->is_over; /* read this early, it is inlined */
    const struct shared *shared = wait->call->shared;
    struct caller *self = wait->call->self;

    if (wait->started_at == 0) {
        wait->started_at = now;
        wait->spin_us = spin_budget_us(&self->spin, shared->spin_us, now);
        if (wait->timeout_ns < (int64_t)wait->spin_us * NS_PER_US)
            wait->spin_us = (uint32_t)(wait->timeout_ns / NS_PER_US);
        if (unlikely(self->has_woken_peer) && shared->spin_us <= DEFAULT_SPIN_US)
            wait->spin_us = self->has_woken_peer = false;
        /* This wait will probably be long too, so no handler should find it running. */
        if (unlikely(self->waits_long) && wait->timeout_ns != 0)
            call_hold_signals(wait->call);
    }
    if (unlikely(wait->is_passive)) {
        wait->spin_us = 0;
        return spin_then_sleep(wait, now);
    }
    busy_poll(wait, now, wait->spin_us > 0 ? SPIN_RETRIES : 0);
    if (!is_over(wait))
        return spin_then_sleep(wait, now);
    if (unlikely(self->waits_long || self->spin.debt))
        spin_won(wait, now);
    if (!wait->is_brief)
        busy_poll_end(shared);
    return 0;
}

int wait_in_kernel(struct wait *wait)
{
    if (wait->timeout_ns == 0)
        return -EAGAIN;
    set_deadline(wait);

    int result = sleep_in_kernel(wait, wait->deadline_ns);

    if (result < 0 || wait->call->is_lost)
        return result < 0 ? result : -EBADF;
    return result > 0 ? 0 : -EAGAIN;
}
