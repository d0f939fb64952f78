/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A port's attachment to its kernel interface: the sockets, and any XDP program. The port outlives
 * it, so it can be dropped and made again when the interface changes.
 */
#pragma once

#include "poller/port/device.h"

/*
 * For a port that starts, and whose engines will each sleep on `signals` descriptors. Leaves it
 * detached if the kernel is to carry its traffic.
 */
int attachment_open(struct device *device, unsigned signals, struct problem *problem);

/* These two need the engines kept off the port. After a failure the port is detached. */
int attachment_take(struct device *device, struct problem *problem);
void attachment_drop(struct device *device);

/* For a driver's attach(): makes a copy of `fd` one of those descriptors. */
void attachment_set_signal(const struct device *device, unsigned engine, unsigned signal, int fd);
