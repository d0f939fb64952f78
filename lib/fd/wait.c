/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/wait.h"

#include "lib/fd/interrupt.h"
#include "lib/kernel/ksock_monitor.h"

#include <rte_pause.h>
#include <sched.h>

enum {
    /* A caller that misses the lock for this long sleeps: the holder may need its core. */
    LOCK_PATIENCE_US = 20,
    /* One that has woken to find the lock held gives the holder this long to poll for it. */
    HOLDER_PATIENCE_NS = 200 * NS_PER_US,
    /* Looks at the ports for each taking of the lock, which costs more than a look does. */
    SPIN_RETRIES = 32,
    /* How often a caller that spins looks at the kernel's descriptors, and for signals. */
    KERNEL_GAP_US = 4,
    CANCEL_GAP_US = 1000,
    /* A wait holds signals from this age on. Back-to-back round trips take less. */
    SIGNAL_GAP_US = 10,
    OWNER_GAP_US = 5,
    RECHECK_NS = NS_PER_MS,
    /* A receiver that always finds data still polls this often, and this much. */
    BUSY_POLL_US = 25,
    BUSY_POLL_BURSTS = 8,
    FLOOD_PAUSE_US = 300, /* at most */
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

/* Why the call must end although the wait is not over, or 0. */
static int reason_to_stop(const struct wait *wait)
{
    const struct call *call = wait->call;

    if (unlikely(call_must_end(call)))
        return -EBADF;
    if (unlikely(load_relaxed(&call->shared->failed)) && !wait->is_passive)
        return -ENETDOWN;
    return unlikely(interrupt_is_pending(call->self)) ? -EINTR : 0;
}

bool wait_goes_on(const struct wait *wait)
{
    return !wait->is_over(wait) && reason_to_stop(wait) == 0;
}

/* Sleeping callers need the poller when no caller polls or watches the ports for them. */
void wait_provide_for_sleepers(const struct wait *wait)
{
    const struct shared *shared = wait->engine->shared;

    if (unlikely(wait->relies_on_holder))
        return;
    for (unsigned i = 0;
         unlikely(sleepers_unattended(&shared->sleepers)) && i < shared->engine_count; i++)
        if (!load_relaxed(&shared->engines[i]->poller_watches))
            engine_need_poller(shared->engines[i], clock_now());
}

void wait_step_all(const struct shared *shared)
{
    for (unsigned i = 0; i < shared->engine_count; i++)
        engine_try_step(shared->engines[i], clock_now(), STEP_ONCE);
}

static void tell_poller_to_stand_aside(const struct wait *wait, struct engine *engine, uint64_t now)
{
    if (likely(!wait->is_brief))
        store_relaxed(&engine->caller_polled_at, now);
}

/* Whether another thread has just polled the engine as its own, and will again. */
static bool is_attended(const struct engine *engine, uint64_t now)
{
    return within_us(now, load_relaxed(&engine->owner_polled_at), OWNER_GAP_US);
}

static uint64_t oldest_poll(const struct shared *shared)
{
    uint64_t oldest = UINT64_MAX;

    for (unsigned i = 0; i < shared->engine_count; i++)
        oldest = RTE_MIN(oldest, load_relaxed(&shared->engines[i]->polled_at));
    return oldest;
}

static NOINLINE bool poll_each_once(const struct wait *wait, uint64_t now)
{
    const struct shared *shared = wait->engine->shared;
    bool has_polled = false;
    bool is_one_stuck = false; /* its holder may need this core */

    store_relaxed(&wait->engine->owner_polled_at, now);
    for (unsigned i = 0; i < shared->engine_count; i++) {
        struct engine *engine = shared->engines[(wait->engine->queue + i) % shared->engine_count];

        if (wait->handover && wait->handover->datagram)
            break;
        if (i > 0 && is_attended(engine, now))
            continue;
        tell_poller_to_stand_aside(wait, engine, now);
        if (engine_try_step(engine, now, (struct step){1, 0, wait->handover}) >= 0)
            has_polled = true;
        else
            is_one_stuck |= !within_us(now, load_relaxed(&engine->polled_at), LOCK_PATIENCE_US);
    }
    return has_polled && !is_one_stuck;
}

/* All that a client can do. The poller may be waiting for this very core. */
static NOINLINE void have_polled(const struct wait *wait, uint64_t now)
{
    const struct shared *shared = wait->call->shared;

    for (unsigned i = 0; now == wait->started_at && i < shared->engine_count; i++)
        engine_wake_poller(shared->engines[i], now);
    sched_yield();
}

/* Runs the engines once. False if others have them. */
static bool poll_once(const struct wait *wait, uint64_t now, unsigned retries)
{
    if (!engine_runs_here()) {
        have_polled(wait, now);
        return true;
    }
    ksock_monitor_look_if_due(wait->engine, now);
    if (unlikely(wait->call->shared->engine_count > 1))
        return poll_each_once(wait, now);
    tell_poller_to_stand_aside(wait, wait->engine, now);
    return engine_try_step(wait->engine, now, (struct step){1, retries, wait->handover}) >= 0;
}

static NOINLINE void poll_while_busy(const struct wait *wait, struct engine *engine, uint64_t now)
{
    if (!engine_runs_here()) {
        engine_wake_poller(engine, now);
        return;
    }
    tell_poller_to_stand_aside(wait, engine, now);

    int received = engine_try_step(engine, now, (struct step){.bursts = BUSY_POLL_BURSTS});

    if (received < BURST)
        return;

    /* Count from its end, or under a flood one step would follow the other. */
    uint64_t end = clock_now();

    /* A flood that it cannot keep up with must not leave it all but no time to read. */
    if (received >= BUSY_POLL_BURSTS * BURST)
        end += RTE_MIN(2 * (end - now), ticks_from_us(FLOOD_PAUSE_US));
    store_relaxed(&engine->polled_at, end);
    tell_poller_to_stand_aside(wait, engine, end);
}

/* Overload must show in our queues, where it is counted, and not as the device's blind drops. */
void wait_keep_port_polled(const struct wait *wait, uint64_t now)
{
    const struct shared *shared = wait->call->shared;

    for (unsigned i = 0; i < shared->engine_count; i++)
        if (unlikely(!within_us(now, load_relaxed(&shared->engines[i]->polled_at), BUSY_POLL_US)))
            poll_while_busy(wait, shared->engines[i], now);
}

enum spin_end { SPIN_SUCCEEDED, SPIN_PAUSED, SPIN_FAILED };

static enum spin_end spin(const struct wait *wait, bool (*is_over)(const struct wait *),
                          uint64_t start)
{
    const struct call *call = wait->call;
    uint64_t spin_us = wait->spin_us;
    uint64_t locked_at = start;
    uint64_t kernel_seen_at = start;

    for (uint64_t now = start;; now = clock_now()) {
        if (poll_once(wait, now, spin_us > 0 ? SPIN_RETRIES : 0))
            locked_at = now;
        else
            rte_pause();
        if (is_over(wait))
            return SPIN_SUCCEEDED;
        if (!within_us(now, wait->started_at, spin_us) ||
            !within_us(now, locked_at, LOCK_PATIENCE_US) || reason_to_stop(wait) < 0 ||
            load_relaxed(&call->object->is_orphan))
            return SPIN_FAILED;
        if (wait->kernel_count > 0 && !within_us(now, kernel_seen_at, KERNEL_GAP_US)) {
            kernel_seen_at = now;
            if (kernel_poll_now(wait->kernel, wait->kernel_count) != 0)
                return SPIN_SUCCEEDED;
        }
        if (unlikely(!within_us(now, wait->started_at, SIGNAL_GAP_US)))
            call_hold_signals(wait->call);
        if (!within_us(now, start, CANCEL_GAP_US))
            return SPIN_PAUSED;
    }
}

/* Reckoned only now, to keep the system's clock off the fast path. */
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

static _Atomic int flooding_cpus[MAX_ENGINES];

void wait_note_flooder(const struct engine *engine)
{
    int cpu = sched_getcpu();

    if (load_relaxed(&flooding_cpus[engine->queue]) != cpu)
        store_relaxed(&flooding_cpus[engine->queue], cpu);
}

/* A holder on another core is done sooner than a second sleep would be. One on this is not. */
static bool poll_on_waking(const struct wait *wait, uint64_t start)
{
    struct engine *engine = wait->engine;

    for (uint64_t now = start; !poll_once(wait, now, 0); now = clock_now()) {
        if (now == start)
            store_relaxed(&engine->contended_at, now);
        if (wait->is_over(wait) || !within_us(now, start, LOCK_PATIENCE_US) ||
            load_relaxed(&flooding_cpus[engine->queue]) == sched_getcpu())
            return false;
        rte_pause();
    }
    return true;
}

static uint64_t wake_up_time_ns(const struct wait *wait, uint64_t now_ns)
{
    if (wait->relies_on_holder)
        return RTE_MIN(wait->deadline_ns, now_ns + HOLDER_PATIENCE_NS);
    return wait->needs_rechecks ? RTE_MIN(wait->deadline_ns, now_ns + RECHECK_NS)
                                : wait->deadline_ns;
}

static int sleep_until(struct wait *wait)
{
    struct engine *engine = wait->engine;
    bool may_poll = !wait->is_passive && engine_runs_here();

    for (bool may_watch = may_poll;;) {
        uint64_t now_ns = clock_monotonic_ns();
        int result = reason_to_stop(wait);

        if (result < 0 || now_ns >= wait->deadline_ns)
            return result < 0 ? result : -EAGAIN;
        for (unsigned i = 0; may_watch && i < engine->shared->engine_count; i++)
            store_relaxed(&engine->shared->engines[i]->caller_polled_at, 0);
        result = sleep_once(wait, may_watch, wake_up_time_ns(wait, now_ns));
        if (wait->call->is_lost)
            return result < 0 ? result : -EBADF;
        if (result != 0 || wait->is_over(wait))
            return RTE_MIN(result, 0);

        /* Leave the ports to whoever else is at them, rather than be woken by every packet. */
        uint64_t now = clock_now();
        bool polls = may_poll && !engine_caller_is_polling(engine, now);
        bool was_watching = may_watch;

        may_watch = polls && poll_on_waking(wait, now);
        wait->relies_on_holder = was_watching && polls && !may_watch;
        if (wait->is_over(wait))
            return 0;
    }
}

static NOINLINE int sleep_after_spin(struct wait *wait)
{
    struct spin_policy *policy = &wait->call->self->spin;
    uint32_t spin_us = wait->call->shared->spin_us;
    uint64_t now = clock_now();

    /* One that was cut short says nothing. */
    if (wait->spin_us > 0 && !within_us(now, wait->started_at, wait->spin_us)) {
        spin_record(policy, wait->spin_us, false, wait->started_at, now);
        wait->spin_us = 0;
    }
    wait->call->self->waits_long = true;
    call_hold_signals(wait->call);
    set_deadline(wait);
    for (unsigned i = 0; !wait->is_passive && i < wait->call->shared->engine_count; i++)
        store_relaxed(&wait->call->shared->engines[i]->traffic_at, wait->started_at);

    int result = sleep_until(wait);

    wait->relies_on_holder = false;
    spin_record_wait(policy, spin_us, wait->started_at, clock_now());
    return result;
}

/*
 * Ends a call that may not wait. A loop of such calls in a real-time thread could keep the lock's
 * holder off this core for good, so it sleeps a moment if an engine has stood still meanwhile.
 */
static int give_up(const struct wait *wait, uint64_t now)
{
    struct caller *self = wait->call->self;
    uint64_t polled_at = oldest_poll(wait->engine->shared);

    if (polled_at != self->last_poll_seen) {
        self->last_poll_seen = polled_at;
        self->last_poll_seen_at = now;
    } else if (!wait->is_passive && !within_us(now, self->last_poll_seen_at, LOCK_PATIENCE_US)) {
        sleep_us(LOCK_PATIENCE_US);
    }
    return -EAGAIN;
}

static void begin_wait(struct wait *wait, uint64_t now)
{
    struct caller *self = wait->call->self;
    int64_t budget_us = spin_budget_us(&self->spin, wait->call->shared->spin_us, now);

    wait->started_at = now;
    wait->spin_us = wait->is_passive ? 0 : RTE_MIN(budget_us, wait->timeout_ns / NS_PER_US);
    /* It will probably come to that, and then no handler finds it at work. */
    if (unlikely(self->waits_long) && wait->timeout_ns != 0)
        call_hold_signals(wait->call);
}

static void note_spin_won(const struct wait *wait)
{
    struct caller *self = wait->call->self;
    uint64_t now = load_relaxed(&wait->engine->polled_at);

    /* The last step's start is near enough for a short wait, and spares its reply the clock. */
    if (!within_us(now, wait->started_at, SIGNAL_GAP_US / 2))
        now = clock_now();
    self->waits_long = !within_us(now, wait->started_at, SIGNAL_GAP_US);
    spin_record(&self->spin, wait->spin_us, true, wait->started_at, now);
}

int wait_until(struct wait *wait, uint64_t now)
{
    bool (*is_over)(const struct wait *) = wait->is_over; /* read here, it is inlined */
    int result = 0;

    if (wait->started_at == 0)
        begin_wait(wait, now);

    enum spin_end end = wait->is_passive ? SPIN_FAILED : spin(wait, is_over, now);

    if (unlikely(end == SPIN_PAUSED))
        result = RTE_MIN(sleep_no_time(wait), 0);
    else if (end == SPIN_FAILED)
        result = wait->timeout_ns == 0 ? give_up(wait, now) : sleep_after_spin(wait);
    else if (wait->spin_us > 0)
        note_spin_won(wait);
    if (unlikely(result == -EINTR))
        interrupt_acknowledge(wait->call->self);
    if (unlikely(wait->call->is_lost))
        return result < 0 ? result : -EBADF;
    if (!wait->is_brief && !wait->is_passive)
        wait_provide_for_sleepers(wait);
    return result;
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
