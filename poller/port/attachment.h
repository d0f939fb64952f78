/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A port's attachment to its kernel interface: the sockets, and any XDP program. The port outlives
 * it, so it can be dropped and made again when the interface changes.
 */
#pragma once

#include "poller/port/device.h"

/*
 * For a port that starts. Leaves it detached if the kernel is to carry its traffic. With a `pool`,
 * the port gets a struct port_rings, which attachment_close() frees.
 */
int attachment_open(struct device *device, struct rte_mempool *pool, struct problem *problem);
void attachment_close(struct device *device);

/* These two need the engines kept off the port. After a failure the port is detached. */
int attachment_take(struct device *device, struct problem *problem);
void attachment_drop(struct device *device);

/* The frames that the interface has dropped when it was to send them. */
uint64_t attachment_refused(const struct device *device);
