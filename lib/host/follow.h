/* SPDX-License-Identifier: BSD-3-Clause */
/* The owner's part of host.h: it follows the kernel's links, routes and policy for all members. */
#pragma once

#include "lib/host/host.h"

struct device;

int host_start(struct shared *shared, const struct device *devices, bool is_daemon,
               struct problem *problem);
void host_stop(void);

/* In the child of a fork. */
void host_disown(void);

/* Readable when the kernel has announced a change. -1 if the instance does not listen for any. */
int host_event_fd(void);

/* Call it then, and at least once a second, from one thread. Returns 1 after a change, else 0. */
int host_handle_events(void);

/* Rereads the interfaces. For the same thread, after a port has been detached or updated. */
void host_read_links(void);
