/* SPDX-License-Identifier: BSD-3-Clause */
/* What the drivers that work through a kernel interface have in common. */
#pragma once

#include "poller/port/device.h"

#define XDP_PRIVILEGES "CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF"

/*
 * Checks the interface and the right to open sockets of `family`, and sets the MTU and the buffers'
 * size, for at most `max_mtu`. A buffer needs `overhead` bytes beyond the MTU.
 */
int kernel_link_prepare(struct device *device, int family, unsigned max_mtu, unsigned overhead,
                        struct problem *problem);

/*
 * Finds the interface as it is now, and sets the MTU again. Fails if the port cannot run on it.
 * Only one thread may call it.
 */
int kernel_link_refresh(struct device *device, unsigned least_mtu, struct problem *problem);

/* Whether the interface's master leaves the port nothing to carry. */
bool kernel_link_is_bypassed(const struct device *device);

/* Returns `name`. */
const char *kernel_link_master(const struct kernel_link *link, char name[IF_NAMESIZE]);

/* Says that the master should be named in its place. Returns a negative errno. */
int kernel_link_master_error(const struct kernel_link *link, struct problem *problem);

/* Lets in the multicast, the VLANs and the MAC address that the kernel has no use for. */
int kernel_link_open_filter(struct device *device, struct problem *problem);

bool kernel_link_is_up(struct device *device);

/* The configuration's, or else the interface's. */
struct mac_address kernel_link_source_mac(const struct device *device);

struct queue_counts {
    unsigned receiving;
    unsigned sending;
};

/* One of each if the interface does not say. */
struct queue_counts kernel_link_queues(const struct kernel_link *link);

/* The descriptors of a receive queue, or zero. */
unsigned kernel_link_ring_size(const struct kernel_link *link);

/* Whether the device may take a VLAN tag out of the frame. */
bool kernel_link_strips_tags(const struct kernel_link *link);

/* Whether the driver has a flag of that name, and it is on. */
bool kernel_link_has_private_flag(const struct kernel_link *link, const char *name);

void kernel_link_release(struct device *device);

/* The NUMA node of the NIC behind it, or SOCKET_ID_ANY. */
int kernel_link_node(const struct kernel_link *link);
