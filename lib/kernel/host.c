/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/kernel/kernel.h"
#include "poller/base/netlink.h"

#include <linux/netlink.h>

static int route_socket = -1;

static int open_route_socket(void)
{
    return route_socket = descriptor_move_to_hiding(netlink_socket(NETLINK_ROUTE));
}

/* A move keeps the socket, since the program may no longer be allowed to make one. */
int kernel_attach_host(struct shared *shared)
{
    host_detach();
    return host_attach(shared, route_socket >= 0 ? route_socket : open_route_socket());
}

void kernel_detach_host(void)
{
    host_detach();
    descriptor_close_hidden(&route_socket);
}

void kernel_host_after_fork(void)
{
    descriptor_close_hidden(&route_socket);
    host_after_fork(open_route_socket());
}
