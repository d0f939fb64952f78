/* SPDX-License-Identifier: BSD-3-Clause */
/* What the UPF tells its operator: its counters, and its sessions. For the main thread. */
#pragma once

#include "apps/upf/n4.h"

#include <udpdk/observe.h>

/* To standard output. */
void status_print(const struct n4 *n4, bool as_json);

/* To udpdk-ctl. Returns whether that is listing sessions. */
bool status_publish(struct n4 *n4);

/* Its context is the struct n4. */
udpdk_session_lister list_sessions;
