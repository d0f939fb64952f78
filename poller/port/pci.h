/* SPDX-License-Identifier: BSD-3-Clause */
/* PCI devices. */
#pragma once

#include "poller/port/device.h"

#include <rte_pci.h>

/* Of the kernel's: whether DPDK can work through it, or beside it. */
bool pci_driver_is_usable(const char *driver);

/* A device's address, as sysfs writes it. False if it has none. */
bool pci_name(const char *device, char name[PCI_PRI_STR_SIZE]);

/* Whether a device string starts with a PCI address. */
bool pci_is_address(const char *device);

int pci_prepare(struct device *device, struct problem *problem);
