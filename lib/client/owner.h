/* SPDX-License-Identifier: BSD-3-Clause */
/* The first member's side: a thread that lets clients in, serves them, and clears up after them. */
#pragma once

#include "lib/init/instance.h"
#include "lib/init/plan.h"

/* For an instance with a name. If it cannot be shared, that is what those who come are told. */
int owner_start(struct instance *instance, const struct plan *plan, struct problem *problem);

/* The first step of stopping: it no longer answers. */
void owner_stop_serving(void);

/* The last: clients' calls fail. True if there are any, who may yet touch the shared memory. */
bool owner_stop(void);

/* In the child of a fork. */
void owner_disown(void);

/* Returns how many there are. */
unsigned owner_list_clients(pid_t pids[MAX_CLIENTS]);
