/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Noticing what has come to the twins. All are in one epoll set. A caller that spins looks at it
 * now and then, and a thread sleeps on it for those that do not.
 */
#pragma once

#include "poller/engine/engine.h"

struct socket;

/* When a caller should look next. Never, while there has been no twin. */
extern _Atomic uint64_t noticer_due_at;

/* With the table's lock held. The first starts the thread if need be. */
int noticer_add(struct socket *socket);
void noticer_remove(struct socket *socket);
void noticer_stop(void);

/* Has the socket's senders woken when its full twin has room again. */
void noticer_await_room(struct socket *socket);

/* With at least the first engine's lock held. */
void noticer_look(struct engine *engine);

void noticer_try_to_look(struct engine *engine, uint64_t now);
void noticer_look_if_needed(struct engine *engine);

static inline void noticer_look_if_due(struct engine *engine, uint64_t now)
{
    if (unlikely(now >= load_relaxed(&noticer_due_at)))
        noticer_try_to_look(engine, now);
}

/* Before a call answers without waiting: what has reached a twin by now must count. */
static inline void noticer_catch_up(struct engine *engine)
{
    if (unlikely(load_acquire(&noticer_due_at) != UINT64_MAX))
        noticer_look_if_needed(engine);
}
