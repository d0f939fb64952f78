/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a DPDK device that may be hardware has beyond ethdev.h: filters, flows, and resets. A device
 * loses the first two when it stops.
 */
#pragma once

#include "poller/port/device.h"

/* These two are as in struct driver. */
int nic_open(struct device *device, struct rte_mempool *pool, struct interface *interface,
             struct problem *problem);
void nic_close(struct device *device);

/* Under engine_lock(), after a death in the driver. The first leaves its buffers to the sweep. */
void nic_pause(struct device *device);
void nic_resume(struct device *device);

/*
 * Starts a detached port afresh, as a virtual function must after a reset of its physical one. It
 * may take seconds, and be tried again. The port's MAC address may then be another.
 */
int nic_reset(struct device *device, struct mac_address *mac, struct problem *problem);
