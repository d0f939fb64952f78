/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/caller.h"

#include "lib/base/thread.h"
#include "lib/fd/call.h"
#include "lib/fd/interrupt.h"

#include <pthread.h>
#include <stdlib.h>

/* An outgrown one is kept: the call that a signal handler has interrupted may still name it. */
struct scratch {
    struct scratch *outgrown;
    size_t count;
    struct pollfd entries[];
};

_Thread_local struct caller *this_caller FAST_TLS;

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key;
static bool have_key;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, caller) callers;
static unsigned callers_seen;

static void discard(struct caller *caller)
{
    LIST_REMOVE(caller, link);
    handlers_release(&caller->handlers);
    for (struct scratch *next; caller->scratch; caller->scratch = next) {
        next = caller->scratch->outgrown;
        free(caller->scratch);
    }
    free(caller->send_state);
    free(caller);
}

static void on_thread_exit(void *value)
{
    struct caller *self = value;

    call_may_begin(); /* ends the call in which the thread was cancelled */
    this_caller = NULL;
    pthread_mutex_lock(&lock);
    buffers_release(&self->buffers);
    discard(self);
    pthread_mutex_unlock(&lock);
}

void callers_before_fork(void)
{
    pthread_mutex_lock(&lock);
}

void callers_after_fork_in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* Caches and sleeps lie in memory that the child shares with its parent. Its routes hold IP ids. */
void callers_after_fork_in_child(void)
{
    for (struct caller *caller = LIST_FIRST(&callers), *next; caller; caller = next) {
        next = LIST_NEXT(caller, link);
        if (caller != this_caller)
            discard(caller);
    }
    if (this_caller) {
        this_caller->buffers = (struct buffer_cache){0};
        this_caller->sleep.place = SLEEP_UNANNOUNCED;
        this_caller->sleep.queue = NULL;
        if (!load_relaxed(&this_caller->using)) {
            free(this_caller->send_state);
            this_caller->send_state = NULL;
        }
        handlers_release(&this_caller->handlers);
    }
    pthread_mutex_unlock(&lock);
}

static void make_key(void)
{
    have_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

static NOINLINE struct caller *register_thread(void)
{
    pthread_once(&key_once, make_key);

    struct caller *self = have_key ? calloc(1, sizeof(*self)) : NULL;

    if (!self || pthread_setspecific(exit_key, self) != 0) {
        free(self);
        return NULL;
    }
    self->handlers.fd = -1;
    interrupts_init_thread(self);
    pthread_mutex_lock(&lock);
    self->number = callers_seen++;
    LIST_INSERT_HEAD(&callers, self, link);
    pthread_mutex_unlock(&lock);
    this_caller = self;
    return self;
}

struct caller *caller_self(void)
{
    return likely(this_caller) ? this_caller : register_thread();
}

bool caller_is_real_time(struct caller *self, uint64_t now)
{
    if (unlikely(!within_ms(now, self->policy_read_at, TIMER_PERIOD_MS))) {
        self->policy_read_at = now;
        self->is_real_time = thread_is_real_time();
    }
    return self->is_real_time;
}

struct pollfd *caller_scratch(struct caller *self, size_t count)
{
    if (!self->scratch || self->scratch->count < count) {
        struct scratch *larger = malloc(sizeof(*larger) + 2 * count * sizeof(struct pollfd));

        if (!larger)
            return NULL;
        larger->outgrown = self->scratch;
        larger->count = 2 * count;
        self->scratch = larger;
    }
    return self->scratch->entries;
}

bool callers_any(bool (*test)(struct caller *caller, const void *context), const void *context)
{
    struct caller *caller;
    bool any = false;

    pthread_mutex_lock(&lock);
    LIST_FOREACH (caller, &callers, link)
        any |= test(caller, context);
    pthread_mutex_unlock(&lock);
    return any;
}

/* The list has the highest number first. */
void callers_await(bool (*is_busy)(struct caller *caller, const void *context), const void *context,
                   unsigned pause_us)
{
    for (unsigned awaited = UINT_MAX;; sleep_us(pause_us)) {
        struct caller *caller;

        pthread_mutex_lock(&lock);
        LIST_FOREACH (caller, &callers, link)
            if (caller->number <= awaited && is_busy(caller, context))
                break;
        awaited = caller ? caller->number : 0;
        pthread_mutex_unlock(&lock);
        if (!caller)
            return;
    }
}

void callers_release_caches(void)
{
    struct caller *caller;

    pthread_mutex_lock(&lock);
    LIST_FOREACH (caller, &callers, link)
        buffers_release(&caller->buffers);
    pthread_mutex_unlock(&lock);
}
