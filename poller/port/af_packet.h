/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * packet:IFACE, on packet sockets of our own. DPDK's af_packet driver is not told what a sender has
 * left to a device, moves a flow between queues, counts no overflow, and needs CAP_NET_ADMIN.
 */
#pragma once

#include "poller/port/device.h"

int af_packet_prepare(struct device *device, struct problem *problem);
int af_packet_open(struct device *device, struct rte_mempool *pool, struct problem *problem);
int af_packet_attach(struct device *device, struct problem *problem);
void af_packet_detach(struct device *device);
bool af_packet_is_attached(struct device *device);
void af_packet_disown(struct device *device);
void af_packet_release(struct device *device);
