/* SPDX-License-Identifier: BSD-3-Clause */
/* The poller: it runs an engine whenever no caller does. The same in a process and in a thread. */
#pragma once

#include "poller/engine/engine.h"

/*
 * A thread's function: the loop that begins with this engine. It returns once `shared->stopping` is
 * set and the engine's doorbell rung.
 */
void *poller_run(void *first_engine);
