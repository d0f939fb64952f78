/* SPDX-License-Identifier: BSD-3-Clause */
/* The checks of the host. */
#pragma once

#include "apps/ctl/doctor/report.h"
#include "lib/config/config.h"

/* `severity` is the verdict if too few are free. */
void check_hugepages(size_t megabytes, enum verdict severity);

/* `severity` is the verdict if a poller process cannot have one. */
void check_hugetlbfs(size_t megabytes, enum verdict severity);

/* For DMA. */
void check_lockable_memory(size_t megabytes);

/* `node` is that of the first NIC, or -1. */
void check_cores(const struct config *config, int node);
