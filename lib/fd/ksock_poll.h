/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The process-wide part of the kernel socket interface (lib/socket/ksock.h). One of the kernel's
 * epoll sets holds all kernel sockets, and a client's connection to its owner. No thread watches
 * it: callers poll it now and then, and every sleep includes it.
 */
#pragma once

#include "poller/engine/datapath.h"

#define KSOCK_POLL_NEVER UINT64_MAX

struct ksock_poller {
    _Atomic uint64_t due_at;   /* when a spinning caller should poll next */
    _Atomic uint64_t stale_at; /* when any caller should */
    _Atomic bool has_sockets;
    _Atomic bool has_peers; /* see lib/socket/peer.h */
    _Atomic int fd;         /* the set, or -1 */
    void (*try_poll)(void);
    void (*catch_up)(void);
    /* The same for a caller that has just polled `fd` itself. Returns whether there was news. */
    bool (*catch_up_if)(bool is_readable);
};

extern struct ksock_poller ksock_poller;

static inline void ksock_poll_if_due(uint64_t now)
{
    if (unlikely(now >= load_acquire(&ksock_poller.due_at)))
        ksock_poller.try_poll();
}

/* For a call that need not wait, and would otherwise never hear from the kernel. */
static inline void ksock_poll_if_stale(uint64_t now)
{
    if (unlikely(now >= load_acquire(&ksock_poller.stale_at)))
        ksock_poller.try_poll();
}

/* Before a call answers without waiting: what has reached a kernel socket by now must count. */
static inline void ksock_catch_up(void)
{
    if (unlikely(load_acquire(&ksock_poller.has_sockets)))
        ksock_poller.catch_up();
}
