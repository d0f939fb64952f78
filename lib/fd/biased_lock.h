/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A mutex that costs no atomic operation while one thread alone uses it, as is usual for each
 * direction of a socket. That thread only notes the lock in its struct caller. Any other thread
 * takes the real mutex, revokes the bias with membarrier(), and waits for that note to go.
 */
#pragma once

#include "lib/fd/caller.h"
#include "poller/base/membarrier.h"

#include <pthread.h>

/* All zero is a free one. */
struct biased_lock {
    _Atomic(struct caller *) biased_to;
    pthread_mutex_t mutex;

    /* Under the mutex. */
    const struct caller *last_user;
    unsigned uses_until_bias;
};

void biased_lock_by_mutex(struct biased_lock *lock);

static inline void biased_lock(struct biased_lock *lock)
{
    struct caller *self = this_caller;

    if (likely(self && !load_relaxed(&self->biased))) {
        store_relaxed(&self->biased, lock);
        fence_light();
        if (likely(load_relaxed(&lock->biased_to) == self))
            return;
        store_release(&self->biased, NULL);
    }
    biased_lock_by_mutex(lock);
}

static inline void biased_unlock(struct biased_lock *lock)
{
    struct caller *self = this_caller;

    if (likely(self && load_relaxed(&self->biased) == lock))
        store_release(&self->biased, NULL);
    else
        pthread_mutex_unlock(&lock->mutex);
}
