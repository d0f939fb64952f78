/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sched.h>

/* The lowest of `cores` that the calling thread cannot be pinned to, or -1. */
int cores_find_unusable(const cpu_set_t *cores);

/* Lets the calling thread run on the main thread's cores too. */
void cores_add_main_threads(void);
