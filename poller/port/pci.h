/* SPDX-License-Identifier: BSD-3-Clause */
/* PCI devices. */
#pragma once

#include "poller/base/log.h"

#include <rte_pci.h>
#include <stdbool.h>

/* Of the kernel's: whether DPDK can work through it, or beside it. */
bool pci_driver_is_usable(const char *driver);

/* A device's address, as sysfs writes it. -EINVAL if the string starts with none. */
int pci_name(const char *device, char name[PCI_PRI_STR_SIZE]);

/* Finds the next address among a device string's arguments. Returns where to go on, or NULL. */
const char *pci_next_member(const char *text, char name[PCI_PRI_STR_SIZE]);

/* Whether the device exists, and this user can run it with DPDK. */
int pci_check_binding(const char *name, struct problem *problem);

/* The NUMA node of a device, by its folder in sysfs or by its address; or SOCKET_ID_ANY. */
int numa_node_in(const char *folder);
int pci_node(const char *name);
