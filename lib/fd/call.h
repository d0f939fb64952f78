/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The start and end of the application's calls. Between them the thread's hazard pointer, `using`,
 * keeps the object and the instance alive. It is a plain store: close and cleanup fence for it with
 * membarrier().
 */
#pragma once

#include "lib/fd/caller.h"
#include "lib/fd/descriptor.h"
#include "poller/engine/datapath.h"

struct call {
    struct caller *self;
    union {
        struct object *object;
        struct socket *socket;
        struct set *set;
    };
    struct shared *shared; /* NULL if the call is offline */
    bool is_foreign;       /* why it did not begin: the descriptor is the kernel's */
    bool is_lost;          /* see call_resume(); it may touch neither its object nor `shared` */
    bool holds_signals;    /* see call_hold_signals() */
    sigset_t own_mask;     /* the thread's, while it does */
};

/* The public edge: turns a negative errno into -1 and errno. */
static inline ssize_t public_result(ssize_t result)
{
    if (likely(result >= 0))
        return result;
    errno = (int)-result;
    return -1;
}

/*
 * Begins a call on one of our sockets or sets, which call_end() must end. False if it is foreign,
 * or else with errno set. A call on a set may be offline: begun while no instance runs.
 */
bool call_begin(struct call *call, int fd, enum object_kind kind);

/* The same for a call on no one object, which may be offline too. */
bool call_begin_on_instance(struct call *call);

/* For an offline call: sets `shared` if an instance has started meanwhile. */
void call_attach(struct call *call);

/* Whether any of the next three may hold. */
bool call_is_disturbed(const struct call *call);

/* Whether udpdk_cleanup() is waiting for the call. */
bool call_must_end(const struct call *call);

/* Whether the instance has failed, or cannot serve the call's socket. */
bool call_is_down(const struct call *call);

/*
 * Whether a pause is waiting for the call, or a move is due. The second lets that happen, with no
 * lock held. The call may then be lost, or be in another instance.
 */
bool call_must_yield(const struct call *call);
void call_yield(struct call *call);

/*
 * Blocks signals until the call's end, except while it sleeps. A handler that ran elsewhere
 * would go unnoticed and leave the call blocked, or jump out from under a lock. It costs two system
 * calls, so only a long wait does it, and every call of a thread that expects such a jump.
 */
void call_hold_signals(struct call *call);
void call_release_signals(const struct call *call);

static inline ssize_t call_end(const struct call *call, ssize_t result)
{
    store_release(&call->self->using, NULL);
    if (unlikely(load_relaxed(&call->object->is_orphan)))
        object_reap(call->object);
    if (unlikely(call->holds_signals))
        call_release_signals(call);
    return public_result(result);
}

/*
 * False if the thread is in a signal handler that has interrupted a running call. An earlier call
 * that was asleep is evicted instead, since cancellation or longjmp() may keep it from ever going
 * on.
 */
bool call_may_begin(void);

/* What a sleeping call remembers, in case it is evicted and then does go on. */
struct call_mark {
    uint64_t serial;
    uint32_t epoch;
};

struct call_mark call_mark(const struct call *call);

/* Begins an evicted call again, and sets `is_lost` if its object or instance is gone. */
void call_resume(struct call *call, struct call_mark mark);

/* A call that holds the table's lock throughout. The first sets errno if it fails. */
bool call_lock_table(void);
int call_unlock_table(int result);

/* fcntl()'s F_DUPFD and F_DUPFD_CLOEXEC, as a whole call on any descriptor. */
int call_duplicate(int fd, int command, int lowest);

/* NULL while udpdk is not running. It cannot change while the table's lock is held. */
struct shared *calls_instance(void);

/* A client moves its sockets when its owner has gone, and when one is back. */
#define NO_MOVE UINT64_MAX

/* Has the mover run in the first call from this time on. Zero also wakes the sleepers for it. */
void calls_schedule_move(uint64_t at_ns);
uint64_t calls_next_move_ns(void);

/* ---- With the table's lock held. ---- */

/* It runs with that lock held, and must schedule the next move. NULL for none. */
void calls_set_mover(void (*move)(void));

/* The child of a vfork() has this process's memory, but descriptors of its own, and never moves. */
void calls_move_only_here(void);

/* Returns whether one was due. call_lock_table() has done this already. */
bool calls_move_if_due(void);

/*
 * Between these, no other thread uses the instance or holds a lock of the library's, and signals
 * are blocked. Calls go on in `shared`.
 */
void calls_pause(void);
void calls_resume(struct shared *shared);

void calls_start(struct shared *shared);

/* Returns once no call uses the instance. */
void calls_stop(void);

/* In the child of a fork that cannot be a client. */
void calls_disown(void);
