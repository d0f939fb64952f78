/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/wait.h"

#include "poller/port/watch.h"

#include <rte_pause.h>
#include <signal.h>
#include <udpdk/udpdk.h>

enum {
    /* A caller that misses the lock for this long sleeps: the holder may need its core. */
    LOCK_PATIENCE_US = 20,
    /* Looks at the ports for each taking of the lock, which costs more than a look does. */
    SPIN_RETRIES = 32,
    RECHECK_NS = 1000000,
};

#define NO_DEADLINE ((uint64_t)INT64_MAX)

static _Atomic uint32_t interrupts;
static _Atomic uint32_t interrupters;
static _Atomic(struct shared *) interrupt_target;

void udpdk_interrupt(int signum)
{
    int error = errno;

    (void)signum;
    atomic_fetch_add(&interrupts, 1);
    atomic_fetch_add(&interrupters, 1);

    struct shared *shared = atomic_load(&interrupt_target);

    if (shared)
        sleepers_wake(&shared->sleepers, WAKE_ALL);
    atomic_fetch_sub(&interrupters, 1);
    errno = error;
}

void interrupts_direct_to(struct shared *shared)
{
    atomic_store(&interrupt_target, shared);
    while (atomic_load(&interrupters) > 0)
        sleep_us(LOCK_PATIENCE_US);
}

void interrupts_disown(void)
{
    atomic_store(&interrupt_target, NULL);
}

/* Linux would restart the call if the handler that ran has SA_RESTART. Which one did is unknown. */
static bool every_handler_restarts(void)
{
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;
        bool is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE ||
                        signal == SIGILL || signal == SIGABRT;

        if (!is_fault && sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
            action.sa_handler != SIG_IGN && !(action.sa_flags & SA_RESTART))
            return false;
    }
    return true;
}

/* Why the call must end although the wait is not over, or 0. */
static int reason_to_stop(const struct wait *wait)
{
    const struct socket *socket = wait->call->socket;

    if (unlikely(load_relaxed(&socket->closing)))
        return -EBADF;
    if (unlikely(load_relaxed(&socket->shared->failed)))
        return -ENETDOWN;
    return unlikely(load_relaxed(&interrupts) != wait->call->self->interrupts_seen) ? -EINTR : 0;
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
        wait->call->self->interrupts_seen = load_relaxed(&interrupts);
    return result;
}

int wait_until(struct wait *wait, wait_condition *is_over, uint64_t now)
{
    int result = 0;

    if (!spin(wait, is_over, now))
        result = wait->timeout_us < 0 ? -EAGAIN : sleep_after_spin(wait, is_over, now);
    provide_for_sleepers(wait->call->socket->engine);
    return result;
}
