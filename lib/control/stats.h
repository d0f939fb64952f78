/* SPDX-License-Identifier: BSD-3-Clause */
/* The answer to `udpdk-ctl stats`. Its fields are public; docs/programs.md lists them. */
#pragma once

#include "lib/control/instance.h"

#include <jansson.h>

/* NULL if memory is short. */
json_t *stats_collect(const struct instance *instance);
