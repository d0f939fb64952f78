/* SPDX-License-Identifier: BSD-3-Clause */
/* xdp:IFACE, through DPDK's af_xdp driver. */
#pragma once

#include "poller/port/device.h"

/* A buffer and all its headers must fit a 4 KiB page. */
enum { AF_XDP_MAX_FRAME_ROOM = 3712 };

int af_xdp_prepare(struct device *device, struct problem *problem);
void af_xdp_opening(struct device *device);
int af_xdp_started(struct device *device, struct problem *problem);
void af_xdp_closing(struct device *device);
void af_xdp_release(struct device *device);
