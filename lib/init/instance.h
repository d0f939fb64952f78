/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting and stopping an instance, or joining and leaving one. */
#pragma once

#include "lib/control/instance.h"

/*
 * Starts an instance whose `config` is loaded and whose other members are zero. Only a START_RUN
 * that succeeds leaves anything to stop. A process has one instance at a time.
 */
int instance_start(struct instance *started, enum start_depth depth, struct problem *problem);

/* The same with START_TRIAL, in a child process unless the EAL is running. */
int trial_run(struct instance *instance, struct problem *problem);

/* Waits for it. That thread has no real-time policy, and takes no signal. */
int run_on_new_thread(int (*run)(struct problem *problem), struct problem *problem);
/* Says in one line what has started. */
void instance_log_start(const struct instance *started);

void instance_stop(void);

/*
 * In the child of a fork: closes all that would outlive an owner and hinder its next start. From
 * then on, instance_stop() is a client's.
 */
void instance_disown(void);
