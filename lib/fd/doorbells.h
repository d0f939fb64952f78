/* SPDX-License-Identifier: BSD-3-Clause */
/* The bells that are made when needed: those of sleepers, and beacons. See poller/shm/wake.h. */
#pragma once

#include "poller/engine/engine.h"

/* A sleeper's bell, counted from zero, that nobody else has. -1 if none can be had. */
int sleeper_bell_take(struct sleepers *sleepers);
void sleeper_bell_return(unsigned index);

/* Once the instance has stopped. */
void numbered_bells_close(void);

/* The owner's lock guards the next three. The first takes over `fd`, an eventfd, even if it fails.
 */
int beacon_start(struct engine *engine, struct beacon *beacon, unsigned bell, int fd);
void beacon_stop(struct engine *engine, struct beacon *beacon);

/* For an instance that has failed, whose every socket now has an error. */
void beacons_ring_all(void);

/* Leaves the bell ringing if the owner is ready, and else silent. */
void beacon_settle(struct beacon *beacon, bool (*is_ready)(void *owner), void *owner);
