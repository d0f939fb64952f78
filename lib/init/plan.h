/* SPDX-License-Identifier: BSD-3-Clause */
/* Deciding, before the EAL starts, on the memory and on where the poller runs. */
#pragma once

#include "lib/config/config.h"
#include "lib/init/hugepages.h"
#include "poller/engine/instance.h"

struct plan {
    struct pool_layout pool;
    size_t device_bytes; /* beside the pool */
    size_t megabytes;    /* with every socket open */
    bool eal_runs;       /* already */
    bool uses_hugepages;
    struct hugepages hugepages;
    struct shortage shortage;   /* what keeps it from hugepages, or from sharing them */
    bool has_only_kernel_ports; /* xdp: and packet:, which a process can run without an EAL */
    bool poller_is_process;
    char reason[128]; /* for the poller being what it is */
};

static inline bool plan_has_secondary(const struct plan *plan)
{
    return plan->poller_is_process && !plan->has_only_kernel_ports;
}

int plan_make(struct plan *plan, const struct config *config, const struct device *devices,
              bool eal_runs, struct problem *problem);

/* Gives the poller's loops their cores. */
void plan_place_poller(struct shared *shared, const struct config *config);

/* The parts of plan_make() that ask nothing of the host. The first sets only `pool` and
 * `megabytes`. */
int plan_size(struct plan *plan, const struct config *config, const struct device *devices,
              struct problem *problem);
int plan_check_mode(const struct config *config, const struct device *devices,
                    struct problem *problem);
