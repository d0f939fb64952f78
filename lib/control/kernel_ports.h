/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping the ports that work through a kernel interface in step with it. */
#pragma once

#include "lib/control/instance.h"

/* What was last seen and logged of one port. All zero at the start. */
struct kernel_port {
    uint64_t failed_at; /* an attempt to attach it */
    unsigned mtu;       /* these two are the interface's, as last seen */
    unsigned master;
    struct problem fault; /* its text is empty unless the port cannot run */
};

/* Call it at each netlink event and timer period, from one thread. */
void kernel_port_follow(struct instance *instance, unsigned port, struct kernel_port *state);
