/* SPDX-License-Identifier: BSD-3-Clause */
/* A client's side of joining a running instance, and leaving it. The first three go in order. */
#pragma once

#include "lib/config/config.h"
#include "poller/engine/instance.h"

/* Connects to the owner of `runtime`'s folder. Fails if it does not listen, or not yet. */
int join_connect(const struct runtime *runtime);

/* Learns whether this process may join. From here on, call join_end() whatever happens. */
int join_read_welcome(const struct config *config, bool eal_is_running, struct problem *problem);

/* Once the EAL has mapped the instance's memory. Sets `*attached`, and `instance_ops`. */
int join_attach(struct shared **attached, struct problem *problem);

/* No call may be in progress. */
void join_end(void);

/* In the child of a fork. */
void join_disown(void);
