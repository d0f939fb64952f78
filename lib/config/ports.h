/* SPDX-License-Identifier: BSD-3-Clause */
/* What the [portN] and [vxlanN] sections must satisfy, each as a whole and all together. */
#pragma once

#include "lib/config/config.h"

/* Also works out which sections share a device. */
int config_check_ports(struct config *config, struct problem *problem);
