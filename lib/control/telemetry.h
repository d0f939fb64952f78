/* SPDX-License-Identifier: BSD-3-Clause */
/* The counters in DPDK's telemetry, as /udpdk/counters. */
#pragma once

#include <stdbool.h>

/* Whether the EAL that we start for this instance should listen. It fails if it cannot. */
bool telemetry_is_possible(const char *name);

/* Once the EAL runs. `is_ours`: we have started it, for this instance. */
void telemetry_start(bool is_ours);

/* At least once a second: DPDK removes its socket at any exit(), that of a forked child too. */
void telemetry_keep_socket(void);
