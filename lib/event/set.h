/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Epoll sets. Each has two halves: a kernel epoll set for the kernel's descriptors, and a list of
 * udpdk's sockets. A nested set counts as a kernel descriptor, and gets a readiness descriptor (an
 * eventfd in its kernel half) so that the kernel sees its sockets too.
 */
#pragma once

#include "lib/fd/instance_ops.h"
#include "lib/socket/socket.h"
#include "poller/engine/datapath.h"

#include <sys/epoll.h>

/* A socket in a set. It lies in shared memory, since the engine links its `epitem`. */
struct item {
    struct epitem epitem;
    struct set *set;
    struct socket *socket;
    int fd; /* under which it was added */
    struct epoll_event event;
    bool is_listed;
    TAILQ_ENTRY(item) in_ready;
    LIST_ENTRY(item) in_set;
};

struct set {
    struct object object;
    int kernel_set;                  /* a descriptor of our own for it */
    _Atomic unsigned kernel_members; /* an upper bound: close() removes one unseen */
    _Atomic unsigned waits;          /* its parity tells which half is polled first */
    _Atomic unsigned direct_waiters; /* see direct.c */
    _Atomic bool has_nested;
    _Atomic bool has_items;
    _Atomic bool has_listed;
    _Atomic bool is_pollable;
    _Atomic(struct ready_list *) ready_list; /* from the first item until the instance ends */

    /* Guards what follows and the readiness descriptor. Items come and go with the table's lock
     * held too. */
    pthread_mutex_t lock;
    struct engine *engine; /* while `ready_list` is set */
    bool is_open;
    bool has_seen_failure;
    LIST_HEAD(, item) items;
    TAILQ_HEAD(, item) ready; /* items that may be ready, in the order of reporting */
};

static inline bool set_has_udpdk_members(const struct set *set)
{
    return atomic_load(&set->has_items) || atomic_load(&set->has_nested);
}

/* ---- direct.c ---- */

/* epoll_pwait() on a set without those. -EAGAIN if it has got one: `*timeout` is what is left. */
int set_wait_directly(struct set *set, int fd, struct epoll_event *events, int room, int *timeout,
                      const sigset_t *mask);

/* With the table's lock held, when the set may have got a member of udpdk's. */
void set_wake_direct_waiters(struct set *set);

/* ---- release.c ---- */

/* Installs the handlers that take the table's lock around a fork. Call it after caller_self(). */
void sets_watch_forks(void);

/* The rest need the table's lock. */

unsigned fork_count(void);

/* Moves the socket's items to the kernel's halves of their sets. */
void sets_release_socket(struct socket *socket);

/* struct object's `inherit`. */
void sets_inherit(struct object *object);

/* ---- set.c ---- */

/* In the child of a fork: every set keeps only its kernel's half. */
void sets_disown(void);

/* In the child too, even if udpdk has never run: its parent's instance is not its own. */
void sets_renew_start_signal(void);

uint32_t set_wake_bit(const struct set *set);

/* Takes the events of readiness descriptors out of what the kernel has reported. Returns how many
 * are left. */
int sets_strip_readyfds(struct epoll_event *events, int count);

/* A descriptor that is readable while an instance runs, once a set has been made. */
int sets_start_signal(void);

/* Brings all sets' readiness descriptors up to date, before the kernel polls them. */
void sets_settle(void);

/* Turns UDPDK_POLLABLE on, as a whole call. Does nothing unless `fd` is a set. */
int set_enable_readyfd(int fd);

/* The rest of these need the table's lock. */

int set_make_pollable(struct set *set, bool on);

/* Gives the set its half in shared memory, unless it has it. */
int set_attach(struct set *set, struct engine *engine);

void sets_start(void);
void sets_prepare_to_stop(void);
void sets_stop(void);

/* ---- items.c. The first two need the table's lock, and the others the set's. ---- */

/* epoll_ctl() for a socket. */
int items_control(struct set *set, int operation, struct socket *socket, int fd,
                  const struct epoll_event *event);
void sets_forget_socket(struct socket *socket);

/* Also needs the table's. */
void items_remove_all(struct set *set);

/* Reports up to `room` events, and returns how many. */
int items_report(struct set *set, struct epoll_event *events, int room);

void items_settle_readyfd(struct set *set);
