/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A port's hold on its kernel interface: the sockets, and any XDP program. The port outlives it, so
 * it can be given up and taken again when the interface changes.
 */
#pragma once

#include "poller/port/device.h"

/* For a port that starts. Leaves it detached if the kernel is to carry its traffic. */
int attachment_open(struct device *device, struct problem *problem);

/* These two need the engines kept off the port. After a failure the port is detached. */
int attachment_take(struct device *device, struct problem *problem);
void attachment_drop(struct device *device);

/* For a driver's attach(): has the engine's sleepers wait on a copy of `fd`. */
void attachment_set_signal(const struct device *device, unsigned engine, int fd);
