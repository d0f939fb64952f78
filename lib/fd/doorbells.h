/* SPDX-License-Identifier: BSD-3-Clause */
/* The doorbells that are made on demand, for sleepers and readiness. See poller/shm/wake.h. */
#pragma once

#include "poller/engine/datapath.h"

/* Returns the index of a free sleeper's doorbell, or a negative errno. */
int sleeper_doorbell_take(struct sleepers *sleepers);
void sleeper_doorbell_return(unsigned index);

/* The owner's add_sleeper_doorbell(); see instance_ops.h. */
int sleeper_doorbell_create(struct sleepers *sleepers);

/* With no call in progress. */
void numbered_doorbells_close(void);

/* In the child of a fork: closes all but the sockets', which it shares with its parent. */
void numbered_doorbells_after_fork(void);

/* Under the socket's or set's lock. The first takes over `fd`, an eventfd, even if it fails. */
int readyfd_start(struct engine *engine, struct readyfd *readyfd, unsigned doorbell, int fd);
void readyfd_stop(struct engine *engine, struct readyfd *readyfd);

/* For an instance that has failed, whose every socket now has an error. */
void readyfds_ring_all(void);

/* Under the same lock: makes the descriptor readable if and only if `owner` is ready, and
 * returns which. */
bool readyfd_settle(struct readyfd *readyfd, bool (*is_ready)(void *owner), void *owner);
