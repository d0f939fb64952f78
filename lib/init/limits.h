/* SPDX-License-Identifier: BSD-3-Clause */
/* The process's resource limits, which DPDK and the kernel would report as other faults. */
#pragma once

#include "poller/port/device.h"
#include "poller/shm/pool.h"

int limits_check_descriptors(struct problem *problem);

/* AF_XDP locks the whole pool. */
int limits_check_memlock(const struct device *device, const struct pool_layout *pool,
                         struct problem *problem);

/* The machine's memory, or the lowest limit of this process's cgroup and its ancestors. */
uint64_t limits_ram_bytes(void);

/* To end a message on memory that could not be had. Empty if the process has no limit on it. */
const char *limits_memory_hint(void);
