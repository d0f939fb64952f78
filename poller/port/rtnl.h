/* SPDX-License-Identifier: BSD-3-Clause */
/* What only netlink tells of a kernel interface. */
#pragma once

#include "poller/base/netlink.h"

struct rtnl_link {
    bool is_virtual;      /* such as a veth */
    bool is_bond;         /* or a team */
    bool is_in_bond;      /* its master is one */
    unsigned master;      /* that interface's index, or zero */
    unsigned rx_queues;   /* the most that it can have */
    uint32_t xdp_program; /* its id, or zero */
};

/* Leaves `link` as it is if the kernel does not answer, or `netlink` is NULL. */
void rtnl_get_link(struct netlink *netlink, unsigned index, struct rtnl_link *link);
