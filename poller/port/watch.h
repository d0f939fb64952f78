/* SPDX-License-Identifier: BSD-3-Clause */
/* Sleeping until a port has a packet. Called without the engine's lock. */
#pragma once

#include "poller/engine.h"

/* Whether every port can end a sleep in this process. */
bool watch_is_possible(const struct shared *shared);

/* Whether that can be depended on. Drivers' receive interrupts vary too much, and only hasten. */
bool watch_is_reliable(const struct shared *shared);

/* Sleeps until `bell` rings, the time is up or, if `on_ports`, a packet comes. 0 or -EINTR. */
int watch_sleep(struct engine *engine, bool on_ports, int bell, uint64_t timeout_ns);
