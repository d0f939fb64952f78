/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting and stopping an instance. */
#pragma once

#include "lib/control/instance.h"

/*
 * Starts an instance whose `config` is loaded and whose other members are zero. It changes the
 * calling thread as the EAL does, so give it one of its own. On failure, call instance_stop().
 */
int instance_start(struct instance *instance, struct problem *problem);

/* The same as far as it goes without the EAL, with nothing to stop. 1: it would join an instance.
 */
int instance_check(struct instance *instance, struct problem *problem);

/* Waits until all that was sent has reached the devices: for a minute, or a second of standstill.
 */
void instance_flush(struct instance *instance);

/* In the child of a fork: lets go of all that would outlive the parent and hinder its next start.
 */
void instance_disown(struct instance *instance);

/* Undoes as much as was started. */
void instance_stop(struct instance *instance);
