/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A program that root has started may change its user, and must then still be admitted by a daemon
 * that has been started since. Its pass shows that: an empty memfd, whose owner and name the kernel
 * has recorded, and whose name has the program's run id.
 */
#pragma once

#include "lib/client/run_id.h"

#include <stdbool.h>

/* This process's, which is made if it is root. -1 if it has none. */
int pass_get(struct run_id run);
void pass_discard(void);

bool pass_is_valid(int fd, struct run_id run);
