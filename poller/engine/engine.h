/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The packet engine: one step function over shared state, guarded by a try-lock. An application
 * thread runs it when it would otherwise wait, and the poller when none does. There is one engine
 * for each queue pair of the ports.
 */
#pragma once

#include "poller/net/neighbour.h"
#include "poller/port/port.h"
#include "poller/shm/engine.h"

/* NULL if memory is short. */
struct engine *engine_create(struct shared *shared, uint16_t queue, unsigned engine_count);
void engine_destroy(struct engine *engine);

/* The part of that which needs no memory. The engine has no cache of buffers. */
void engine_init(struct engine *engine, struct shared *shared, uint16_t queue);

/* The engine that a sock sends through. */
static inline struct engine *engine_of_sock(const struct shared *shared, const struct sock *sock)
{
    return shared->engines[(size_t)(sock - shared->socks) % shared->engine_count];
}

/* ---- With the lock held (engine.c). Time is `engine->now`. ---- */

/* Sends what the sockets have queued, as far as the ports take it. */
void engine_transmit(struct engine *engine);

/* Gives the devices as much of the ports' backlogs as they take. */
void engine_flush_ports(struct engine *engine);

/* Handles what other engines have handed off. */
void handoff_take(struct engine *engine);

/* Reinjects what is in `to_reinject`. Each one's destination port is its mbuf's `hash.usr`. */
void rx_reinject(struct engine *engine);

/* On the first engine: consumes an outgoing IP payload that is for this host. */
void rx_loopback(struct engine *engine, struct rte_mbuf *mbuf);

/* For the step, once each TIMER_PERIOD_MS. */
void engine_run_timers(struct engine *engine);

/* Runs the timers, sends and receives. Returns the frames received. */
unsigned engine_step(struct engine *engine, struct step step);

/* Whether datagrams wait for room in a port. */
bool engine_has_backlog(const struct engine *engine);

/* Takes a closed sock with an empty TX ring off the engine's lists. */
void engine_forget_sock(struct engine *engine, struct sock *sock);

/* Records a link's new state: announces us on it, or drops what was waiting for it. Needs
 * engine_lock(). */
void engine_set_link(struct engine *engine, unsigned port, bool up);

/* After a change to the instance's `stepper`, or to what rules out a client's step. */
static inline void engine_update_stepper(struct engine *engine)
{
    bool needs_poller = engine->tap || engine->to_reinject.head;

    atomic_store(&engine->stepper, needs_poller ? HOLDER_NONE : engine->shared->stepper);
}

/* repair.c: makes the engine usable, at whatever instruction its last holder has died. */
void engine_repair(struct engine *engine);

/* ---- Without the lock (lock.c). ---- */

/* Whether this process may take the engine's lock. */
bool engine_runs_here(const struct engine *engine);

/* A client says whether it has the ports' files, without which it is no `stepper`. */
void engine_set_able(bool is_able);

/* For a process that shares the engines with an application in another: the poller, or a daemon. */
void engine_set_apart(void);

/* Who has the lock: see holder.h. */
static inline unsigned engine_holder(const struct engine *engine)
{
    return (uint16_t)atomic_load(&engine->lock);
}

/*
 * Names a descriptor that hangs up when that process has died, or -1 before it is closed. A thread
 * that waits for a lock then takes it from the dead, and repairs the engine.
 */
void engine_watch_holder(unsigned holder, int lifeline);

/* Cancellation stays enabled, so the holder must call no cancellation point. */
bool engine_try_lock(struct engine *engine, uint64_t now);

/* The same, but it waits, and try-locks give way to it. -ENETDOWN if the instance has failed. */
int engine_lock_one(struct engine *engine);

/* For the holder: whether another thread needs it to unlock. */
bool engine_is_wanted(const struct engine *engine);

/* Whether a try-lock would fail. */
bool engine_is_busy(const struct engine *engine);

/* For control calls: engine_lock_one() on all engines, with cancellation disabled. */
int engine_lock(struct engine *engine);

/* Then wakes the sleepers in `wake_bits`, and sends or polls for threads that missed the lock. */
void engine_unlock(struct engine *engine);

/*
 * Runs a step, and returns the frames received. -EBUSY if another thread holds the lock; that one
 * then runs a step after unlocking, unless it has polled lately.
 */
int engine_try_step(struct engine *engine, uint64_t now, struct step step);

/* Tells the engine of datagrams that were just pushed on a sock's TX ring. */
void engine_mark_pending(struct engine *engine, const struct sock *sock);

/* Sends what is pending, or has the lock's holder do so when it unlocks. Never waits. */
void engine_flush(struct engine *engine, uint64_t now);

/* Makes sure that the poller runs the engine within SEND_DEADLINE_US. */
void engine_need_poller(struct engine *engine, uint64_t now);

/* The same for frames that are left unsent. During a long flood the poller allows more time. */
void engine_need_flush(struct engine *engine, uint64_t now);

/* For a client: asks the poller to poll at once, and for `spin_us`. */
void engine_wake_poller(struct engine *engine, uint64_t now);

static inline bool engine_has_unsent(const struct engine *engine)
{
    return atomic_load(&engine->pending_summary) != 0 || atomic_load(&engine->unfinished) ||
           atomic_load(&engine->has_handoff);
}

static inline bool engine_poll_is_overdue(const struct engine *engine, uint64_t now)
{
    enum { OVERDUE_US = 10 };

    return !within_us(now, load_relaxed(&engine->polled_at), OVERDUE_US);
}

/* Whether an application thread has polled so lately that it will probably do so again. */
static inline bool engine_caller_is_polling(const struct engine *engine, uint64_t now)
{
    enum { LATELY_US = 50 };

    return within_us(now, load_relaxed(&engine->caller_polled_at), LATELY_US);
}
