/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/caller.h"

#include "lib/socket/interrupt.h"
#include "lib/thread.h"
#include "poller/clock.h"

#include <pthread.h>

enum {
    CACHE_SIZE = 32,
    /* Bounds the buffers that idle threads can keep. Further threads use the pool itself. */
    MAX_CACHES = 32,
};

static _Thread_local struct caller this_thread FAST_TLS;

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_key;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, caller) callers;
static unsigned cache_count;

static void release_cache(struct caller *caller)
{
    if (caller->cache) {
        rte_mempool_cache_flush(caller->cache, caller->pool);
        rte_mempool_cache_free(caller->cache);
        cache_count--;
    }
    caller->cache = NULL;
    caller->cache_denied = false;
}

static void on_thread_exit(void *value)
{
    struct caller *caller = value;

    pthread_mutex_lock(&lock);
    release_cache(caller);
    LIST_REMOVE(caller, link);
    caller->registered = false;
    pthread_mutex_unlock(&lock);
}

static void lock_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

/* The cache lies in memory that the child shares with its parent. */
static void forget_parent(void)
{
    this_thread.cache = NULL;
    pthread_mutex_unlock(&lock);
}

static void make_key(void)
{
    have_key = pthread_key_create(&exit_key, on_thread_exit) == 0 &&
               pthread_atfork(lock_for_fork, unlock_after_fork, forget_parent) == 0;
}

static SLOW_PATH bool register_thread(struct caller *self)
{
    pthread_once(&key_once, make_key);
    if (!have_key || pthread_setspecific(exit_key, self) != 0)
        return false;
    interrupts_welcome(self);
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&callers, self, link);
    self->registered = true;
    pthread_mutex_unlock(&lock);
    return true;
}

struct caller *caller_self(void)
{
    struct caller *self = &this_thread;

    return likely(self->registered) || register_thread(self) ? self : NULL;
}

bool caller_is_in_call(void)
{
    return load_relaxed(&this_thread.using) != NULL;
}

bool caller_is_real_time(struct caller *self, uint64_t now)
{
    if (unlikely(!within_ms(now, self->policy_read_at, TIMER_PERIOD_MS))) {
        self->policy_read_at = now;
        self->is_real_time = thread_is_real_time();
    }
    return self->is_real_time;
}

bool callers_use(const struct socket *socket)
{
    const struct caller *caller;
    bool used = false;

    pthread_mutex_lock(&lock);
    LIST_FOREACH (caller, &callers, link)
        used |= atomic_load(&caller->using) == socket;
    pthread_mutex_unlock(&lock);
    return used;
}

unsigned callers_cached_buffers(void)
{
    const struct caller *caller;
    unsigned buffers = 0;

    pthread_mutex_lock(&lock);
    LIST_FOREACH (caller, &callers, link)
        if (caller->cache)
            buffers += __atomic_load_n(&caller->cache->len, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&lock);
    return buffers;
}

void callers_release_caches(void)
{
    struct caller *caller;

    pthread_mutex_lock(&lock);
    LIST_FOREACH (caller, &callers, link)
        release_cache(caller);
    pthread_mutex_unlock(&lock);
}

SLOW_PATH void caller_make_cache(struct caller *self, struct rte_mempool *pool)
{
    pthread_mutex_lock(&lock);
    if (cache_count < MAX_CACHES)
        self->cache = rte_mempool_cache_create(CACHE_SIZE, SOCKET_ID_ANY);
    cache_count += self->cache != NULL;
    self->cache_denied = !self->cache;
    self->pool = pool;
    pthread_mutex_unlock(&lock);
}
