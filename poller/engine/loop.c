/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/instance.h"

#include "poller/base/spin.h"
#include "poller/engine/datapath.h"

#include <pthread.h>
#include <rte_pause.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A wake-up takes tens of microseconds on a virtual core, so these set the idle cost. */
enum {
    /* Between polls of a port that cannot wake us: a quarter of the time it has been quiet. */
    BACK_OFF_MIN_US = 50,
    BACK_OFF_MAX_US = 2000,
    /* After a long silence it grows further, if the ports lose nothing by that. */
    DEEP_BACK_OFF_DIVISOR = 200,
    DEEP_BACK_OFF_MAX_US = 15000,
    /* Between checks that the caller which was polling still does. */
    STANDBY_US = 1000,
    /* The same while it sleeps on the ports. Their rings hold what can come in this time. */
    WATCHER_STANDBY_US = 4000,
    /* After this long a silence the poller sleeps on the ports too. One packet then wakes both. */
    IDLE_MS = 250,
    /* Between the checks of a poller that never sleeps. Each costs the caller a cache miss. */
    SPINNING_STANDBY_US = 10,
    /* After a deferred send more will follow, and to keep checking is cheaper than to be woken. */
    TX_STREAM_US = 1000,
    /* After this many checks in a row have found a sender at work, the next come less often. */
    FLOOD_CHECKS = 64,
    FLOOD_DEADLINE_US = 1000,
};

enum { POLLER_BURSTS = 4 };

#define POLLER_STEP ((struct step){.bursts = POLLER_BURSTS})

/* Why the poller has stopped polling. */
enum poll_result {
    POLL_QUIET,  /* nothing more is coming */
    POLL_BUSY,   /* another thread held the lock */
    POLL_CALLER, /* a caller is polling */
};

struct loop {
    struct engine *engine;
    struct spin_policy policy;
    uint64_t worked_at;         /* a packet came, or a client asked for polling */
    uint64_t wake_requested_at; /* the last such request that it has seen */
    unsigned busy_checks;       /* in a row, that have found a sender at work */
    uint32_t spin_us;           /* from `worked_at`; zero once that has run out */
};

static void beat(struct shared *shared, unsigned loop)
{
    if (!load_relaxed(&shared->heartbeats[loop].has_beaten))
        store_relaxed(&shared->heartbeats[loop].has_beaten, true);
}

static bool is_requested(const struct loop *loop, uint64_t now)
{
    uint64_t requested_at = atomic_load(&loop->engine->wake_requested_at);

    /* Clients do not repeat a request for half of this time. */
    return requested_at != loop->wake_requested_at ||
           within_us(now, requested_at, loop->engine->shared->spin_us / 4);
}

/* After a step: whether to run the next at once. */
static bool keep_spinning(struct loop *loop, bool has_received, uint64_t now)
{
    uint32_t full_spin_us = loop->engine->shared->spin_us;
    uint64_t requested_at = atomic_load(&loop->engine->wake_requested_at);
    bool has_work = has_received || requested_at != loop->wake_requested_at;

    if (!has_work && within_us(now, loop->worked_at, loop->spin_us))
        return true;
    if (loop->spin_us > 0)
        spin_record(&loop->policy, loop->spin_us, has_work, loop->worked_at, now);
    loop->spin_us = 0;
    if (!has_work)
        return is_requested(loop, now);
    spin_record_wait(&loop->policy, full_spin_us, loop->worked_at, now);
    loop->worked_at = now;
    loop->wake_requested_at = requested_at;
    loop->spin_us = spin_budget_us(&loop->policy, full_spin_us, now);
    return true;
}

/* If a caller is polling, the poller only sends what has been left behind. */
static bool leave_to_caller(struct engine *engine, uint64_t now)
{
    if (!engine_caller_is_polling(engine, now))
        return false;
    if (engine_has_unsent(engine))
        engine_flush(engine, now);
    return true;
}

/*
 * A lone client polls for itself as soon as it runs, perhaps on this core. sched_yield() would not
 * let it, since a daemon is in another scheduling group.
 */
static bool stepper_takes_over(const struct loop *loop, uint64_t now)
{
    return load_relaxed(&loop->engine->stepper) != HOLDER_NONE &&
           load_relaxed(&loop->engine->shared->sleepers.readyfds) == 0 && !is_requested(loop, now);
}

/* Polls for as long as packets keep coming and no caller takes over. */
static enum poll_result poll_engine(struct loop *loop)
{
    struct engine *engine = loop->engine;

    loop->spin_us = 0;
    for (uint64_t now = clock_now(); !load_relaxed(&engine->shared->stopping); now = clock_now()) {
        beat(engine->shared, engine->queue);
        if (leave_to_caller(engine, now))
            return POLL_CALLER;

        int received = engine_try_step(engine, now, POLLER_STEP);

        /* A thread that waits in the kernel takes the lock only to send, and never polls. */
        if (received < 0 && load_relaxed(&engine->shared->sleepers.readyfds) == 0)
            return POLL_BUSY;
        if (received > 0 && received < POLLER_BURSTS * BURST && stepper_takes_over(loop, now))
            return POLL_CALLER;
        if (!keep_spinning(loop, received > 0, now))
            return received < 0 ? POLL_BUSY : POLL_QUIET;
        /* The thread that these packets are for may be waiting for this very core. */
        sched_yield();
    }
    return POLL_QUIET;
}

static uint64_t back_off_us(const struct engine *engine, uint64_t now)
{
    uint64_t since = RTE_MAX(load_relaxed(&engine->traffic_at), load_relaxed(&engine->awaited_at));
    uint64_t quiet_us = now > since ? (now - since) / clock_ticks_per_us : 0;
    uint64_t us = RTE_MAX(quiet_us / 4, (uint64_t)BACK_OFF_MIN_US);
    uint64_t deep_us = RTE_MIN(quiet_us / DEEP_BACK_OFF_DIVISOR, (uint64_t)DEEP_BACK_OFF_MAX_US);

    for (unsigned i = 0; i < engine->shared->port_count; i++)
        if (!engine->shared->ports[i].has_backpressure)
            deep_us = 0;
    return RTE_MAX(RTE_MIN(us, (uint64_t)BACK_OFF_MAX_US), deep_us);
}

/*
 * How soon it looks again at an engine that senders are using. A flood flushes its own batches,
 * all but the last. On a virtual machine, waking every SEND_DEADLINE_US takes a fifth of the core
 * that the poller may share with the sender.
 */
static uint64_t send_deadline_us(struct loop *loop, enum poll_result result, uint64_t now)
{
    const struct engine *engine = loop->engine;
    bool is_sending =
        result == POLL_BUSY || within_us(now, load_relaxed(&engine->deferred_at), SEND_DEADLINE_US);

    if (!is_sending || sleepers_exist(&engine->shared->sleepers))
        loop->busy_checks = 0;
    else if (loop->busy_checks < FLOOD_CHECKS)
        loop->busy_checks++;
    return loop->busy_checks < FLOOD_CHECKS ? SEND_DEADLINE_US : FLOOD_DEADLINE_US;
}

/* The longest sleep that receiving allows. */
static uint64_t rx_limit_us(const struct engine *engine, enum poll_result result, bool on_ports,
                            uint64_t deadline_us, uint64_t now)
{
    const struct sleepers *sleepers = &engine->shared->sleepers;

    if (result == POLL_CALLER)
        return STANDBY_US;
    if (result == POLL_BUSY && load_relaxed(&sleepers->watcher) == 0)
        return deadline_us;
    if (!rx_wakeup_is_reliable(engine->shared))
        return back_off_us(engine, now);
    if (on_ports)
        return (uint64_t)TIMER_PERIOD_MS * US_PER_MS;
    /* A caller sleeps on the ports. If it leaves by longjmp(), it tells no other sleeper. */
    return sleepers_exist(sleepers) ? RTE_MAX(back_off_us(engine, now), (uint64_t)STANDBY_US)
                                    : WATCHER_STANDBY_US;
}

/* Whether some thread has relied, or is about to rely, on engine_need_poller(). */
static bool is_needed_soon(const struct engine *engine, enum poll_result result, uint64_t now)
{
    return engine_has_unsent(engine) ||
           within_us(now, load_relaxed(&engine->deferred_at), TX_STREAM_US) ||
           (result == POLL_CALLER && sleepers_unattended(&engine->shared->sleepers));
}

static bool may_sleep_on_ports(const struct engine *engine, uint64_t now)
{
    const struct shared *shared = engine->shared;

    return rx_wakeup_is_possible(shared) &&
           (load_relaxed(&shared->sleepers.watcher) == 0 ||
            (rx_wakeup_is_reliable(shared) &&
             !within_ms(now, load_relaxed(&engine->traffic_at), IDLE_MS)));
}

/* Until the doorbell rings, the time is up or, if `on_ports`, a packet comes: then true. */
static bool sleep_for(struct engine *engine, bool on_ports, uint64_t us)
{
    struct pollfd fds[1 + MAX_PORTS * PORT_SIGNALS] = {
        {.fd = doorbells.pollers[engine->queue], .events = POLLIN}};
    struct timespec timeout = timespec_from_ns(us * NS_PER_US);
    nfds_t count = 1 + (on_ports ? engine->shared->port_count * PORT_SIGNALS : 0);
    int ready = 0;

    if (!on_ports || rx_wakeup_arm(engine, fds + 1))
        ready = ppoll(fds, count, &timeout, NULL);
    if (on_ports)
        rx_wakeup_disarm(engine, fds + 1);
    if (fds[0].revents)
        doorbell_drain(fds[0].fd);
    return ready > 0 && !fds[0].revents;
}

/*
 * Returns whether a packet has ended the sleep. It publishes `poller_due` and then checks for work;
 * engine_need_poller() does the reverse.
 */
static bool sleep_until_due(struct loop *loop, enum poll_result result)
{
    struct engine *engine = loop->engine;
    uint64_t now = clock_now();
    bool on_ports = result == POLL_QUIET && may_sleep_on_ports(engine, now);
    uint64_t deadline_us = send_deadline_us(loop, result, now);
    uint64_t us = rx_limit_us(engine, result, on_ports, deadline_us, now);

    store_relaxed(&engine->flush_deadline, ticks_from_us(deadline_us));
    store_relaxed(&engine->poller_watches, on_ports);
    atomic_store(&engine->poller_due, now + ticks_from_us(us));
    fence_after_atomic();
    if (us > deadline_us && is_needed_soon(engine, result, now)) {
        us = deadline_us;
        atomic_store(&engine->poller_due, now + ticks_from_us(us));
    }

    bool has_packet =
        (result == POLL_CALLER || !is_requested(loop, now)) && sleep_for(engine, on_ports, us);

    atomic_store(&engine->poller_due, 0);
    store_relaxed(&engine->poller_watches, false);
    return has_packet;
}

/* With a core of its own. It pauses only while callers have all of its engines. */
static void spin_for_ever(struct shared *shared, unsigned first)
{
    while (!load_relaxed(&shared->stopping)) {
        uint64_t now = clock_now();
        bool is_needed = false;

        beat(shared, first);
        for (unsigned i = first; i < shared->engine_count; i += shared->loop_count)
            if (!leave_to_caller(shared->engines[i], now))
                is_needed |= engine_try_step(shared->engines[i], now, POLLER_STEP) >= 0 ||
                             load_relaxed(&shared->sleepers.readyfds) != 0;
        while (!is_needed && within_us(clock_now(), now, SPINNING_STANDBY_US))
            rte_pause();
    }
}

void *poller_run(void *first_engine)
{
    struct loop loop = {.engine = first_engine};
    struct shared *shared = loop.engine->shared;
    int core = shared->loop_cores[loop.engine->queue];

    pthread_setname_np(pthread_self(), "udpdk-poller");
    store_relaxed(&shared->heartbeats[loop.engine->queue].thread, gettid());
    prctl(PR_SET_TIMERSLACK, NS_PER_US); /* the default adds 50 us to every sleep */
    if (core >= 0) {
        cpu_set_t cores;

        CPU_ZERO(&cores);
        CPU_SET(core, &cores);
        sched_setaffinity(0, sizeof(cores), &cores);
    }
    if (shared->poller_spins)
        spin_for_ever(shared, loop.engine->queue);
    for (bool has_packet = false; !load_relaxed(&shared->stopping);) {
        /* That packet has woken the watcher too, which may be waiting for this core. */
        bool is_watchers = has_packet && load_relaxed(&shared->sleepers.watcher) != 0;

        beat(shared, loop.engine->queue);
        if (is_watchers)
            store_relaxed(&loop.engine->traffic_at, clock_now());
        has_packet = sleep_until_due(&loop, is_watchers ? POLL_QUIET : poll_engine(&loop));
    }
    return NULL;
}
