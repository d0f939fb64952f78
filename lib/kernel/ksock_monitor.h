/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Noticing what has come to the kernel sockets. All are in one epoll set. A caller that spins looks
 * at it now and then, and a thread sleeps on it for those that do not.
 */
#pragma once

#include "poller/engine/engine.h"

struct socket;

/* When a caller should look next. Never, while there has been no kernel socket. */
extern _Atomic uint64_t ksock_monitor_due_at;

/* With the table's lock held. The first starts the thread if need be. */
int ksock_monitor_add(struct socket *socket);
void ksock_monitor_remove(struct socket *socket);
void ksock_monitor_stop(void);

/* Has the socket's senders woken when its full kernel socket has room again. */
void ksock_monitor_await_room(struct socket *socket);

/* With at least the first engine's lock held. */
void ksock_monitor_look(struct engine *engine);

void ksock_monitor_try_to_look(struct engine *engine, uint64_t now);
void ksock_monitor_look_if_needed(struct engine *engine);

static inline void ksock_monitor_look_if_due(struct engine *engine, uint64_t now)
{
    if (unlikely(now >= load_relaxed(&ksock_monitor_due_at)))
        ksock_monitor_try_to_look(engine, now);
}

/* Before a call answers without waiting: what has reached a kernel socket by now must count. */
static inline void ksock_monitor_catch_up(struct engine *engine)
{
    if (unlikely(load_acquire(&ksock_monitor_due_at) != UINT64_MAX))
        ksock_monitor_look_if_needed(engine);
}
