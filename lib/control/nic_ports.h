/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread's care for a NIC: its filters, its counts of drops, and its restarts. */
#pragma once

#include "lib/control/instance.h"

struct nic_port {
    uint64_t failed_at; /* the last reset, unless one has succeeded since */
};

/* Call it often. */
void nic_port_follow(struct instance *instance, unsigned port, struct nic_port *state);

/* After a death: a driver's rings may be half changed, and hide their buffers from the sweep. */
void nic_ports_repair(struct instance *instance);
