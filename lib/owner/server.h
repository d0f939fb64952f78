/* SPDX-License-Identifier: BSD-3-Clause */
/* The owner's thread that admits clients, serves them, and cleans up after them. */
#pragma once

#include "lib/config/config.h"
#include "poller/engine/instance.h"

/* With `lets_step`, a client that has all sockets runs the engines itself, if the ports allow. */
int owner_start(struct shared *shared, bool lets_step, struct problem *problem);

/* Stops answering, and tells the clients to go on without the instance. */
void owner_stop_serving(void);

/* After that. Returns how many may still have the memory. */
unsigned owner_forget_clients(void);

/* For the owner's own fork. The lock comes before the table's. */
void owner_lock(void);
void owner_unlock(void);

/* With both locks, and calls paused. Returns the child's number, and sets its connection. */
int owner_admit_child(int *connection);

/* In that child, which must not keep the clients from seeing its parent's end. */
void owner_disown(void);

/* Returns how many there are. */
unsigned owner_list_clients(pid_t pids[MAX_CLIENTS]);
