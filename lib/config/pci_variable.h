/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * "$PCIDEVICE_NAME[INDEX],ARGS" as a device. Kubernetes's SR-IOV device plugin sets that variable
 * to a container's PCI addresses, with commas between.
 */
#pragma once

#include "lib/config/config.h"

static inline bool is_pci_variable(const char *device)
{
    return device[0] == '$';
}

/* Whatever the environment has. */
bool pci_variable_is_well_formed(const char *device);

/* Writes "ADDRESS,ARGS". */
int pci_variable_expand(const char *device, char expanded[DEVICE_TEXT_SIZE],
                        struct problem *problem);
