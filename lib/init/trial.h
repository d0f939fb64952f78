/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A start that is undone at once. It makes all that a real one makes, but its links never come up,
 * its ports are not polled, no XDP program is attached and no member can join it.
 */
#pragma once

#include "lib/init/instance.h"

/* As instance_start(), with nothing to stop afterwards. Returns 1 if it has joined an instance. */
int trial_run(struct instance *instance, struct problem *problem);
