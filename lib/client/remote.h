/* SPDX-License-Identifier: BSD-3-Clause */
/* A client's side of the instance: it asks the owner for all that needs a lock or DPDK's heap. */
#pragma once

#include "lib/client/protocol.h"

extern const struct instance_ops remote_instance_ops;

/* Names the connection, or -1, and the number that the owner has given this client. */
void remote_connect(int connection, unsigned number);

/* For a request whose answer has a descriptor. Sets `*fd`, or returns a negative errno. */
int remote_fetch(enum client_verb verb, int number, int *fd);
