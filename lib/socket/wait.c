/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/wait.h"

#include "lib/socket/interrupt.h"
#include "poller/port/watch.h"

#include <rte_pause.h>

enum {
    /* A caller that misses the lock for this long sleeps: the holder may need its core. */
    LOCK_PATIENCE_US = 20,
    /* Looks at the ports for each taking of the lock, which costs more than a look does. */
    SPIN_RETRIES = 32,
    RECHECK_NS = 1000000,
};

#define NO_DEADLINE ((uint64_t)INT64_MAX)

/* Why the call must end although the wait is not over, or 0. */
static int reason_to_stop(const struct wait *wait)
{
    const struct socket *socket = wait->call->socket;

    if (unlikely(load_relaxed(&socket->closing)))
        return -EBADF;
    if (unlikely(load_relaxed(&socket->shared->failed)))
        return -ENETDOWN;
    return unlikely(interrupt_is_pending(wait->call->self)) ? -EINTR : 0;
}

/* Runs the engine once, and tells the poller to stand aside. False if somebody else has it. */
static bool poll_once(const struct wait *wait, uint64_t now, unsigned retries)
{
    struct engine *engine = wait->call->socket->engine;

    store_relaxed(&engine->caller_polled_at, now);
    return engine_try_step(engine, now, (struct step){1, retries, wait->handover}) >= 0;
}

/* True if the wait is over. */
static bool spin(const struct wait *wait, wait_condition *is_over, uint64_t start)
{
    const struct socket *socket = wait->call->socket;
    uint64_t spin_us = socket->shared->spin_us;
    uint64_t locked_at = start;

    if (wait->timeout_us != 0)
        spin_us = wait->timeout_us < 0 ? 0 : RTE_MIN(spin_us, (uint64_t)wait->timeout_us);
    for (uint64_t now = start;; now = clock_now()) {
        if (poll_once(wait, now, spin_us > 0 ? SPIN_RETRIES : 0))
            locked_at = now;
        else
            rte_pause();
        if (is_over(wait))
            return true;
        if (!within_us(now, start, spin_us) || !within_us(now, locked_at, LOCK_PATIENCE_US) ||
            reason_to_stop(wait) < 0)
            return false;
    }
}

/* Sleeping callers need the poller when no caller polls or watches the ports for them. */
static void provide_for_sleepers(struct engine *engine)
{
    if (unlikely(sleepers_unattended(&engine->shared->sleepers)) &&
        !load_relaxed(&engine->poller_watches))
        engine_need_poller(engine, clock_now());
}

static bool may_sleep(const struct wait *wait, wait_condition *is_over)
{
    return !is_over(wait) && reason_to_stop(wait) == 0;
}

/* Returns 0 or -EINTR. */
static int sleep_once(const struct wait *wait, wait_condition *is_over, bool may_watch,
                      uint64_t now_ns)
{
    struct engine *engine = wait->call->socket->engine;
    struct shared *shared = engine->shared;
    uint32_t bit = wait->queue->wake_bit;
    uint64_t until_ns =
        wait->needs_rechecks ? RTE_MIN(wait->deadline_ns, now_ns + RECHECK_NS) : wait->deadline_ns;
    int result = 0;

    if (may_watch && !shared->poller_spins && watch_is_possible(shared) &&
        watcher_announce(&shared->sleepers, bit)) {
        if (!watch_is_reliable(shared))
            engine_need_poller(engine, clock_now());
        if (may_sleep(wait, is_over))
            result = watch_sleep(engine, true, bells.watcher, until_ns - now_ns);
        watcher_withdraw(&shared->sleepers);
        return result;
    }

    uint32_t ticket = sleepers_announce(&shared->sleepers, bit);

    provide_for_sleepers(engine);
    if (may_sleep(wait, is_over))
        result = sleepers_wait(&shared->sleepers, ticket, bit, until_ns);
    sleepers_withdraw(&shared->sleepers);
    return result;
}

static int sleep_until(const struct wait *wait, wait_condition *is_over)
{
    struct engine *engine = wait->call->socket->engine;

    for (bool may_watch = true;;) {
        uint64_t now_ns = clock_monotonic_ns();
        int result = reason_to_stop(wait);

        if (result < 0 || now_ns >= wait->deadline_ns)
            return result < 0 ? result : -EAGAIN;
        if (may_watch)
            store_relaxed(&engine->caller_polled_at, 0);
        result = sleep_once(wait, is_over, may_watch, now_ns);
        if (is_over(wait))
            return 0;
        if (result == -EINTR && (wait->timeout_us > 0 || !every_handler_restarts()))
            return result;

        /* Leave the ports to whoever else is at them, rather than be woken by every packet. */
        uint64_t now = clock_now();

        may_watch = !engine_caller_is_polling(engine, now) && poll_once(wait, now, 0);
        if (is_over(wait))
            return 0;
    }
}

static SLOW_PATH int sleep_after_spin(struct wait *wait, wait_condition *is_over, uint64_t start)
{
    /* Reckoned only now, to keep the system's clock off the fast path. */
    uint64_t spun_us = (clock_now() - start) / clock_ticks_per_us;

    if (wait->deadline_ns == 0 && wait->timeout_us == 0)
        wait->deadline_ns = NO_DEADLINE;
    else if (wait->deadline_ns == 0)
        wait->deadline_ns =
            clock_monotonic_ns() + ((uint64_t)wait->timeout_us - spun_us) * NS_PER_US;
    store_relaxed(&wait->call->socket->engine->traffic_at, start);

    atomic_fetch_add(&wait->queue->sleepers, 1);

    int result = sleep_until(wait, is_over);

    atomic_fetch_sub(&wait->queue->sleepers, 1);
    if (result == -EINTR)
        interrupt_acknowledge(wait->call->self);
    return result;
}

/*
 * Ends a call that may not wait. A loop of such calls in a real-time thread could keep the lock's
 * holder off this core for good, so it sleeps a moment if the engine has stood still meanwhile.
 */
static int give_up(const struct wait *wait, uint64_t now)
{
    struct caller *self = wait->call->self;
    uint64_t polled_at = load_relaxed(&wait->call->socket->engine->polled_at);

    if (polled_at != self->last_poll_seen) {
        self->last_poll_seen = polled_at;
        self->last_poll_seen_at = now;
    } else if (!within_us(now, self->last_poll_seen_at, LOCK_PATIENCE_US)) {
        sleep_us(LOCK_PATIENCE_US);
    }
    return -EAGAIN;
}

int wait_until(struct wait *wait, wait_condition *is_over, uint64_t now)
{
    int result = 0;

    if (!spin(wait, is_over, now))
        result = wait->timeout_us < 0 ? give_up(wait, now) : sleep_after_spin(wait, is_over, now);
    provide_for_sleepers(wait->call->socket->engine);
    return result;
}
