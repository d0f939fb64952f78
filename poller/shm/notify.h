/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Telling epoll sets and the kernel that a socket has changed. A socket that is in no set and has
 * no readiness descriptor pays one test at each of these. All need the engine's lock.
 */
#pragma once

#include "poller/shm/engine.h"

#include <poll.h>

/* poll()'s bits, which epoll's equal. */
enum {
    EVENTS_READABLE = POLLIN | POLLPRI | POLLRDNORM | POLLRDBAND,
    EVENTS_WRITABLE = POLLOUT | POLLWRNORM | POLLWRBAND,
};

/* In `is_ready`: its marker has died, perhaps before it listed the item. */
enum { EPITEM_IN_DOUBT = 2 };

/* One socket in one set. */
struct epitem {
    LIST_ENTRY(epitem) in_sock;
    struct ready_list *set;
    struct epitem *next_ready;
    _Atomic uint32_t interest;
    _Atomic uint8_t is_ready;
    struct item *item; /* in the memory of the set's process */
};

/* The engine's side of an epoll set. */
struct ready_list {
    /* The items that may have become ready, newest first. The set's owner takes all at once. */
    _Atomic(struct epitem *) ready;
    uint32_t wake_bit;
    struct readyfd readyfd;
    struct epitem alarm; /* is listed when some item has become EPITEM_IN_DOUBT */
};

static inline void sock_add_epitem(struct sock *sock, struct epitem *epitem)
{
    LIST_INSERT_HEAD(&sock->epitems, epitem, in_sock);
    if (epitem->set->readyfd.doorbell)
        atomic_fetch_add(&sock->readyfds, 1);
}

static inline void sock_remove_epitem(struct sock *sock, struct epitem *epitem)
{
    LIST_REMOVE(epitem, in_sock);
    if (epitem->set->readyfd.doorbell)
        atomic_fetch_sub(&sock->readyfds, 1);
}

void notify_readyfds(struct engine *engine, struct sock *sock, uint32_t events);
void notify_epitems(struct engine *engine, struct sock *sock, uint32_t events);

/* After a death amid those. */
void notify_repair(struct engine *engine);

/* Call the first before the change can be seen (see struct readyfd), and the second after it. */

static inline void notify_before(struct engine *engine, struct sock *sock, uint32_t events)
{
    if (unlikely(load_relaxed(&sock->readyfds) > 0))
        notify_readyfds(engine, sock, events);
}

static inline void notify_after(struct engine *engine, struct sock *sock, uint32_t events)
{
    if (!LIST_EMPTY(&sock->epitems))
        notify_epitems(engine, sock, events);
}

/* Datagrams have left the socket. */
static inline void notify_sent(struct engine *engine, struct sock *sock)
{
    notify_before(engine, sock, EVENTS_WRITABLE);
    notify_after(engine, sock, EVENTS_WRITABLE);
}
