/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a thread that sends back to back does differently.
 *
 * TX batching: its frames stay in the port's backlog until a burst has gathered.
 *
 * Pacing, where a port is a kernel socket: the holder of the engine's lock spends microseconds on
 * each frame, and a sender can queue twenty times as fast. Full rings would then stand before every
 * other thread's datagram, and a preempted holder would wait for a core behind all who fill them.
 * So such threads take time slices in order of arrival, and no sender runs far ahead of the holder.
 */
#pragma once

#include "lib/socket/socket.h"

enum {
    STREAK_GAP_US = 1, /* from the end of one send to the start of the next */
    /* The first sends of a streak are not batched, so that a short one is never delayed. */
    STREAK_UNBATCHED = 4,
    /* For this long after it has kept a receiver out, a paced sender does not batch. */
    CONTENTION_MS = 100,
};

/*
 * A thread's sends that have followed each other closely. Its `sends_in_a_row` counts the unbatched
 * ones, and those of the batch that is gathering.
 */
struct tx_streak {
    uint64_t ended_at;
    uint64_t datagrams;
};

bool sends_are_paced(const struct shared *shared);

/* With no lock held; it may sleep briefly. Returns the time. */
uint64_t pace_sender(const struct call *call, const struct tx_streak *streak, uint64_t now);

static inline bool receiver_was_kept_out(const struct engine *engine, uint64_t now)
{
    return within_ms(now, load_relaxed(&engine->contended_at), CONTENTION_MS);
}

static inline void streak_begin(struct tx_streak *streak, struct caller *self, uint64_t now)
{
    if (!within_us(now, streak->ended_at, STREAK_GAP_US))
        streak->datagrams = self->sends_in_a_row = 0;
}

/* Whether this send may leave its frame for a later one to flush. */
static inline bool streak_may_batch(const struct call *call, bool is_paced, uint64_t now)
{
    unsigned sends = call->self->sends_in_a_row;

    if (sends < STREAK_UNBATCHED || sends >= STREAK_UNBATCHED + BURST - 1 ||
        (is_paced && receiver_was_kept_out(call->socket->engine, now)))
        return false;
    /* Something must outlive this process, which may be killed as soon as the send has returned. */
    if (!load_relaxed(&call->shared->has_poller_process) && !holder_is_client(this_holder))
        return false;
    /* Such a thread could keep the poller from its deadline for as long as it computes. */
    return !call->shared->poller_is_confined || !caller_is_real_time(call->self, now);
}

/*
 * `now` is when the send began, which will do for a batched one. A paced send reads the clock all
 * the same: if a slow one broke the streak, a flood would escape its time slices.
 */
static inline void streak_end(struct tx_streak *streak, struct caller *self, unsigned sent,
                              bool is_batched, bool is_paced, uint64_t now)
{
    unsigned sends = self->sends_in_a_row + 1;

    streak->datagrams += sent;
    self->sends_in_a_row = is_batched ? sends : RTE_MIN(sends, (unsigned)STREAK_UNBATCHED);
    streak->ended_at = is_batched && !is_paced ? now : clock_now();
}
