/* SPDX-License-Identifier: BSD-3-Clause */
/* The counters of an instance, summed over its engines. */
#pragma once

#include "poller/shm/engine.h"

struct engine_stats {
    uint64_t drops[DROP_REASON_COUNT];
    struct port_counters ports[MAX_PORTS];
    struct port_counters queues[MAX_PORTS][MAX_ENGINES];
    struct port_counters tunnels[MAX_OVERLAYS];
    enum link_state links[MAX_PORTS];
};

/* For any thread of any process. The figures are of one moment only under engine_lock(). */
void engine_read_stats(const struct shared *shared, struct engine_stats *stats);
