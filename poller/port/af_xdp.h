/* SPDX-License-Identifier: BSD-3-Clause */
/* DPDK's own af_xdp driver, for a device string that names it. It takes all of one queue's traffic.
 */
#pragma once

#include "poller/port/device.h"

int af_xdp_prepare(struct device *device, struct problem *problem);
void af_xdp_opening(struct device *device);
int af_xdp_started(struct device *device, struct problem *problem);
int af_xdp_attach(struct device *device, struct problem *problem);
bool af_xdp_is_attached(struct device *device);
void af_xdp_closing(struct device *device);
void af_xdp_disown(struct device *device);
void af_xdp_release(struct device *device);
