/* SPDX-License-Identifier: BSD-3-Clause */
/* Querying the kernel's routes, routing rules and neighbours. `netlink` may be NULL. */
#pragma once

#include "lib/host/host.h"
#include "poller/base/netlink.h"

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

/*
 * Has the kernel resolve and confirm the neighbour, as if it sent to it itself. -EHOSTUNREACH if
 * its address is not known yet, or if that needs a privilege which the process has given up.
 */
int netlink_use_neighbour(struct netlink *netlink, int index, const struct ip_address *address,
                          struct mac_address *mac);
