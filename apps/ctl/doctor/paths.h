/* SPDX-License-Identifier: BSD-3-Clause */
/* What goes through the kernel, and why. */
#pragma once

#include "lib/config/config.h"

/* What the host's policy keeps from the configuration's ports, or without any from all links. */
void check_host_policy(const struct config *config, const struct device *devices);

/* The sockets of the running instances. */
void check_running_sockets(void);
