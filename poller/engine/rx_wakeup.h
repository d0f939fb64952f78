/* SPDX-License-Identifier: BSD-3-Clause */
/* Sleeping until a port has a packet. Called without the engine's lock. */
#pragma once

#include "poller/engine/engine.h"

#include <poll.h>

/* Whether every port can end a sleep in this process. */
bool rx_wakeup_is_possible(const struct shared *shared);

/* Whether that can be depended on. Drivers' receive interrupts vary too much, and only hasten. */
bool rx_wakeup_is_reliable(const struct shared *shared);

/*
 * Fills in PORT_SIGNALS descriptors for each port. False if packets have come meanwhile: do not
 * sleep then. Call rx_wakeup_disarm() either way.
 */
bool rx_wakeup_arm(struct engine *engine, struct pollfd *fds);
void rx_wakeup_disarm(struct engine *engine, const struct pollfd *fds);
