/* SPDX-License-Identifier: BSD-3-Clause */
/* packet:IFACE, through DPDK's af_packet driver. */
#pragma once

#include "poller/port/device.h"

int af_packet_prepare(struct device *device, struct problem *problem);
int af_packet_started(struct device *device, struct problem *problem);

/*
 * Before DPDK 25.11 the driver has the kernel reassemble IP fragments, and the result is then cut
 * to the size of a ring slot. We have the kernel queue the whole packet on the socket as well, and
 * this appends the missing part. A frame that stays short is dropped as malformed further on.
 */
void af_packet_restore(int socket, struct rte_mbuf *frame);
