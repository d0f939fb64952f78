/* SPDX-License-Identifier: BSD-3-Clause */
/* A later member's side: joining a running instance, and leaving it. */
#pragma once

#include "lib/init/instance.h"

/* Connects to the instance whose folder `runtime` names. False if it does not listen, or not yet.
 */
bool join_knock(const struct runtime *runtime);

/* After that. Sets the instance's `shared`. Call join_end() either way. */
int join(struct instance *instance, struct problem *problem);

/* In place of that: 1 if it could. */
int join_check(const struct instance *instance, struct problem *problem);

/* No call may be in progress. */
void join_end(void);

/* In the child of a fork. */
void join_disown(void);
