/* SPDX-License-Identifier: BSD-3-Clause */
/* What /proc tells of this process's children, those that it has adopted included. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool process_is_stopped(pid_t process);

/*
 * The children that this process has now are not the program's, and the calls below leave them out.
 * In a container's first process, the daemon is one.
 */
void children_set_aside(void);
bool children_are_all_set_aside(void);

/* Reaps those that have ended, except the two that are named. */
void children_reap(pid_t spared, pid_t other);

/* `is_for_group`: those in this process's group have the signal already. */
void children_signal(int number, bool is_for_group);
