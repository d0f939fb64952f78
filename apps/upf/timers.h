/* SPDX-License-Identifier: BSD-3-Clause */
/* When each session next has something to report: a binary heap. Any thread may call these. */
#pragma once

#include "apps/upf/session.h"

#include <pthread.h>

/* Start from all zeros. A session's `timer` is its place in `heap`, from 1, or zero. */
struct timers {
    pthread_mutex_t lock;
    struct timer {
        uint64_t at;
        struct session *session;
    } * heap;
    uint32_t count;
    size_t room;
};

/* Makes room for so many in all, after which the others cannot fail. False if memory is short. */
bool timers_reserve(struct timers *timers, size_t count);

/* Sets or moves the session's timer. NEVER removes it. */
void timers_set(struct timers *timers, struct session *session, uint64_t at);

/* For a worker: has the session looked at soon. */
static inline void timers_raise(struct timers *timers, struct session *session)
{
    if (!session->is_due && !atomic_exchange(&session->is_due, true))
        timers_set(timers, session, 0);
}

/* The session with the earliest timer, if that has come. It stays set. */
struct session *timers_due(struct timers *timers, uint64_t now);
