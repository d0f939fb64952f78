/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * SO_REUSEPORT groups with a member that udpdk does not serve: another program's socket, or one
 * that has been released. Only the kernel can give that member its share of the flows, so such a
 * group receives through its kernel sockets. Linux announces no bind, so the owner has to ask.
 */
#pragma once

#include "poller/engine/instance.h"

/* For the thread that serves clients, after each event. Returns the timeout for its next wait. */
int reuseport_follow(struct shared *shared);

/* For an instance that ends: as if every socket had such a group. */
void reuseport_leave_all_to_kernel(struct shared *shared);

/* When that thread ends. */
void reuseport_stop(void);
