/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DPDK's EAL. A process can start it only once, and its threads outlive rte_eal_cleanup(). So once
 * started it stays, and a later instance joins it as it would join one that the host started.
 */
#pragma once

#include "lib/base/arguments.h"
#include "lib/init/plan.h"

bool eal_is_running(void);

/* In the child of a fork, which must leave its parent's EAL alone, and so can only be a client. */
void eal_disown(void);
bool eal_is_parents(void);

/* For annex_open(): just below DPDK's memory. */
void *eal_annex_address(const struct config *config, const struct device *devices);

/* Moves a --vdev from eal_args to a port without a device, where its driver's needs are met. */
void eal_adopt_vdev(struct config *config);

/* The EAL's arguments for this process, or for a secondary one. */
void eal_arguments(struct arguments *list, const struct config *config, const struct plan *plan,
                   const struct device *devices, const char *name, bool secondary);

/* Starts the EAL, unless it is running. */
int eal_start(const struct config *config, const struct plan *plan, const struct device *devices,
              const char *name, struct problem *problem);

/* Keeps programs that the host runs from holding on to the memory in which `object` lies. */
void eal_hide_memory_from_exec(const void *object);

/* Removes the files of an EAL that we started, whichever instance did. */
void eal_remove_files(void);
