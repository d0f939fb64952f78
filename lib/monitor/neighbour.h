/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernel's neighbour table, for the library and udpdk-monitor. `netlink` may be NULL. */
#pragma once

#include "poller/base/netlink.h"
#include "wire/ether.h"

struct kernel_neighbour {
    struct mac_address mac;
    bool is_stale; /* the kernel will not confirm it until it is used */
};

/* Has the kernel resolve or confirm it, as if it sent to it itself. Needs CAP_NET_ADMIN. */
void netlink_use_neighbour(struct netlink *netlink, int index, const struct ip_address *address);

/* Also tries that, if need be. -EHOSTUNREACH if its address is not known. */
int netlink_find_neighbour(struct netlink *netlink, int index, const struct ip_address *address,
                           struct kernel_neighbour *found);
