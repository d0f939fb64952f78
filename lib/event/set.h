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

/* A socket in a set. */
struct item {
    struct epitem *epitem; /* its half in shared memory; NULL while the set is detached */
    struct set *set;
    struct socket *socket;
    int fd; /* under which it was added */
    struct epoll_event event;
    bool has_fired; /* with EPOLLONESHOT */
    bool is_listed;
    TAILQ_ENTRY(item) in_ready;
    bool has_news; /* these two are under items.c's lock for news */
    STAILQ_ENTRY(item) in_news;
    LIST_ENTRY(item) in_set;
    LIST_ENTRY(item) in_socket;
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
    _Atomic bool has_news;
    _Atomic bool is_pollable;
    _Atomic(struct ready_list *) ready_list; /* from the first item until the instance ends */

    /* Guards what follows and the readiness descriptor. Items come and go with the table's lock
     * held too. */
    pthread_mutex_t lock;
    struct engine *engine; /* while `ready_list` is set */
    bool is_open;
    bool has_seen_failure;
    bool watches_ksocks;      /* the kernel's half holds their set */
    STAILQ_HEAD(, item) news; /* see items_notify() */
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

/* ---- set.c ---- */

/* In the child of any fork. The second is for one that cannot be a client: the sets lose their
 * sockets. */
void sets_after_fork(void);
void sets_disown(void);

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

/*
 * With calls paused. The first forgets all sets' halves in shared memory. The second makes them
 * anew in the instance that the sockets are in by then. The kernel's halves may be a parent's too.
 */
void sets_detach(bool are_inherited);
int sets_reattach(void);

void sets_start(void);
void sets_prepare_to_stop(void);
void sets_stop(void);

/* ---- items.c. The first two need the table's lock, and the others the set's. ---- */

/* epoll_ctl() for a socket. */
int items_control(struct set *set, int operation, struct socket *socket, int fd,
                  const struct epoll_event *event);
void sets_forget_socket(struct socket *socket);

/* Moves the socket's items to the kernel's halves of their sets. With the table's lock. */
void sets_release_socket(struct socket *socket);

/* These three also need the table's. */
void items_remove_all(struct set *set);
void items_detach(struct set *set);
int items_reattach(struct set *set);

/* Reports up to `room` events, and returns how many. */
int items_report(struct set *set, struct epoll_event *events, int room);

void items_settle_readyfd(struct set *set);

/* Whoever polls a set with a readiness descriptor must be woken for the kernel sockets too. */
void items_watch_ksocks(struct set *set, bool on);

/* With no lock: as notify_epitems(), for a kernel socket's events. Returns the bits to wake. */
uint32_t items_notify(struct socket *socket, uint32_t events);

/* With no lock either. */
bool items_have_socket(struct socket *socket, const void *set);
