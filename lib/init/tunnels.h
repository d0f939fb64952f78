/* SPDX-License-Identifier: BSD-3-Clause */
/* Laying the tunnel under a [vxlanN] section. */
#pragma once

#include "lib/config/config.h"
#include "poller/shm/shared.h"

/*
 * Adds the tunnel for the interface that will have `place`, and describes the link that it makes.
 * Call it while the table has the ports' routes and no others.
 */
int tunnel_build(struct shared *shared, const struct port_settings *settings, uint8_t place,
                 struct interface *link, struct problem *problem);
