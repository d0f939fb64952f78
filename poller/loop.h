/* SPDX-License-Identifier: BSD-3-Clause */
/* The poller: it runs an engine whenever no caller does. The same in a process and in a thread. */
#pragma once

#include "poller/engine.h"

/* Runs on the calling thread until `shared->stopping` is set and the poller's bell rung. */
void poller_run(struct engine *engine);
