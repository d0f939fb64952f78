/* SPDX-License-Identifier: BSD-3-Clause */
/* PCI devices. */
#pragma once

#include "poller/port/device.h"

/* Whether a device string starts with a PCI address. */
bool pci_is_address(const char *device);

int pci_prepare(struct device *device, struct problem *problem);
