/* SPDX-License-Identifier: BSD-3-Clause */
/* A mutex for control paths, whose holder may make system calls and cannot be cancelled. */
#pragma once

#include <pthread.h>

struct mutex {
    pthread_mutex_t lock;
    int holder_cancel_state;
};

#define MUTEX_INITIALIZER            \
    {                                \
        PTHREAD_MUTEX_INITIALIZER, 0 \
    }

static inline void mutex_lock(struct mutex *mutex)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&mutex->lock);
    mutex->holder_cancel_state = cancel_state;
}

static inline void mutex_unlock(struct mutex *mutex)
{
    int cancel_state = mutex->holder_cancel_state;

    pthread_mutex_unlock(&mutex->lock);
    pthread_setcancelstate(cancel_state, NULL);
}
