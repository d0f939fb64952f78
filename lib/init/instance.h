/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting and stopping an instance. The table at the end of instance.c has the order. */
#pragma once

#include "lib/control/instance.h"

/* How far a start goes. Each includes those before it. */
enum start_depth {
    START_CHECK, /* all that needs no EAL */
    /* All that a real start makes, but links never come up, ports are not polled, no XDP program is
     * attached and no client can join. */
    START_TRIAL,
    START_RUN,
};

/*
 * Starts an instance whose `config` is loaded and whose other members are zero. It changes the
 * calling thread as the EAL does, so give it one of its own. Only a START_RUN that succeeds leaves
 * anything to stop. A process has one instance at a time.
 */
int instance_start(struct instance *started, enum start_depth depth, struct problem *problem);

/* The same with START_TRIAL, in a child process unless the EAL is running. */
int trial_run(struct instance *instance, struct problem *problem);

void instance_stop(void);

/* Waits until the devices have all that was sent: for a minute, or a second without progress. */
void instance_flush(const struct instance *instance);

/* In the child of a fork: closes all that would outlive the parent and hinder its next start. */
void instance_disown(void);
