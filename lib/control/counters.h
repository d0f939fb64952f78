/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_counters(). */
#pragma once

#include "lib/control/instance.h"

/* Before the instance is opened for calls. */
void counters_set_instance(const struct instance *instance);
