/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/loop.h"

#include "poller/base/spin.h"
#include "poller/engine/rx_wakeup.h"

#include <pthread.h>
#include <rte_pause.h>
#include <sched.h>
#include <sys/prctl.h>

enum {
    POLLER_BURSTS = 4,
    /* Between looks at a port that cannot wake us: a quarter of the time it has been quiet. */
    BACK_OFF_MIN_US = 50,
    BACK_OFF_MAX_US = 2000, /* a look each millisecond can take 2% of a virtual core */
    /* Between checks that the caller which has the ports is still there. */
    STAND_BY_US = 1000,
    /*
     * The same while the only sleeper watches the ports. A check costs as much as the packet that
     * wakes it. The ports' rings hold what a kernel socket can bring in this time.
     */
    WATCHED_STAND_BY_US = 4000,
    /* The same for a poller that never sleeps. Each check costs the caller a cache miss. */
    SPINNING_STAND_BY_US = 10,
    /* After a deferred send more will follow, and to keep looking is cheaper than to be rung. */
    STREAM_US = 1000,
};

/* What the poller found at its last look. */
enum turn {
    TURN_QUIET,  /* it polled, and nothing more is coming */
    TURN_MISSED, /* somebody held the lock */
    TURN_CALLER, /* a caller is polling */
};

static bool stopping(const struct engine *engine)
{
    return load_relaxed(&engine->shared->stopping);
}

/* The loop's wait for its next work: a packet, or a client's summons. */
struct idle {
    struct spin_policy policy;
    uint64_t since;
    uint64_t wake_requested_at; /* the last that it has seen */
    uint32_t spin_us;           /* zero once it has given up */
};

static bool is_wake_requested(const struct engine *engine, const struct idle *idle, uint64_t now)
{
    uint64_t wake_requested_at = atomic_load(&engine->wake_requested_at);

    /* Clients do not repeat a summons for half of this time. */
    return wake_requested_at != idle->wake_requested_at ||
           within_us(now, wake_requested_at, engine->shared->spin_us / 4);
}

/* After a look at the engine: whether to look again at once. */
static bool spins_on(const struct engine *engine, struct idle *idle, bool has_received,
                     uint64_t now)
{
    uint64_t wake_requested_at = atomic_load(&engine->wake_requested_at);
    bool has_work = has_received || wake_requested_at != idle->wake_requested_at;

    if (!has_work && within_us(now, idle->since, idle->spin_us))
        return true;
    if (idle->spin_us > 0)
        spin_record(&idle->policy, idle->spin_us, has_work, idle->since, now);
    idle->spin_us = 0;
    if (!has_work)
        return is_wake_requested(engine, idle, now);
    spin_record_wait(&idle->policy, engine->shared->spin_us, idle->since, now);
    idle->since = now;
    idle->wake_requested_at = wake_requested_at;
    idle->spin_us = spin_budget_us(&idle->policy, engine->shared->spin_us, now);
    return true;
}

/* Polls for as long as packets keep coming and no caller takes over. */
static enum turn take_turn(struct engine *engine, struct idle *idle)
{
    idle->spin_us = 0;
    for (uint64_t now = clock_now(); !stopping(engine); now = clock_now()) {
        if (engine_caller_is_polling(engine, now)) {
            if (engine_has_unsent(engine))
                engine_flush(engine, now);
            return TURN_CALLER;
        }

        int received = engine_try_step(engine, now, (struct step){.bursts = POLLER_BURSTS});

        /* A thread that waits in the kernel takes the lock only to send, and never polls. */
        if (received < 0 && load_relaxed(&engine->shared->sleepers.readyfds) == 0)
            return TURN_MISSED;
        if (!spins_on(engine, idle, received > 0, now))
            return received < 0 ? TURN_MISSED : TURN_QUIET;
        /* The thread that these packets are for may be waiting for this very core. */
        sched_yield();
    }
    return TURN_QUIET;
}

static uint64_t back_off_us(const struct engine *engine, uint64_t now)
{
    uint64_t traffic_at = load_relaxed(&engine->traffic_at);
    uint64_t quiet_us = now > traffic_at ? (now - traffic_at) / clock_ticks_per_us : 0;

    return RTE_MIN(RTE_MAX(quiet_us / 4, (uint64_t)BACK_OFF_MIN_US), (uint64_t)BACK_OFF_MAX_US);
}

/* The longest sleep that receiving allows. */
static uint64_t receive_limit_us(const struct engine *engine, enum turn turn, bool watching,
                                 uint64_t now)
{
    const struct sleepers *sleepers = &engine->shared->sleepers;

    if (turn == TURN_CALLER)
        return STAND_BY_US;
    if (turn == TURN_MISSED && load_relaxed(&sleepers->watcher_bits) == 0)
        return SEND_DEADLINE_US;
    if (!rx_wakeup_is_reliable(engine->shared))
        return back_off_us(engine, now);
    if (watching)
        return (uint64_t)TIMER_PERIOD_MS * US_PER_MS;
    /* A caller is, and may leave at any time: with no word to the others, if by longjmp(). */
    return (load_relaxed(&sleepers->count) | load_relaxed(&sleepers->readyfds)) == 0
               ? WATCHED_STAND_BY_US
               : RTE_MAX(back_off_us(engine, now), (uint64_t)STAND_BY_US);
}

/* Whether somebody has relied, or is about to rely, on engine_need_poller(). */
static bool needed_soon(const struct engine *engine, enum turn turn, uint64_t now)
{
    return engine_has_unsent(engine) ||
           within_us(now, load_relaxed(&engine->deferred_at), STREAM_US) ||
           (turn == TURN_CALLER && sleepers_unattended(&engine->shared->sleepers));
}

/* Until the doorbell rings, the time is up or, if `watching`, a packet comes. */
static void sleep_for(struct engine *engine, bool watching, uint64_t us)
{
    struct pollfd fds[1 + MAX_PORTS] = {{.fd = doorbells.pollers[engine->queue], .events = POLLIN}};
    struct timespec timeout = timespec_from_ns(us * NS_PER_US);

    if (!watching || rx_wakeup_arm(engine, fds + 1))
        ppoll(fds, 1 + (watching ? engine->shared->port_count : 0), &timeout, NULL);
    if (watching)
        rx_wakeup_disarm(engine, fds + 1);
    if (fds[0].revents)
        doorbell_silence(doorbells.pollers[engine->queue]);
}

static void rest(struct engine *engine, const struct idle *idle, enum turn turn)
{
    uint64_t now = clock_now();
    bool watching = turn == TURN_QUIET && rx_wakeup_is_possible(engine->shared) &&
                    load_relaxed(&engine->shared->sleepers.watcher_bits) == 0;
    uint64_t us = receive_limit_us(engine, turn, watching, now);

    store_relaxed(&engine->poller_watches, watching);
    atomic_store(&engine->poller_due, now + ticks_from_us(us));
    if (us > SEND_DEADLINE_US && needed_soon(engine, turn, now)) {
        us = SEND_DEADLINE_US;
        atomic_store(&engine->poller_due, now + ticks_from_us(us));
    }
    if (turn == TURN_CALLER || !is_wake_requested(engine, idle, now))
        sleep_for(engine, watching, us);
    atomic_store(&engine->poller_due, 0);
    store_relaxed(&engine->poller_watches, false);
}

/* With a core of its own. It stands aside only while callers have all of its engines. */
static void spin(const struct shared *shared, unsigned first)
{
    while (!load_relaxed(&shared->stopping)) {
        uint64_t now = clock_now();
        bool is_needed = false;

        for (unsigned i = first; i < shared->engine_count; i += shared->loop_count) {
            struct engine *engine = shared->engines[i];

            if (!engine_caller_is_polling(engine, now))
                is_needed |=
                    engine_try_step(engine, now, (struct step){.bursts = POLLER_BURSTS}) >= 0 ||
                    load_relaxed(&shared->sleepers.readyfds) != 0;
            else if (engine_has_unsent(engine))
                engine_flush(engine, now);
        }
        while (!is_needed && within_us(clock_now(), now, SPINNING_STAND_BY_US))
            rte_pause();
    }
}

void *poller_run(void *first_engine)
{
    struct engine *engine = first_engine;
    const struct shared *shared = engine->shared;

    pthread_setname_np(pthread_self(), "udpdk-poller");
    prctl(PR_SET_TIMERSLACK, NS_PER_US); /* the default adds 50 us to every sleep */
    if (shared->loop_cores[engine->queue] >= 0) {
        cpu_set_t core;

        CPU_ZERO(&core);
        CPU_SET(shared->loop_cores[engine->queue], &core);
        sched_setaffinity(0, sizeof(core), &core);
    }
    if (shared->poller_spins)
        spin(shared, engine->queue);
    for (struct idle idle = {0}; !stopping(engine);)
        rest(engine, &idle, take_turn(engine, &idle));
    return NULL;
}
