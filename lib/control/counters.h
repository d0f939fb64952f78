/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_counters(). */
#pragma once

#include "lib/control/instance.h"
#include "poller/engine/engine.h"

/* Before the instance is opened for calls. */
void counters_direct_to(const struct instance *instance);

/* These need no lock: the engines may be counting meanwhile. The last two sum over all of them. */
void counters_add(struct port_counters *sum, const struct port_counters *part);
struct port_counters counters_of_port(const struct shared *shared, unsigned port);
uint64_t counters_of_drop(const struct shared *shared, enum drop_reason reason);
