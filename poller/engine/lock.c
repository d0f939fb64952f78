/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The engine's lock. The packet path does not wait for it: a thread that finds it held sets the
 * pending flag, and the holder transmits or polls for that thread after it has unlocked.
 *
 * Unlocking is a store to `lock` and then a load of `lock_requests`. A contender does the reverse,
 * so one of them must fence. The holder does so only while LOCK_CONTENDED is set, and the thread
 * that sets that flag fences for it, with membarrier().
 */
#include "poller/engine/engine.h"

#include "poller/base/log.h"
#include "poller/base/membarrier.h"
#include "poller/base/mutex.h"
#include "poller/base/unix_socket.h"
#include "poller/shm/pool.h"

#include <poll.h>
#include <pthread.h>
#include <rte_pause.h>

/* In `lock_requests`. */
enum {
    LOCK_PENDING = 1 << 0,
    LOCK_CONTENDED = 1 << 1,
    LOCK_WAITER = 1 << 2, /* the bits from here up count the threads in await_lock() */
};

enum {
    /* How often a holder works for others before it leaves the rest to the poller. */
    MAX_COMBINING_ROUNDS = 4,
    CONTENDED_MS = 100,
    LOCK_SPIN_US = 20,
    LOCK_SLEEP_US = 20,
    /* In tries, and not by the clock: the whole process may have been stopped. */
    TRIES_TO_SLOW_DOWN = 1000, /* to one each millisecond */
    TRIES_FOR_CLIENT = TRIES_TO_SLOW_DOWN + MS_PER_S,
    TRIES_FOR_OWNER = TRIES_TO_SLOW_DOWN + 10 * MS_PER_S,
};

/* Held from seeing a lifeline's end to taking the lock, so the number is still the dead one's. */
static struct mutex lifelines_lock = MUTEX_INITIALIZER;
static int lifelines[HOLDER_COUNT]; /* plus one */

static _Atomic unsigned steps_as = HOLDER_GONE; /* a client's number, once it is able */
static bool is_apart;

void engine_set_able(bool is_able)
{
    store_release(&steps_as, is_able ? this_holder : HOLDER_GONE);
}

void engine_set_apart(void)
{
    is_apart = true;
}

bool engine_runs_here(const struct engine *engine)
{
    return likely(!holder_is_client(this_holder) ||
                  load_relaxed(&engine->stepper) == load_acquire(&steps_as));
}

void engine_watch_holder(unsigned holder, int lifeline)
{
    mutex_lock(&lifelines_lock);
    lifelines[holder] = lifeline + 1;
    mutex_unlock(&lifelines_lock);
}

static bool has_waiters(const struct engine *engine)
{
    return atomic_load(&engine->lock_requests) >= LOCK_WAITER;
}

bool engine_is_wanted(const struct engine *engine)
{
    return load_relaxed(&engine->lock_requests) & ~LOCK_CONTENDED;
}

bool engine_is_busy(const struct engine *engine)
{
    return load_relaxed(&engine->lock) || has_waiters(engine);
}

/* For a client that has ceased to be the stepper between its check and its taking the lock. */
static NOINLINE bool back_out(struct engine *engine, uint64_t now)
{
    atomic_store(&engine->lock, 0);
    engine_wake_poller(engine, now);
    return false;
}

static bool acquire(struct engine *engine, uint64_t now)
{
    if (unlikely(atomic_load(&engine->lock) ||
                 !atomic_compare_exchange_strong(&engine->lock, &(uint32_t){0}, this_holder)))
        return false;
    if (unlikely(!engine_runs_here(engine)))
        return back_out(engine, now);
    pool_use_cache(engine->pool_cache);
    engine->now = now;
    return true;
}

bool engine_try_lock(struct engine *engine, uint64_t now)
{
    return engine_runs_here(engine) && likely(!has_waiters(engine)) && acquire(engine, now);
}

static bool take_from_the_dead(struct engine *engine)
{
    uint32_t word = atomic_load(&engine->lock);
    unsigned holder = (uint16_t)word;

    if (holder == this_holder || holder >= HOLDER_COUNT)
        return false;
    mutex_lock(&lifelines_lock);

    bool is_taken =
        lifelines[holder] && wait_for_fd(lifelines[holder] - 1, POLLRDHUP, 0) &&
        atomic_compare_exchange_strong(&engine->lock, &word, word - holder + this_holder);

    mutex_unlock(&lifelines_lock);
    if (is_taken) {
        pool_use_cache(engine->pool_cache);
        engine->now = clock_now();
        engine_repair(engine);
    }
    return is_taken;
}

/*
 * Sleeps, since the holder may need this core. The lock cannot be taken from one that may yet go
 * on, so the owner then fails the instance. A daemon starts another.
 */
static void sleep_for_holder(struct engine *engine, unsigned tries)
{
    struct shared *shared = engine->shared;
    unsigned holder = engine_holder(engine);

    if (tries < (holder_is_client(holder) ? TRIES_FOR_CLIENT : TRIES_FOR_OWNER) ||
        this_holder != HOLDER_OWNER || holder == HOLDER_POLLER) {
        sleep_us(tries < TRIES_TO_SLOW_DOWN ? LOCK_SLEEP_US : US_PER_MS);
    } else if (!atomic_exchange(&shared->failed, true)) {
        log_error("%s", holder_is_client(holder)
                            ? "a client stands still in the engine, and is left behind"
                            : "a thread has not come back to its call, perhaps from a signal "
                              "handler; sockets fail until udpdk is restarted");
        sleepers_wake_all(&shared->sleepers);
    }
}

static NOINLINE int await_lock(struct engine *engine, uint64_t start)
{
    uint64_t polled_at = 0;
    unsigned holder = HOLDER_NONE;
    unsigned tries = 0;
    bool locked = false;

    if (!engine_runs_here(engine))
        return -ENETDOWN;
    atomic_fetch_add(&engine->lock_requests, LOCK_WAITER);
    for (uint64_t now = start; !load_relaxed(&engine->shared->failed); now = clock_now()) {
        locked = acquire(engine, now) || (tries > 0 && take_from_the_dead(engine));
        if (locked)
            break;
        if (polled_at != load_relaxed(&engine->polled_at) || holder != engine_holder(engine))
            tries = 0;
        holder = engine_holder(engine);
        polled_at = load_relaxed(&engine->polled_at);
        if (within_us(now, start, LOCK_SPIN_US))
            rte_pause();
        else
            sleep_for_holder(engine, ++tries);
    }
    atomic_fetch_sub(&engine->lock_requests, LOCK_WAITER);
    return locked ? 0 : -ENETDOWN;
}

int engine_lock_one(struct engine *engine)
{
    uint64_t now = clock_now();

    if (likely(!load_relaxed(&engine->shared->failed)) && engine_try_lock(engine, now))
        return 0;
    return await_lock(engine, now);
}

int engine_lock(struct engine *engine)
{
    const struct shared *shared = engine->shared;

    for (unsigned i = 0; i < shared->engine_count; i++) {
        /* After a failure no lock is taken again, so those that we have need not be released. */
        if (engine_lock_one(shared->engines[i]) < 0) {
            pool_use_cache(NULL);
            return -ENETDOWN;
        }
    }
    for (unsigned i = 0; i < shared->engine_count; i++)
        shared->engines[i]->now = shared->engines[shared->engine_count - 1]->now;
    pool_use_cache(engine->pool_cache);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &engine->holder_cancel_state);
    engine->holds_all = true;
    switch_invalidate(&engine->shared->l4_switch); /* the holder may change anything */
    return 0;
}

static void set_pending(struct engine *engine, uint64_t now)
{
    if (is_apart) {
        /* Its membarrier() would not reach the application, so it comes back to check. */
        atomic_fetch_or(&engine->lock_requests, LOCK_PENDING);
        engine_need_poller(engine, now);
    } else if (!(atomic_fetch_or(&engine->lock_requests, LOCK_PENDING | LOCK_CONTENDED) &
                 LOCK_CONTENDED)) {
        store_relaxed(&engine->lock_contended_at, now);
        fence_heavy();
    }
}

/*
 * Takes the lock, or else leaves the work to its holder, or to a waiter that soon will hold it.
 * The first round of combining `overtakes` waiters, which could otherwise pass the work on for
 * ever.
 */
static NOINLINE bool lock_or_delegate(struct engine *engine, uint64_t now, bool overtakes)
{
    if (!engine_runs_here(engine)) {
        engine_wake_poller(engine, now);
        return false;
    }
    if ((overtakes || !has_waiters(engine)) && acquire(engine, now))
        return true;
    set_pending(engine, now);
    return (overtakes || !has_waiters(engine)) && acquire(engine, now);
}

/* After the unlocking store. Returns the engine's bit if work is pending. It is a full fence. */
static uint32_t take_pending(struct engine *engine, uint64_t now)
{
    bool is_calm = !within_ms(now, load_relaxed(&engine->lock_contended_at), CONTENDED_MS);
    uint32_t taken = is_calm ? LOCK_PENDING | LOCK_CONTENDED : LOCK_PENDING;

    return atomic_fetch_and(&engine->lock_requests, ~taken) & LOCK_PENDING ? 1U << engine->queue
                                                                           : 0;
}

/*
 * Unlocks one engine, and only then wakes others, who might take this core. Returns a bit for each
 * engine that has pending work.
 */
static uint32_t release(struct engine *engine)
{
    unsigned ready[MAX_DUE_READYFDS];
    unsigned ready_count = engine->due_count;
    uint32_t pending = engine->handoff_targets;
    uint32_t wake_bits = engine->wake_bits;
    uint64_t now = engine->now;
    bool unfinished = engine_has_backlog(engine);

    for (unsigned i = 0; i < ready_count; i++)
        ready[i] = engine->due_readyfds[i]->doorbell;
    engine->due_count = engine->handoff_targets = engine->wake_bits = 0;
    store_relaxed(&engine->unfinished, unfinished);
    pool_use_cache(NULL);
    store_release(&engine->lock, 0);
    pending |= take_pending(engine, now);
    if (wake_bits)
        sleepers_wake(&engine->shared->sleepers, wake_bits);
    if (unfinished)
        engine_need_flush(engine, now);
    while (ready_count > 0)
        doorbell_ring_numbered(ready[--ready_count]);
    return pending;
}

static NOINLINE void combine(const struct shared *shared, uint32_t pending)
{
    for (unsigned rounds = 0; pending != 0; rounds++) {
        struct engine *engine = shared->engines[__builtin_ctz(pending)];

        pending &= pending - 1;
        if (rounds >= MAX_COMBINING_ROUNDS + shared->engine_count - 1) {
            engine_need_poller(engine, clock_now());
        } else if (lock_or_delegate(engine, clock_now(), rounds == 0)) {
            if (engine_poll_is_overdue(engine, engine->now))
                engine_step(engine, STEP_ONCE);
            else
                engine_transmit(engine);
            pending |= release(engine);
        }
    }
}

static NOINLINE void unlock_and_notify(struct engine *engine)
{
    const struct shared *shared = engine->shared;
    int cancel_state = engine->holder_cancel_state;
    bool held_all = engine->holds_all;
    uint32_t pending = 0;

    engine->holds_all = false;
    for (unsigned i = 0; held_all && i < shared->engine_count; i++)
        if (i != engine->queue)
            pending |= release(shared->engines[i]);
    pending |= release(engine);
    if (pending)
        combine(shared, pending);
    if (held_all)
        pthread_setcancelstate(cancel_state, NULL);
}

static NOINLINE void serve_requests(struct engine *engine, uint64_t now)
{
    combine(engine->shared, take_pending(engine, now));
}

void engine_unlock(struct engine *engine)
{
    uint64_t now = engine->now;

    /* The poller needs telling only when a backlog begins. It then keeps coming back. */
    if (unlikely(
            (engine->wake_bits | engine->due_count | engine->handoff_targets | engine->holds_all) ||
            engine_has_backlog(engine) != load_relaxed(&engine->unfinished) || is_apart)) {
        unlock_and_notify(engine);
        return;
    }
    pool_use_cache(NULL);
    store_release(&engine->lock, 0);
    fence_light();
    if (unlikely(load_relaxed(&engine->lock_requests)))
        serve_requests(engine, now);
}

int engine_try_step(struct engine *engine, uint64_t now, struct step step)
{
    if (unlikely(!engine_try_lock(engine, now)) &&
        (!engine_poll_is_overdue(engine, now) || !lock_or_delegate(engine, now, false)))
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
    if (lock_or_delegate(engine, now, false)) {
        engine_transmit(engine);
        engine_unlock(engine);
    }
}

static void ring_poller(struct engine *engine)
{
    if (atomic_exchange(&engine->poller_due, 0) != 0)
        doorbell_ring(doorbells.pollers[engine->queue]);
}

/* The caller's time may be older than the poller's choice of `poller_due`, so it is read afresh. */
static NOINLINE void wake_if_due_after(struct engine *engine, uint64_t ticks)
{
    if (atomic_load(&engine->poller_due) > clock_now() + ticks)
        ring_poller(engine);
}

void engine_need_poller(struct engine *engine, uint64_t now)
{
    if (unlikely(atomic_load(&engine->poller_due) > now + ticks_from_us(SEND_DEADLINE_US)))
        wake_if_due_after(engine, ticks_from_us(SEND_DEADLINE_US));
}

void engine_need_flush(struct engine *engine, uint64_t now)
{
    if (unlikely(atomic_load(&engine->poller_due) > now + load_relaxed(&engine->flush_deadline)))
        wake_if_due_after(engine, load_relaxed(&engine->flush_deadline));
}

NOINLINE void engine_wake_poller(struct engine *engine, uint64_t now)
{
    /* Each write costs the poller a cache miss. */
    if (!within_us(now, load_relaxed(&engine->wake_requested_at), engine->shared->spin_us / 8))
        atomic_store(&engine->wake_requested_at, now);
    if (engine_caller_is_polling(engine, now))
        engine_need_poller(engine, now);
    else if (atomic_load(&engine->poller_due) != 0)
        ring_poller(engine);
}
