/* SPDX-License-Identifier: BSD-3-Clause */
/* What only netlink tells of a kernel interface. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mnl_socket;

struct rtnl_link {
    bool is_bond;         /* or a team */
    bool is_in_bond;      /* its master is one */
    unsigned master;      /* that interface's index, or zero */
    unsigned rx_queues;   /* the most that it can have */
    uint32_t xdp_program; /* its id, or zero */
};

/* NULL if netlink is denied. Both other functions take that. */
struct mnl_socket *rtnl_open(void);
void rtnl_close(struct mnl_socket *socket);

/* Leaves `link` as it is if the kernel does not answer. */
void rtnl_get_link(struct mnl_socket *socket, unsigned index, struct rtnl_link *link);
