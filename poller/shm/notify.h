/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Telling epoll sets and the kernel that a socket has changed. A socket that is in no set and has
 * no beacon pays one test at each of these. All need the engine's lock.
 */
#pragma once

#include "poller/engine/engine.h"

#include <poll.h>

/* poll()'s bits, which epoll's equal. */
enum {
    EVENTS_READABLE = POLLIN | POLLPRI | POLLRDNORM | POLLRDBAND,
    EVENTS_WRITABLE = POLLOUT | POLLWRNORM | POLLWRBAND,
};

/* The engine's side of an epoll set. */
struct watch_set {
    /* The watches that may have become ready, newest first. The set's owner takes all at once. */
    _Atomic(struct watch *) stirred;
    uint32_t wake_bit;
    struct beacon beacon;
};

/* One socket in one set. */
struct watch {
    LIST_ENTRY(watch) in_channel;
    struct watch_set *set;
    struct watch *next_stirred;
    _Atomic uint32_t interest;
    _Atomic bool is_stirred;
};

void notify_beacons(struct engine *engine, struct channel *channel, uint32_t events);
void notify_watches(struct engine *engine, struct channel *channel, uint32_t events);

/* Call the first before the change can be seen (see struct beacon), and the second after it. */

static inline void notify_before(struct engine *engine, struct channel *channel, uint32_t events)
{
    if (unlikely(load_relaxed(&channel->beacons) > 0))
        notify_beacons(engine, channel, events);
}

static inline void notify_after(struct engine *engine, struct channel *channel, uint32_t events)
{
    if (!LIST_EMPTY(&channel->watches))
        notify_watches(engine, channel, events);
}

/* Datagrams have left the socket. */
static inline void notify_sent(struct engine *engine, struct channel *channel)
{
    notify_before(engine, channel, EVENTS_WRITABLE);
    notify_after(engine, channel, EVENTS_WRITABLE);
}
