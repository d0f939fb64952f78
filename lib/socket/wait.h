/* SPDX-License-Identifier: BSD-3-Clause */
/* How a caller waits: it runs the engine for a while, and then sleeps. */
#pragma once

#include "lib/socket/socket.h"

struct wait {
    const struct call *call;
    struct queue *queue;

    struct handover *handover; /* NULL unless the caller can take a datagram from a step */
    int64_t timeout_us;        /* as in struct socket_end */
    uint64_t deadline_ns;      /* zero until the first wait */
    bool needs_rechecks;       /* nobody will wake us when it is over */
};

static inline int64_t wait_timeout(const struct socket *socket, const struct socket_end *end,
                                   int flags)
{
    return socket->nonblocking || (flags & MSG_DONTWAIT) ? -1 : load_relaxed(&end->timeout_us);
}

typedef bool wait_condition(const struct wait *wait);

/*
 * Returns 0 once the wait is over, else -EAGAIN, -EINTR, -EBADF or -ENETDOWN. A caller that loses
 * the race for what it waited for calls again, and the timeout runs on.
 */
int wait_until(struct wait *wait, wait_condition *is_over, uint64_t now);
