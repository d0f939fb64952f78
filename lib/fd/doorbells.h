/* SPDX-License-Identifier: BSD-3-Clause */
/* The doorbells that are made when needed: those of sleepers, and readiness descriptors. See
 * poller/shm/wake.h. */
#pragma once

#include "poller/engine/engine.h"

/* A sleeper's doorbell, counted from zero, that nobody else has. Or a negative errno. */
int sleeper_doorbell_take(struct sleepers *sleepers);
void sleeper_doorbell_return(unsigned index);

/* The owner's add_sleeper_doorbell(); see instance_ops.h. */
int sleeper_doorbell_create(struct sleepers *sleepers);

/* Once the instance has stopped. */
void numbered_doorbells_close(void);

/* The owner's lock guards the next three. The first takes over `fd`, an eventfd, even if it fails.
 */
int readyfd_start(struct engine *engine, struct readyfd *readyfd, unsigned doorbell, int fd);
void readyfd_stop(struct engine *engine, struct readyfd *readyfd);

/* For an instance that has failed, whose every socket now has an error. */
void readyfds_ring_all(void);

/* Leaves the doorbell ringing if the owner is ready, and else silent. */
void readyfd_settle(struct readyfd *readyfd, bool (*is_ready)(void *owner), void *owner);
