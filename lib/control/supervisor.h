/* SPDX-License-Identifier: BSD-3-Clause */
/* A thread, off the packet path, that follows links, routes and the poller, and answers requests.
 */
#pragma once

#include "lib/start/instance.h"

int supervisor_start(struct instance *instance, struct problem *problem);

/* Does nothing unless it was started. */
void supervisor_stop(struct instance *instance);
