/* SPDX-License-Identifier: BSD-3-Clause */
/* Taking turns at an engine: its lock, and the hand-overs that let nobody wait for it. */
#include "poller/engine/engine.h"

#include "poller/base/log.h"
#include "poller/base/unix_socket.h"

#include <poll.h>
#include <pthread.h>
#include <rte_lcore.h>
#include <rte_pause.h>

enum {
    LOCK_HELD = 1 << 0,
    LOCK_BY_POLLER = 1 << 1,
    LOCK_PENDING = 1 << 2, /* somebody missed the lock, and relies on its present or next holder */
};

enum {
    /* How often a holder works for others before it leaves the rest to the poller. */
    MAX_COMBINING_ROUNDS = 4,
    LOCK_SPIN_US = 20,
    LOCK_SLEEP_US = 20,
    /* In looks at a lock, and not by the clock: the whole process may have been stopped. */
    LOOKS_TO_SLOW_DOWN = 1000, /* to one each millisecond */
    LOOKS_TO_FAIL = LOOKS_TO_SLOW_DOWN + 10 * MS_PER_S,
    CANCEL_UNCHANGED = -1, /* in place of a cancel state */
};

static uint32_t held_by_this_process = LOCK_HELD;
static _Atomic int poller_lifeline = -1;

/* This thread's, in DPDK's library, where finding it takes a call. */
static _Thread_local unsigned *lcore_id FAST_TLS;

void engine_lock_as_poller(void)
{
    held_by_this_process = LOCK_HELD | LOCK_BY_POLLER;
}

bool engine_locked_by_poller(const struct engine *engine)
{
    return atomic_load(&engine->lock) & LOCK_BY_POLLER;
}

void engine_follow_poller(int lifeline)
{
    atomic_store(&poller_lifeline, lifeline);
}

static bool take_lock(struct engine *engine)
{
    uint32_t seen = load_relaxed(&engine->lock);

    return !(seen & LOCK_HELD) &&
           atomic_compare_exchange_strong(&engine->lock, &seen, seen | held_by_this_process);
}

static void enter(struct engine *engine, uint64_t now)
{
    /*
     * Drivers pick their mempool cache by lcore id, which application threads lack and two
     * processes must not share. So the id belongs to the engine, and goes with the lock.
     */
    if (unlikely(!lcore_id))
        lcore_id = &RTE_PER_LCORE(_lcore_id);
    engine->holder_lcore = *lcore_id;
    *lcore_id = engine->queue;
    engine->now = now;
    engine->holder_cancel_state = CANCEL_UNCHANGED;
}

void engine_disable_cancel(struct engine *engine)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &engine->holder_cancel_state);
}

bool engine_try_lock_lightly(struct engine *engine, uint64_t now)
{
    if (is_client() || unlikely(load_relaxed(&engine->lock_wanted) > 0) || !take_lock(engine))
        return false;
    enter(engine, now);
    return true;
}

bool engine_try_lock(struct engine *engine, uint64_t now)
{
    if (!engine_try_lock_lightly(engine, now))
        return false;
    engine_disable_cancel(engine);
    return true;
}

bool engine_is_wanted(const struct engine *engine)
{
    return (load_relaxed(&engine->lock) & LOCK_PENDING) || load_relaxed(&engine->lock_wanted) > 0;
}

bool engine_is_busy(const struct engine *engine)
{
    return (load_relaxed(&engine->lock) & LOCK_HELD) || load_relaxed(&engine->lock_wanted) > 0;
}

/* Sleeps, since the holder may need this core. Fails the instance if the holder is gone. */
static void sleep_for_holder(struct engine *engine, unsigned looks)
{
    struct shared *shared = engine->shared;

    if (wait_for_fd(atomic_load(&poller_lifeline), POLLRDHUP, 0) &&
        engine_locked_by_poller(engine)) {
        atomic_store(&shared->failed, true);
    } else if (looks < LOOKS_TO_FAIL || engine_locked_by_poller(engine) ||
               (held_by_this_process & LOCK_BY_POLLER)) {
        sleep_us(looks < LOOKS_TO_SLOW_DOWN ? LOCK_SLEEP_US : US_PER_MS);
    } else if (!atomic_exchange(&shared->failed, true)) {
        log_error("a thread has not come back to its call, perhaps from a signal handler; sockets "
                  "fail until udpdk is restarted");
        sleepers_wake_anyway(&shared->sleepers);
    }
}

static bool await_lock(struct engine *engine)
{
    uint64_t start = clock_now();
    uint64_t polled_at = 0;
    unsigned looks = 0;
    bool locked = false;

    atomic_fetch_add(&engine->lock_wanted, 1);
    for (uint64_t now = start; !load_relaxed(&engine->shared->failed); now = clock_now()) {
        locked = take_lock(engine);
        if (locked)
            break;
        looks = polled_at == load_relaxed(&engine->polled_at) ? looks : 0;
        polled_at = load_relaxed(&engine->polled_at);
        if (within_us(now, start, LOCK_SPIN_US))
            rte_pause();
        else
            sleep_for_holder(engine, ++looks);
    }
    atomic_fetch_sub(&engine->lock_wanted, 1);
    return locked;
}

bool engine_lock(struct engine *engine)
{
    const struct shared *shared = engine->shared;

    /* After a failure no lock is taken again, so those that we have need not be given back. */
    for (unsigned i = 0; i < shared->engine_count; i++)
        if (is_client() || !await_lock(shared->engines[i]))
            return false;
    enter(engine, clock_now());
    engine_disable_cancel(engine);
    engine->holds_all = shared->engine_count > 1;
    /* Unlocking the others leaves this thread as it is now. */
    for (unsigned i = 0; i < shared->engine_count; i++) {
        struct engine *other = shared->engines[i];

        if (other != engine) {
            other->holder_lcore = engine->queue;
            other->holder_cancel_state = CANCEL_UNCHANGED;
            other->now = engine->now;
        }
    }
    return true;
}

/*
 * Takes the lock, or else leaves word for its holder, or for a thread in engine_lock() that will
 * be. A holder's first favour `goes_first`, or such threads could pass the word on for ever.
 */
static NOINLINE bool lock_or_set_pending(struct engine *engine, uint64_t now, bool goes_first)
{
    for (;;) {
        bool gives_way = !goes_first && atomic_load(&engine->lock_wanted) > 0;

        if (!gives_way && take_lock(engine))
            break;

        uint32_t seen = atomic_fetch_or(&engine->lock, LOCK_PENDING);

        if ((seen & LOCK_HELD) || (gives_way && atomic_load(&engine->lock_wanted) > 0))
            return false;
    }
    enter(engine, now);
    engine_disable_cancel(engine);
    return true;
}

/* Returns whether somebody left word. */
static bool unlock_one(struct engine *engine)
{
    uint32_t wake_bits = engine->wake_bits;
    int cancel_state = engine->holder_cancel_state;
    uint64_t now = engine->now;
    bool unfinished = engine_has_backlog(engine);

    engine->wake_bits = 0;
    store_relaxed(&engine->unfinished, unfinished);
    *lcore_id = engine->holder_lcore;

    /* This exchange is also the waker's fence of wake.h. */
    uint32_t lock = atomic_exchange(&engine->lock, 0);

    if (cancel_state != CANCEL_UNCHANGED)
        pthread_setcancelstate(cancel_state, NULL);
    if (wake_bits)
        sleepers_wake(&engine->shared->sleepers, wake_bits);
    if (unlikely(unfinished))
        engine_need_poller(engine, now);
    return lock & LOCK_PENDING;
}

/* Unlocks the other engines. Returns a bit for each that must be seen to. */
static uint32_t unlock_others(struct engine *engine);

/* Returns a bit for each engine that must be seen to, since it has been left word or mail. */
static NOINLINE uint32_t unlock_and_notify(struct engine *engine)
{
    unsigned late[MAX_DUE_READYFDS];
    unsigned count = engine->due_count;
    uint32_t own_bit = 1U << engine->queue;
    uint32_t due = engine->handoff_targets | (engine->holds_all ? unlock_others(engine) : 0);

    for (unsigned i = 0; i < count; i++)
        late[i] = engine->due_readyfds[i]->doorbell;
    engine->due_count = engine->handoff_targets = 0;
    due |= unlock_one(engine) ? own_bit : 0;
    while (count > 0)
        doorbell_ring(doorbells.numbered[late[--count]]);
    return due;
}

static uint32_t release(struct engine *engine)
{
    uint32_t own_bit = 1U << engine->queue;

    if (unlikely(engine->due_count | engine->handoff_targets | engine->holds_all))
        return unlock_and_notify(engine);
    return unlikely(unlock_one(engine)) ? own_bit : 0;
}

static uint32_t unlock_others(struct engine *engine)
{
    uint32_t due = 0;

    engine->holds_all = false;
    for (unsigned i = 0; i < engine->shared->engine_count; i++)
        if (i != engine->queue)
            due |= release(engine->shared->engines[i]);
    return due;
}

static NOINLINE void combine(const struct shared *shared, uint32_t due)
{
    for (unsigned rounds = 0; due != 0; rounds++) {
        struct engine *engine = shared->engines[__builtin_ctz(due)];

        due &= due - 1;
        if (rounds >= MAX_COMBINING_ROUNDS + shared->engine_count - 1) {
            engine_need_poller(engine, clock_now());
        } else if (lock_or_set_pending(engine, clock_now(), rounds == 0)) {
            if (engine_poll_is_overdue(engine, engine->now))
                engine_step(engine, STEP_ONCE);
            else
                engine_transmit(engine);
            due |= release(engine);
        }
    }
}

void engine_unlock(struct engine *engine)
{
    uint32_t due = release(engine);

    if (unlikely(due))
        combine(engine->shared, due);
}

int engine_try_step(struct engine *engine, uint64_t now, struct step step)
{
    if (unlikely(!engine_try_lock(engine, now)) &&
        (is_client() || !engine_poll_is_overdue(engine, now) ||
         !lock_or_set_pending(engine, now, false)))
        return -EBUSY;

    unsigned received = engine_step(engine, step);

    engine_unlock(engine);
    return (int)received;
}

void engine_mark_pending(struct engine *engine, const struct sock *sock)
{
    size_t index = (size_t)(sock - engine->shared->socks);
    uint64_t word_bit = UINT64_C(1) << (index / 64);

    /* The engine clears the summary first, so a summary bit seen after this still leads here. */
    atomic_fetch_or(&engine->pending[index / 64], UINT64_C(1) << (index % 64));
    if (!(atomic_load(&engine->pending_summary) & word_bit))
        atomic_fetch_or(&engine->pending_summary, word_bit);
}

NOINLINE void engine_flush(struct engine *engine, uint64_t now)
{
    if (is_client()) {
        engine_wake_poller(engine, now);
    } else if (lock_or_set_pending(engine, now, false)) {
        engine_transmit(engine);
        engine_unlock(engine);
    }
}

void engine_need_poller(struct engine *engine, uint64_t now)
{
    uint64_t deadline = ticks_from_us(SEND_DEADLINE_US);
    uint64_t due = atomic_load(&engine->poller_due);

    /* `now` may be older than the poller's choice of `due`: check afresh before ringing. */
    if (likely(due <= now + deadline) || due <= clock_now() + deadline)
        return;
    if (atomic_exchange(&engine->poller_due, 0) != 0)
        doorbell_ring(doorbells.pollers[engine->queue]);
}

NOINLINE void engine_wake_poller(struct engine *engine, uint64_t now)
{
    /* Each write costs the poller a cache miss. */
    if (!within_us(now, load_relaxed(&engine->wake_requested_at), engine->shared->spin_us / 8))
        atomic_store(&engine->wake_requested_at, now);
    if (engine_caller_is_polling(engine, now))
        engine_need_poller(engine, now);
    else if (atomic_load(&engine->poller_due) != 0 && atomic_exchange(&engine->poller_due, 0) != 0)
        doorbell_ring(doorbells.pollers[engine->queue]);
}
