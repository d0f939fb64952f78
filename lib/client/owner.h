/* SPDX-License-Identifier: BSD-3-Clause */
/* The owner's side: a thread that admits clients, serves them, and cleans up after them. */
#pragma once

#include "lib/config/config.h"
#include "poller/engine/instance.h"

/*
 * Does nothing unless the instance has a name. DPDK's heap grows by `spare_heap` bytes before the
 * first client comes. If the poller is a thread, `why_thread` is the reason, and all are refused.
 */
int owner_start(const struct config *config, const struct runtime *runtime, struct shared *shared,
                size_t spare_heap, const char *why_thread, struct problem *problem);

/* Stops answering. Clients' requests wait. */
void owner_stop_serving(void);

/* After that: makes their calls fail. Returns how many there were. */
unsigned owner_dismiss_clients(void);

/* In the child of a fork. */
void owner_disown(void);

/* Returns how many there are. */
unsigned owner_list_clients(pid_t pids[MAX_CLIENTS]);
