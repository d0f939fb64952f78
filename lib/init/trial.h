/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A start that is undone at once. It makes all that a real one makes, but its links never come up,
 * its ports are not polled, no XDP program is attached and no client can join it.
 */
#pragma once

#include "lib/init/instance.h"

/* instance_start() with START_TRIAL, in a child process unless the EAL is running. */
int trial_run(struct instance *instance, struct problem *problem);
