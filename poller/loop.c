/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/loop.h"

#include "poller/port/watch.h"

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

static bool is_summoned(const struct engine *engine, uint64_t now)
{
    return within_us(now, atomic_load(&engine->summoned_at), engine->shared->spin_us);
}

/* Polls for as long as packets keep coming and no caller takes over. */
static enum turn take_turn(struct engine *engine)
{
    uint64_t received_at = 0;

    for (uint64_t now = clock_now(); !stopping(engine); now = clock_now()) {
        if (engine_caller_is_polling(engine, now)) {
            if (engine_has_unsent(engine))
                engine_flush(engine, now);
            return TURN_CALLER;
        }

        int received = engine_try_step(engine, now, (struct step){.bursts = POLLER_BURSTS});

        /* A thread that waits in the kernel takes the lock only to send, and never polls. */
        if (received < 0 && load_relaxed(&engine->shared->sleepers.beacons) == 0)
            return TURN_MISSED;
        if (received > 0)
            received_at = now;
        else if (!within_us(now, received_at, engine->shared->spin_us) && !is_summoned(engine, now))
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
    if (turn != TURN_QUIET)
        return turn == TURN_CALLER ? STAND_BY_US : SEND_DEADLINE_US;
    if (!watch_is_reliable(engine->shared))
        return back_off_us(engine, now);
    /* If we are not watching the ports, a caller is, and may leave at any time. */
    return watching ? (uint64_t)TIMER_PERIOD_MS * US_PER_MS
                    : RTE_MAX(back_off_us(engine, now), (uint64_t)STAND_BY_US);
}

/* Whether somebody has relied, or is about to rely, on engine_need_poller(). */
static bool needed_soon(const struct engine *engine, enum turn turn, uint64_t now)
{
    return engine_has_unsent(engine) ||
           within_us(now, load_relaxed(&engine->deferred_at), STREAM_US) ||
           (turn == TURN_CALLER && sleepers_unattended(&engine->shared->sleepers));
}

/* Until the bell rings, the time is up or, if `watching`, a packet comes. */
static void sleep_for(struct engine *engine, bool watching, uint64_t us)
{
    struct pollfd fds[1 + MAX_PORTS] = {{.fd = bells.pollers[engine->queue], .events = POLLIN}};
    struct timespec timeout = timespec_from_ns(us * NS_PER_US);

    if (!watching || watch_begin(engine, fds + 1))
        ppoll(fds, 1 + (watching ? engine->shared->port_count : 0), &timeout, NULL);
    if (watching)
        watch_end(engine, fds + 1);
    if (fds[0].revents)
        bell_silence(bells.pollers[engine->queue]);
}

static void rest(struct engine *engine, enum turn turn)
{
    uint64_t now = clock_now();
    bool watching = turn == TURN_QUIET && watch_is_possible(engine->shared) &&
                    load_relaxed(&engine->shared->sleepers.watcher_bits) == 0;
    uint64_t us = receive_limit_us(engine, turn, watching, now);

    store_relaxed(&engine->poller_watches, watching);
    atomic_store(&engine->poller_due, now + ticks_from_us(us));
    if (us > SEND_DEADLINE_US && needed_soon(engine, turn, now)) {
        us = SEND_DEADLINE_US;
        atomic_store(&engine->poller_due, now + ticks_from_us(us));
    }
    if (turn == TURN_CALLER || !is_summoned(engine, now))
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
                    load_relaxed(&shared->sleepers.beacons) != 0;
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
    while (!stopping(engine))
        rest(engine, take_turn(engine));
    return NULL;
}
