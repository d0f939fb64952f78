/* SPDX-License-Identifier: BSD-3-Clause */
/* What the library keeps for each application thread. */
#pragma once

#include "lib/fd/buffers.h"
#include "lib/fd/signals.h"
#include "lib/fd/sleep.h"
#include "poller/base/atomic.h"
#include "poller/base/compiler.h"
#include "poller/base/spin.h"

#include <stdbool.h>
#include <sys/queue.h>
#include <sys/uio.h>

struct biased_lock;
struct object;

struct caller {
    /* The hazard pointer: the object of the call in progress. See call.h. */
    _Atomic(struct object *) using;
    _Atomic(struct biased_lock *) biased; /* the one that it holds without the mutex */
    _Atomic bool is_offline;              /* that call does not touch the instance */
    bool is_real_time;
    bool waits_long;             /* its last wait was long, so the next blocks signals at once */
    bool has_woken_peer;         /* so its next wait does not spin; see lib/peer/send.c */
    unsigned number;             /* threads are numbered as they come */
    unsigned sends_in_a_row;     /* see lib/socket/pacing.h; a wait resets it */
    unsigned clockless_receives; /* that may follow before one must poll the port again */
    uint64_t next_cookie;        /* see lib/socket/zc.h */
    uint64_t policy_read_at;
    uint64_t interrupt_seen_ns; /* see interrupt.h */
    uint64_t last_poll_seen; /* an engine's `polled_at`, and since when this thread has known it */
    uint64_t last_poll_seen_at;
    struct spin_policy spin;
    struct buffer_cache buffers;
    struct sleep sleep;
    struct handlers handlers;
    struct scratch *scratch;
    LIST_ENTRY(caller) link;
    struct send_state *send_state;      /* lib/socket's; NULL until its first send */
    struct rte_mbuf *batch[UIO_MAXIOV]; /* never kept over a wait */
};

/* The calling thread's, or NULL before its first call. */
extern _Thread_local struct caller *this_caller FAST_TLS;

/* The same, made if need be. NULL if memory is short. */
struct caller *caller_self(void);

/* Whether the calling thread has a real-time policy, as of at most a timer period ago. */
bool caller_is_real_time(struct caller *self, uint64_t now);

/* Room that a cancelled call cannot leak. A later request may reuse it. NULL if memory is short. */
struct pollfd *caller_scratch(struct caller *self, size_t count);

/* Whether `test` holds for any thread. It is tried on all, and must not wait. */
bool callers_any(bool (*test)(struct caller *caller, const void *context), const void *context);

/* Waits until each thread has been seen not to be busy. They may call callers_any() meanwhile. */
void callers_await(bool (*is_busy)(struct caller *caller, const void *context), const void *context,
                   unsigned pause_us);

void callers_before_fork(void);
void callers_after_fork_in_parent(void);
void callers_after_fork_in_child(void);

/* Returns all caches to their pool. No call may be in progress. */
void callers_release_caches(void);
