/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * When a client's owner goes, its sockets move to a stand-in, and the kernel carries what it can.
 * They move back once an instance for the same configuration admits the client again. No thread
 * waits for either: the call that notices does it.
 */
#pragma once

#include "lib/config/config.h"

/* For a client that has joined. With the table's lock held. */
int failover_start(const struct config *config);

/* Whether this process is a client that would join another instance. */
bool failover_may_return(void);

/* Once no socket is left. */
void failover_stop(void);
