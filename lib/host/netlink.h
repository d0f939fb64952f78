/* SPDX-License-Identifier: BSD-3-Clause */
/* Asking the kernel about routes and neighbours, and hearing of their changes. */
#pragma once

#include "lib/host/host.h"

#include <libmnl/libmnl.h>

/* NULL, with errno set, on failure. One that `listens` is only for netlink_read_news(). */
struct mnl_socket *netlink_open(bool listens);

enum netlink_news {
    NEWS_NONE,
    NEWS_OF_PATHS,
    NEWS_OF_LINKS /* or addresses or rules, and of paths */
};

/* Reads all that has come. `matters` chooses the interfaces whose neighbours count. */
enum netlink_news netlink_read_news(struct mnl_socket *socket, bool (*matters)(int index));

struct kernel_route {
    enum { ROUTE_OTHER, ROUTE_LOCAL, ROUTE_UNICAST } kind;
    int index;
    unsigned mtu;       /* zero: the interface's, which for a local route is filled in */
    unsigned hop_limit; /* zero: the system's */
    struct ip_address source;
    struct ip_address gateway; /* unspecified: the destination is on the link */
};

/* ROUTE_OTHER also if there is none. */
struct kernel_route netlink_route(struct mnl_socket *socket, const struct host_query *asked);

/* Which of a datagram's ports some routing rule looks at. */
struct ruled_ports {
    bool source;
    bool destination;
};

/* Both, if the kernel does not tell. */
struct ruled_ports netlink_ruled_ports(struct mnl_socket *socket);

/*
 * Has the kernel look after the neighbour as if it were sending to it itself. False if its address
 * is not known, or if that needs a privilege which the process has given up.
 */
bool netlink_use_neighbour(struct mnl_socket *socket, int index, const struct ip_address *address,
                           struct mac_address *mac);
