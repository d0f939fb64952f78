/* SPDX-License-Identifier: BSD-3-Clause */
/* PCI devices. */
#pragma once

#include <rte_pci.h>
#include <stdbool.h>

/* Of the kernel's: whether DPDK can work through it, or beside it. */
bool pci_driver_is_usable(const char *driver);

/* A device's address, as sysfs writes it. -EINVAL if the string starts with none. */
int pci_name(const char *device, char name[PCI_PRI_STR_SIZE]);
