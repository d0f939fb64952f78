/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/fd/call.h"

#include "lib/fd/interrupt.h"
#include "poller/base/membarrier.h"

#include <pthread.h>

enum {
    STOP_POLL_US = 50,
    /* A sleeper that takes longer to wake is in a signal handler, or has jumped out of one. */
    STOP_PATIENCE_MS = 1000,
};

static _Atomic(struct shared *) running;
static _Atomic(struct shared *) undisturbed; /* the same, unless a pause or a move is at hand */
static _Atomic bool is_paused;
static sigset_t mask_before_pause;
static void (*_Atomic mover)(void);
static _Atomic uint64_t next_move_ns = NO_MOVE;
static _Atomic pid_t moving_process;
static _Atomic uint32_t epoch; /* counts the instances that have ended */
static struct object no_object;
static struct call table_call; /* of the thread in call_lock_table() */

/* Ends a call that is asleep. False if it is not. */
static NOINLINE bool evict(struct caller *caller)
{
    if (!sleep_seize(&caller->sleep))
        return false;
    atomic_store(&caller->using, NULL);
    sleep_release(&caller->sleep);
    return true;
}

static NOINLINE bool end_earlier_call(struct caller *self)
{
    struct object *object = atomic_load(&self->using);

    if (!evict(self))
        return !atomic_load(&self->using);
    if (load_relaxed(&object->is_orphan))
        object_reap(object);
    return true;
}

static bool is_idle(struct caller *self)
{
    return likely(!load_relaxed(&self->using)) || end_earlier_call(self);
}

/* Gives the call its thread. False, with errno set, if that is not free for a new call. */
static bool claim_thread(struct call *call)
{
    struct caller *self = call->self = caller_self();

    call->is_lost = call->holds_signals = false;
    if (unlikely(!self)) {
        errno = ENOMEM;
        return false;
    }
    if (likely(self->handlers.calls_until_check > 0))
        self->handlers.calls_until_check--;
    else
        call_hold_signals(call);
    if (likely(is_idle(self)))
        return true;
    if (call->holds_signals)
        call_release_signals(call);
    errno = EDEADLK;
    return false;
}

bool call_may_begin(void)
{
    return !table_is_mine() && (!caller_self() || is_idle(caller_self()));
}

/* The holder of the table's lock may be waiting for the call, so that lets go of its object. */
static NOINLINE void await_table(struct call *call)
{
    call_hold_signals(call);
    atomic_store(&call->self->using, NULL);
    table_lock();
    calls_move_if_due();
    table_unlock();
}

/* Sets the hazard pointer. Either a close, a pause or a cleanup sees it, or we see that one has
 * begun. */
void call_attach(struct call *call)
{
    for (;; await_table(call)) {
        store_relaxed(&call->self->is_offline, false);
        atomic_store(&call->self->using, call->object);
        if (likely(!atomic_load(&is_paused)) || table_is_mine())
            break;
    }
    call->shared = atomic_load(&running);
    if (unlikely(!call->shared))
        store_release(&call->self->is_offline, true);
}

static bool move_is_due(const struct shared *shared)
{
    uint64_t at_ns = atomic_load(&next_move_ns);

    return shared && load_relaxed(&mover) &&
           (at_ns == NO_MOVE ? load_relaxed(&shared->failed) : clock_monotonic_ns() >= at_ns) &&
           getpid() == load_relaxed(&moving_process);
}

bool call_is_disturbed(const struct call *call)
{
    return load_relaxed(&undisturbed) != call->shared || load_relaxed(&call->shared->failed) ||
           call->object->is_down;
}

bool call_is_down(const struct call *call)
{
    return load_relaxed(&call->shared->failed) || call->object->is_down;
}

bool call_must_yield(const struct call *call)
{
    return (atomic_load(&is_paused) || move_is_due(call->shared)) && !table_is_mine();
}

static void attach_after_move(struct call *call)
{
    call_attach(call);
    if (unlikely(move_is_due(call->shared)) && !table_is_mine()) {
        await_table(call);
        call_attach(call);
    }
}

static int check_instance(const struct call *call, enum object_kind kind)
{
    if (kind != OBJECT_SOCKET)
        return 0;
    if (unlikely(!call->shared))
        return descriptors_are_disowned() ? -ENETDOWN : -EBADF;
    return call_is_down(call) ? -ENETDOWN : 0;
}

static NOINLINE bool begin_slowly(struct call *call, int fd, enum object_kind kind)
{
    for (;; call_end(call, 0)) {
        call->object = descriptor_find(fd);
        call->is_foreign = !call->object || load_relaxed(&call->object->kind) != kind;
        if (unlikely(call->is_foreign))
            return false;
        if (unlikely(!claim_thread(call)))
            return false;
        attach_after_move(call);
        /* Not descriptor_find(), which waits for a close that may be waiting for this call. */
        if (likely(atomic_load(descriptor_entry(fd)) == call->object))
            break;
    }

    int result = check_instance(call, kind);

    if (unlikely(result < 0)) {
        call_end(call, 0);
        errno = -result;
    }
    return result == 0;
}

bool call_begin(struct call *call, int fd, enum object_kind kind)
{
    struct caller *self = this_caller;
    table_entry *entry = descriptor_entry(fd);
    struct object *object = likely(entry) ? load_relaxed(entry) : NULL;

    if (unlikely(!object || !self || load_relaxed(&self->using) ||
                 self->handlers.calls_until_check == 0))
        return begin_slowly(call, fd, kind);
    self->handlers.calls_until_check--;
    store_relaxed(&self->is_offline, false);
    store_relaxed(&self->using, object);
    fence_light(); /* in place of call_attach()'s fence; close_object() and calls_stop() pay */
    call->self = self;
    call->object = object;
    call->shared = load_acquire(&undisturbed);
    call->is_lost = call->holds_signals = false;
    if (likely(load_acquire(entry) == object && load_relaxed(&object->kind) == kind &&
               call->shared && !call_is_down(call)))
        return true;
    call_end(call, 0);
    return begin_slowly(call, fd, kind);
}

bool call_begin_on_instance(struct call *call)
{
    call->object = &no_object;
    call->shared = NULL;
    call->is_foreign = false;
    if (!claim_thread(call))
        return false;
    attach_after_move(call);
    return true;
}

NOINLINE void call_hold_signals(struct call *call)
{
    sigset_t all;

    if (call->holds_signals)
        return;
    signals_fill_blockable(&all);
    sigemptyset(&call->own_mask);
    pthread_sigmask(SIG_BLOCK, &all, &call->own_mask);
    call->holds_signals = true;
    handlers_check_for_jumps(&call->self->handlers, &call->own_mask);
}

NOINLINE void call_release_signals(const struct call *call)
{
    pthread_sigmask(SIG_SETMASK, &call->own_mask, NULL);
}

bool call_must_end(const struct call *call)
{
    return load_relaxed(&running) != call->shared;
}

struct call_mark call_mark(const struct call *call)
{
    return (struct call_mark){load_relaxed(&call->object->serial), load_relaxed(&epoch)};
}

void call_resume(struct call *call, struct call_mark mark)
{
    const struct shared *before = call->shared;

    call_attach(call);
    call->is_lost = (before && (!call->shared || atomic_load(&epoch) != mark.epoch)) ||
                    atomic_load(&call->object->serial) != mark.serial ||
                    (mark.serial == 0 && call->object != &no_object);
}

NOINLINE void call_yield(struct call *call)
{
    struct call_mark mark = call_mark(call);

    await_table(call);
    call_resume(call, mark);
}

bool call_lock_table(void)
{
    struct call call = {0};

    if (table_is_mine()) {
        errno = EDEADLK;
        return false;
    }
    if (!claim_thread(&call))
        return false;
    store_relaxed(&call.self->is_offline, true);
    store_release(&call.self->using, &no_object);
    table_lock();
    table_call = call;
    calls_move_if_due();
    return true;
}

int call_unlock_table(int result)
{
    struct call call = table_call;

    table_unlock();
    store_release(&call.self->using, NULL);
    if (call.holds_signals)
        call_release_signals(&call);
    return (int)public_result(result);
}

struct shared *calls_instance(void)
{
    return atomic_load(&running);
}

static void set_running(struct shared *shared)
{
    atomic_store(&running, shared);
    atomic_store(&undisturbed, shared);
    if (atomic_load(&next_move_ns) != NO_MOVE)
        atomic_store(&undisturbed, NULL);
}

void calls_start(struct shared *shared)
{
    fence_heavy(); /* the first is slow, and must not fall to a send */
    set_running(shared);
}

static bool uses_instance(struct caller *caller, const void *is_overdue)
{
    return atomic_load(&caller->using) && !atomic_load(&caller->is_offline) &&
           !(*(const bool *)is_overdue && evict(caller));
}

static void await_calls(struct shared *shared)
{
    uint64_t start = clock_now();

    atomic_store(&undisturbed, NULL);
    fence_heavy(); /* pairs with call_begin() */
    for (bool is_overdue = false; callers_any(uses_instance, &is_overdue);) {
        sleepers_wake(&shared->sleepers, WAKE_ALL);
        sleep_us(STOP_POLL_US);
        is_overdue = !within_ms(clock_now(), start, STOP_PATIENCE_MS);
    }
}

void calls_stop(void)
{
    await_calls(atomic_exchange(&running, NULL));
    atomic_fetch_add(&epoch, 1);
    interrupts_stop();
}

void calls_pause(void)
{
    sigset_t all;

    signals_fill_blockable(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask_before_pause);
    atomic_store(&is_paused, true);
    await_calls(atomic_load(&running));
}

void calls_resume(struct shared *shared)
{
    set_running(shared);
    atomic_store(&is_paused, false);
    pthread_sigmask(SIG_SETMASK, &mask_before_pause, NULL);
}

void calls_move_only_here(void)
{
    atomic_store(&moving_process, getpid());
}

void calls_set_mover(void (*move)(void))
{
    atomic_store(&mover, move);
    atomic_store(&next_move_ns, NO_MOVE);
}

void calls_schedule_move(uint64_t at_ns)
{
    struct shared *shared = atomic_load(&running);

    atomic_store(&next_move_ns, at_ns);
    if (at_ns != NO_MOVE)
        atomic_store(&undisturbed, NULL);
    if (at_ns == 0 && shared)
        sleepers_wake(&shared->sleepers, WAKE_ALL);
}

uint64_t calls_next_move_ns(void)
{
    return atomic_load(&next_move_ns);
}

bool calls_move_if_due(void)
{
    bool is_due = move_is_due(atomic_load(&running));

    if (is_due)
        mover();
    return is_due;
}

void calls_disown(void)
{
    set_running(NULL);
    descriptors_disown();
}
