/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/biased_lock.h"

enum {
    /* After a change of user. It makes the cost of the next revocation negligible. */
    USES_TO_EARN_BIAS = 1024,
    REVOKE_POLL_US = 20,
};

/* The thread with the bias may have exited, so it is looked for among the living. */
static bool is_last_user_inside(struct caller *caller, const void *context)
{
    const struct biased_lock *lock = context;

    return caller == lock->last_user && load_acquire(&caller->biased) == lock;
}

NOINLINE void biased_lock_by_mutex(struct biased_lock *lock)
{
    struct caller *self = this_caller;

    pthread_mutex_lock(&lock->mutex);
    if (lock->last_user && lock->last_user != self) {
        if (atomic_exchange(&lock->biased_to, NULL)) {
            fence_heavy();
            while (callers_any(is_last_user_inside, lock))
                sleep_us(REVOKE_POLL_US);
        }
        lock->uses_until_bias = USES_TO_EARN_BIAS;
    }
    lock->last_user = self;
    if (lock->uses_until_bias > 0)
        lock->uses_until_bias--;
    else
        store_relaxed(&lock->biased_to, self);
}
