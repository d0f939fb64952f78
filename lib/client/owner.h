/* SPDX-License-Identifier: BSD-3-Clause */
/* The first member's side: a thread that lets tenants in, serves them, and clears up after them. */
#pragma once

#include "lib/init/instance.h"
#include "lib/init/plan.h"

/* For an instance with a name. If it cannot be shared, that is what those who come are told. */
int landlord_start(struct instance *instance, const struct plan *plan, struct problem *problem);

/* The first step of stopping: it no longer answers. */
void landlord_stop_serving(void);

/* The last: tenants' calls fail. True if there are any, who may yet touch the shared memory. */
bool landlord_stop(void);

/* In the child of a fork. */
void landlord_disown(void);

/* Returns how many there are. */
unsigned landlord_list_tenants(pid_t pids[MAX_TENANTS]);
