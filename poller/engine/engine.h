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

/* ---- With the lock held (engine.c). Time is `engine->now`. ---- */

/* Sends what the sockets have queued, as far as the ports take it. */
void engine_transmit(struct engine *engine);

/* Gives the devices as much of the ports' backlogs as they take. */
void engine_flush_ports(struct engine *engine);

/* Handles what other engines have handed off. */
void handoff_take(struct engine *engine);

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

/* ---- Without the lock (lock.c). ---- */

/*
 * What this process is to the engines. A held lock contains its holder's role. A client may be
 * killed at any instruction, so it never gets a lock, and the poller does its work.
 */
enum engine_role { ENGINE_CLIENT, ENGINE_OWNER, ENGINE_POLLER };

void engine_set_role(enum engine_role role);
bool engine_runs_here(void);
bool engine_locked_by_poller(const struct engine *engine);

/* Gives the waiting locks a descriptor that hangs up when the poller process dies, or -1. */
void engine_follow_poller(int lifeline);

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
