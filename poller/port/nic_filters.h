/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A NIC's VLAN and multicast filters. An untrusted virtual function gets neither promiscuous nor
 * all-multicast mode, and may not even be told so. It receives only what its filters list.
 */
#pragma once

#include "poller/shm/groups.h"
#include "poller/shm/route.h"

#include <rte_ether.h>

struct multicast_list {
    unsigned count;
    struct rte_ether_addr addresses[MAX_GROUPS + FAMILY_COUNT];
};

/* What the device has been told. All zero after it has started. */
struct nic_filters {
    bool has_vlans;
    struct multicast_list multicast;
};

/* Under the engine's lock: the groups that the port's interfaces are in. */
void nic_filters_list(const struct interface_table *interfaces, const struct group_table *groups,
                      unsigned port, struct multicast_list *list);

struct device;

/* Tells the device what has changed. It may wait for the physical function. */
void nic_filters_apply(struct device *device, const struct interface_table *interfaces,
                       struct multicast_list *wanted);
