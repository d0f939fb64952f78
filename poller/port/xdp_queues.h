/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening an AF_XDP socket on each of an interface's queues, in the port's modes. */
#pragma once

#include "poller/port/device.h"

struct xdp_queues {
    unsigned bound;  /* the sockets that have their queues */
    uint64_t missed; /* by the sockets that have been closed */
};

/* Makes the port's first files, after xdp_plan_rings(). Call queues_close() either way. */
int queues_open(const struct port *port);

/* Gives the sockets their queues. It needs no privilege, and may be called again after -EBUSY. */
int queues_bind(struct xdp_queues *queues, const struct port *port, const struct kernel_link *link);

/* Takes back the buffers that earlier sockets had, and gives these theirs. */
int queues_fill(const struct port *port);

/* Makes the port's last files: the epoll sets of engines that have several sockets. */
int queues_make_sets(const struct port *port);

/* Counts what is left in the rings, before the port's files are dropped. */
void queues_close(struct xdp_queues *queues, const struct port *port);

/* False once the socket's interface has been deleted, or has left the namespace. */
bool xsk_is_bound(int fd);

/* The frames that the kernel has dropped for want of room or buffers. */
uint64_t queues_missed(const struct xdp_queues *queues, const struct port *port);
