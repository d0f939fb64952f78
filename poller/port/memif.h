/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * memif:PATH, through DPDK's memif driver.
 *
 * When its peer goes, the driver unmaps the rings at once, on DPDK's interrupt thread, under
 * whoever is polling them. So it never talks to the peer itself: it talks to a private socket, and
 * we relay the control messages. We hear of the peer's end first, and tell the driver only once the
 * engine has let go. Packets do not pass through the relay.
 */
#pragma once

#include "poller/port/device.h"

int memif_prepare(struct device *device, struct problem *problem);
unsigned memif_link_fds(const struct device *device, struct pollfd fds[DEVICE_MAX_FDS]);

/* Relays what has come, and finds a peer if there is none. */
bool memif_link_is_up(struct device *device);

void memif_disconnect(struct device *device);
void memif_disown(struct device *device);
void memif_release(struct device *device);
