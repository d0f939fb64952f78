/* SPDX-License-Identifier: BSD-3-Clause */
/* The replies to `udpdk-ctl stats`, `neigh` and `routes`. docs/programs.md lists their fields. */
#pragma once

#include "lib/control/instance.h"

#include <jansson.h>

/* Each is NULL if memory is short. */
json_t *stats_collect(const struct instance *instance);
json_t *tables_neighbours(const struct shared *shared);
json_t *tables_routes(const struct shared *shared);
