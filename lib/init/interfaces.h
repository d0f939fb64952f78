/* SPDX-License-Identifier: BSD-3-Clause */
/* Making an interface, with its addresses and routes, of each [portN] and [vxlanN] section. */
#pragma once

#include "lib/config/config.h"
#include "poller/engine/instance.h"

/* `links` holds what device_open() has said of each of the `devices`. */
int interfaces_build(struct shared *shared, const struct config *config,
                     const struct device *devices, const struct interface *links,
                     struct problem *problem);

/* Finds the same faults without the EAL. `devices` are prepared, or NULL. */
int interfaces_check(const struct config *config, const struct device *devices,
                     struct problem *problem);

/*
 * Adds the tunnel for the interface that will have `place`, and describes the link that it makes.
 * Call it while the table has the ports' routes and no others.
 */
int tunnel_build(struct shared *shared, const struct port_settings *settings, uint8_t place,
                 struct interface *link, struct problem *problem);
