/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting and stopping a device of DPDK's: what the drivers that work through one share. */
#pragma once

#include "poller/port/device.h"

/* Returns the port id of the device that `device->devargs` names, or -ENODEV. */
int ethdev_find(const struct device *device);

/* These four are as in struct driver. */
int ethdev_open(struct device *device, struct rte_mempool *pool, struct interface *interface,
                struct problem *problem);
bool ethdev_link_is_up(struct device *device);
void ethdev_read_counters(const struct device *device, struct rte_eth_stats *counters);
void ethdev_close(struct device *device);

/* These three are as in nic.h. */
void ethdev_pause(struct device *device);
void ethdev_resume(struct device *device);
int ethdev_reset(struct device *device, struct rte_mempool *pool, struct mac_address *mac,
                 struct problem *problem);

/* Copies the value of `key` in a DPDK device string. -ENOENT if it is absent or too long. */
int devargs_get(const char *devargs, const char *key, char *value, size_t size);
