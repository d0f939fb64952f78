/* SPDX-License-Identifier: BSD-3-Clause */
/* The process's resource limits and cores, which DPDK and the kernel would report as other faults.
 */
#pragma once

#include "lib/config/config.h"
#include "poller/engine/instance.h"

/* That enough are free for an owner. */
int limits_check_descriptors(struct problem *problem);

/* Those that the configuration names. */
int limits_check_cores(const struct config *config, struct problem *problem);

/* The lowest of `cores` that the calling thread cannot be pinned to, or -1. */
int cores_find_unusable(const cpu_set_t *cores);

/* Lets the calling thread run on the main thread's cores too. */
void cores_add_main_threads(void);

/* From a file in /sys. `fallback` if it is missing, or says "max". */
uint64_t limits_read_number(const char *path, uint64_t fallback);

/* AF_XDP locks the whole pool. */
int limits_check_memlock(const struct device *device, const struct pool_layout *pool,
                         struct problem *problem);

/* The machine's memory, or the lowest limit of this process's cgroup and its ancestors. */
uint64_t limits_ram_bytes(void);

/* To end a message on memory that could not be had. Empty if the process has no limit on it. */
const char *limits_memory_hint(void);
