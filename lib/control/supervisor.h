/* SPDX-License-Identifier: BSD-3-Clause */
/* The control thread: it follows links, routes and the poller, and serves udpdk-ctl. */
#pragma once

#include "lib/control/instance.h"

int supervisor_start(struct instance *instance, struct problem *problem);

/* Does nothing unless it was started. */
void supervisor_stop(struct instance *instance);

/* For its own thread: why a port's link is not up. */
const char *supervisor_link_reason(const struct instance *instance, unsigned port);
