/* SPDX-License-Identifier: BSD-3-Clause */
/* The checks of PCI NICs. */
#pragma once

#include "apps/ctl/doctor/report.h"

#include <stddef.h>

/* For an instance of that size. Returns the NIC's NUMA node, or -1. */
int check_nic(const char *address, size_t megabytes);

/* The same for the first that DPDK would find. `severity` is the verdict if none is bound for it.
 */
int check_any_nic(size_t megabytes, enum verdict severity);
