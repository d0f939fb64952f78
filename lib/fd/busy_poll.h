/* SPDX-License-Identifier: BSD-3-Clause */
/* Running the engines on a waiting application thread. See also wait_keep_port_polled(). */
#pragma once

#include "lib/fd/wait.h"

/* A caller that misses the lock for this long sleeps: the holder may need its core. */
enum { LOCK_PATIENCE_US = 20 };

/* Runs each engine's step once. False if other threads hold the locks. */
bool busy_poll(const struct wait *wait, uint64_t now, unsigned retries);

/* The same for a sleeper that has just woken. It spins briefly for the lock. */
bool busy_poll_after_sleep(const struct wait *wait, uint64_t now);

/* For a caller that stops polling: if sleepers now depend on the poller, makes sure it comes. */
void busy_poll_end(const struct shared *shared);
