/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/pacing.h"

#include "lib/fd/wait.h"

#include <pthread.h>
#include <rte_pause.h>

enum {
    SLICE_US = 1000,
    SLICE_IDLE_US = 200, /* after which an owner that has stopped sending loses it */
    /* What a sender may queue for the holder, and how often one that polls does so. */
    MAX_AHEAD = 8,
    POLL_GAP_US = 2,
    /* It waits for the holder by spinning, and then by sleeps that double up to the second. */
    HOLDER_SPIN_US = 20,
    HOLDER_SLEEP_MAX_US = 1280,
};

/* For each engine. */
static struct time_slice {
    alignas(RTE_CACHE_LINE_SIZE) _Atomic(const struct caller *) owner;
    _Atomic uint64_t used_at;
    pthread_mutex_t queue; /* the thread that is next holds it */
    uint64_t began_at;
} time_slices[MAX_ENGINES];

/* Linux hands a mutex with priority inheritance to its waiters in order. Others can be stolen. */
static __attribute__((constructor)) void make_queues(void)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    for (unsigned i = 0; i < MAX_ENGINES; i++)
        pthread_mutex_init(&time_slices[i].queue, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

static NOINLINE uint64_t await_slice(struct time_slice *slice, const struct caller *self)
{
    pthread_mutex_lock(&slice->queue);
    while (within_us(clock_now(), slice->began_at, SLICE_US) &&
           within_us(clock_now(), load_relaxed(&slice->used_at), SLICE_IDLE_US))
        sleep_us(SLICE_IDLE_US);

    uint64_t now = slice->began_at = clock_now();

    store_relaxed(&slice->used_at, now);
    store_relaxed(&slice->owner, self);
    pthread_mutex_unlock(&slice->queue);
    return now;
}

/*
 * What is queued, the holder sends. That suits one who polls, but would keep another sender from
 * its own business for as long as a flood lasts.
 */
static bool must_wait(const struct socket *socket, bool floods, uint64_t now)
{
    return engine_runs_here(socket->engine) && engine_is_busy(socket->engine) &&
           (sock_tx_length(socket->sock) >= MAX_AHEAD ||
            (floods && !within_us(now, load_relaxed(&socket->engine->polled_at), POLL_GAP_US)));
}

static NOINLINE uint64_t await_holder(const struct socket *socket, bool floods)
{
    uint64_t start = clock_now();
    unsigned us = HOLDER_SPIN_US;

    for (uint64_t now = start; must_wait(socket, floods, now) && us <= HOLDER_SLEEP_MAX_US;
         now = clock_now()) {
        if (within_us(now, start, HOLDER_SPIN_US)) {
            rte_pause();
        } else {
            sleep_us(us);
            us *= 2;
        }
    }
    return clock_now();
}

bool sends_are_paced(const struct shared *shared)
{
    for (unsigned i = 0; i < shared->port_count; i++)
        if (shared->ports[i].signal == SIGNAL_SOCKET)
            return true;
    return false;
}

NOINLINE uint64_t pace_sender(const struct call *call, const struct tx_streak *streak, uint64_t now)
{
    struct engine *engine = call->socket->engine;
    struct time_slice *slice = &time_slices[engine->queue];
    bool floods = streak->datagrams >= BURST;

    if (load_relaxed(&slice->owner) == call->self)
        store_relaxed(&slice->used_at, now);
    else if (floods)
        now = await_slice(slice, call->self);
    if (unlikely(must_wait(call->socket, floods, now)))
        now = await_holder(call->socket, floods);
    if (floods)
        wait_note_flooder(engine);
    /* A receiver that a packet has just woken then finds it in its ring, and needs no lock. */
    if (receiver_was_kept_out(engine, now) && engine_poll_is_overdue(engine, now) &&
        !engine_is_busy(engine))
        engine_try_step(engine, now, STEP_ONCE);
    return now;
}
