/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/busy_poll.h"

#include "lib/fd/instance_ops.h"
#include "lib/fd/ksock_poll.h"

#include <rte_pause.h>
#include <sched.h>

enum {
    /* For this long after a caller has polled its own engine, others leave that engine to it. */
    OWNER_GAP_US = 5,
    /* A receiver that always finds data still polls this often, and this much. */
    REFILL_GAP_US = 25,
    REFILL_BURSTS = 8,
    FLOOD_PAUSE_MAX_US = 300,
};

static _Atomic int flooding_cpus[MAX_ENGINES];

/* While `caller_polled_at` is recent, the poller leaves the engine to callers. */
static int step_as_caller(const struct wait *wait, struct engine *engine, uint64_t now,
                          struct step step)
{
    if (likely(!wait->is_brief))
        store_relaxed(&engine->caller_polled_at, now);
    return engine_try_step(engine, now, step);
}

static NOINLINE bool poll_all_engines(const struct wait *wait, uint64_t now)
{
    const struct shared *shared = wait->engine->shared;
    bool has_polled = false;
    bool is_one_stuck = false; /* its holder may need this core */

    store_relaxed(&wait->engine->owner_polled_at, now);
    for (unsigned i = 0; i < shared->engine_count; i++) {
        struct engine *engine = shared->engines[(wait->engine->queue + i) % shared->engine_count];

        if (wait->handover && wait->handover->datagram)
            break;
        if (i > 0 && within_us(now, load_relaxed(&engine->owner_polled_at), OWNER_GAP_US))
            continue;
        if (step_as_caller(wait, engine, now, (struct step){1, 0, wait->handover}) >= 0)
            has_polled = true;
        else
            is_one_stuck |= !within_us(now, load_relaxed(&engine->polled_at), LOCK_PATIENCE_US);
    }
    return has_polled && !is_one_stuck;
}

/* For a process that cannot run the engines. The poller may be waiting for this very core. */
static NOINLINE bool yield_to_poller(const struct wait *wait, uint64_t now)
{
    const struct shared *shared = wait->call->shared;

    /* Each step below may cost the core for milliseconds, in which a handler would go unnoticed. */
    if (wait->timeout_ns != 0)
        call_hold_signals(wait->call);
    instance_take_ports_if_offered(wait->engine);
    for (unsigned i = 0; now == wait->started_at && i < shared->engine_count; i++)
        engine_wake_poller(shared->engines[i], now);
    sched_yield();
    return true;
}

bool busy_poll(const struct wait *wait, uint64_t now, unsigned retries)
{
    bool has_peers = load_relaxed(&ksock_poller.has_peers);

    /* A wait that does not spin is about to sleep on the set, or has just done so. */
    if (likely(!has_peers) || wait->spin_us > 0 || wait->timeout_ns == 0)
        ksock_poll_if_due(now);
    if (unlikely(has_peers))
        retries = 0; /* the step does not look at their rings */
    if (!engine_runs_here(wait->engine))
        return yield_to_poller(wait, now);
    if (unlikely(wait->call->shared->engine_count > 1))
        return poll_all_engines(wait, now);
    return step_as_caller(wait, wait->engine, now, (struct step){1, retries, wait->handover}) >= 0;
}

void wait_note_flooder(const struct engine *engine)
{
    int cpu = sched_getcpu();

    if (load_relaxed(&flooding_cpus[engine->queue]) != cpu)
        store_relaxed(&flooding_cpus[engine->queue], cpu);
}

/* A holder on another core is done sooner than a second sleep would be. One on this core is not. */
bool busy_poll_after_sleep(const struct wait *wait, uint64_t now)
{
    struct engine *engine = wait->engine;

    for (uint64_t start = now; !busy_poll(wait, now, 0); now = clock_now()) {
        if (now == start)
            store_relaxed(&engine->contended_at, now);
        if (wait->is_over(wait) || !within_us(now, start, LOCK_PATIENCE_US) ||
            load_relaxed(&flooding_cpus[engine->queue]) == sched_getcpu())
            return false;
        rte_pause();
    }
    return true;
}

static NOINLINE void hand_over_to_poller(const struct shared *shared)
{
    for (unsigned i = 0; i < shared->engine_count; i++)
        if (!load_relaxed(&shared->engines[i]->poller_watches))
            engine_need_poller(shared->engines[i], clock_now());
}

void busy_poll_end(const struct shared *shared)
{
    if (unlikely(sleepers_unattended(&shared->sleepers)))
        hand_over_to_poller(shared);
}

static NOINLINE void refill(const struct wait *wait, struct engine *engine, uint64_t now)
{
    if (!engine_runs_here(engine)) {
        instance_take_ports_if_offered(engine);
        engine_wake_poller(engine, now);
        return;
    }

    int received = step_as_caller(wait, engine, now, (struct step){.bursts = REFILL_BURSTS});

    if (received < BURST)
        return;

    /* Count from the step's end, or under a flood one step would follow the other. */
    uint64_t end = clock_now();

    /* A flood that the caller cannot keep up with must still leave it time to read. */
    if (received >= REFILL_BURSTS * BURST)
        end += RTE_MIN(2 * (end - now), ticks_from_us(FLOOD_PAUSE_MAX_US));
    store_relaxed(&engine->polled_at, end);
    if (!wait->is_brief)
        store_relaxed(&engine->caller_polled_at, end);
}

/* Overload must show in our queues, where it is counted, and not as the device's blind drops. */
void wait_keep_port_polled(const struct wait *wait, uint64_t now)
{
    const struct shared *shared = wait->call->shared;

    for (unsigned i = 0; i < shared->engine_count; i++)
        if (unlikely(!within_us(now, load_relaxed(&shared->engines[i]->polled_at), REFILL_GAP_US)))
            refill(wait, shared->engines[i], now);
}

void wait_poll_once(const struct wait *wait)
{
    if (!engine_runs_here(wait->engine))
        return;
    busy_poll(wait, clock_now(), 0);
    if (!wait->is_brief)
        busy_poll_end(wait->call->shared);
}

void wait_step_all(const struct shared *shared)
{
    for (unsigned i = 0; i < shared->engine_count; i++)
        engine_try_step(shared->engines[i], clock_now(), STEP_ONCE);
}
