/* SPDX-License-Identifier: BSD-3-Clause */
/* The neighbours and routes, for udpdk-ctl. docs/programs.md has the fields. */
#pragma once

#include "poller/shm/shared.h"

#include <jansson.h>

json_t *tables_neighbours(const struct shared *shared);
json_t *tables_routes(const struct shared *shared);
