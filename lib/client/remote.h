/* SPDX-License-Identifier: BSD-3-Clause */
/* A client's side of the instance: it asks the owner for all that needs a lock or DPDK's heap. */
#pragma once

#include "lib/client/protocol.h"

extern const struct instance_ops remote_instance_ops;

/* Names the connection, or -1. No call may be in progress. It drops the ports' files. */
void remote_connect(int connection);

/* `*fd` goes with the request unless it is -1, and is replaced by the answer's descriptor or -1. */
struct client_answer remote_exchange(const struct client_request *request, int *fd);

/* Sends a request with a policy's text. Returns the answer's result. */
int remote_change_policy(struct client_request request, const void *bytes, size_t size,
                         struct problem *problem);

/* For whoever sees that the connection has ended. */
void remote_hang_up(void);

/* In a stand-in: makes the changes that the kernel sockets have had and the owner has not. */
void remote_replay_lost_changes(void);

/* Has the owner look at this process anew. -EACCES if it must leave. */
int remote_identify(void);

/* At a fork, with calls paused. A parent that only waits must not keep the ports' queues. */
void remote_go_dormant(void);
