/* SPDX-License-Identifier: BSD-3-Clause */
/* Querying the kernel's routes and routing rules. `netlink` may be NULL. */
#pragma once

#include "lib/host/host.h"
#include "lib/monitor/neighbour.h"
#include "poller/base/netlink.h"

#include <sys/syscall.h>
#include <unistd.h>

struct kernel_route {
    enum { ROUTE_OTHER, ROUTE_LOCAL, ROUTE_UNICAST } kind;
    int index;
    unsigned mtu;       /* zero: the interface's, which for a local route is filled in */
    unsigned hop_limit; /* zero: the system's */
    struct ip_address source;
    struct ip_address gateway; /* unspecified: the destination is on the link */
};

/* ROUTE_OTHER also if there is none. */
struct kernel_route netlink_route(struct netlink *netlink, const struct host_query *flow);

/* Which of a datagram's ports some routing rule looks at. */
struct fib_rule_ports {
    bool source;
    bool destination;
};

/* Both, if the kernel does not tell. */
struct fib_rule_ports netlink_fib_rule_ports(struct netlink *netlink);

/* SO_NETNS_COOKIE. Before Linux 5.14 it is zero for all. */
static inline uint64_t namespace_of(int fd)
{
    uint64_t cookie = 0;

    syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
    return cookie;
}
