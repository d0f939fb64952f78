/* SPDX-License-Identifier: BSD-3-Clause */
/* A client's side of joining a running instance, and leaving it. The calls go in this order. */
#pragma once

#include "lib/client/protocol.h"
#include "poller/engine/instance.h"

/* Takes over a connection from find_owner(). From here on, call join_end() whatever happens. */
void join_adopt(int connected);

int join_read_welcome(struct problem *problem);

/* Maps the instance's memory. Sets `*attached`, and `instance_ops`. */
int join_attach(struct shared **attached, struct problem *problem);

/* It hangs up when the owner goes. */
int join_connection(void);

/*
 * In the child of a fork: takes over the connection that was made for it. An owner's child has no
 * parent's `memory` unless it is given here.
 */
void join_as_child(int connected, unsigned number, const struct memory_map *memory);

/* No call may be in progress. With `kept`, the memory stays mapped, and that describes it. */
void join_end(struct memory_map *kept);

/* In the child of a fork that cannot be a client. */
void join_disown(void);
