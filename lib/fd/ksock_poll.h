/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The process-wide part of the kernel socket interface (lib/socket/ksock.h): a waiting caller polls
 * all kernel sockets at once. Until the first one exists, that costs a load and a branch.
 */
#pragma once

#include "poller/engine/datapath.h"

#define KSOCK_POLL_NEVER UINT64_MAX

struct ksock_poller {
    _Atomic uint64_t due_at; /* when a spinning caller should poll next */
    void (*try_poll)(struct engine *engine, uint64_t now);
    void (*catch_up)(struct engine *engine);
};

extern struct ksock_poller ksock_poller;

static inline void ksock_poll_if_due(struct engine *engine, uint64_t now)
{
    if (unlikely(now >= load_acquire(&ksock_poller.due_at)))
        ksock_poller.try_poll(engine, now);
}

/* Before a call answers without waiting: what has reached a kernel socket by now must count. */
static inline void ksock_catch_up(struct engine *engine)
{
    if (unlikely(load_acquire(&ksock_poller.due_at) != KSOCK_POLL_NEVER))
        ksock_poller.catch_up(engine);
}
