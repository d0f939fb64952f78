/* SPDX-License-Identifier: BSD-3-Clause */
/* A capture: a thread that turns the engines' taps into pcapng for one client. */
#pragma once

#include "lib/control/instance.h"
#include "lib/control/request.h"

/* Only the control thread calls these, or whoever has stopped it. */

/* On success the capture replies to `client`, and closes it. Else a negative errno. */
int capture_start(const struct instance *instance, const struct control_request *request,
                  int client, struct problem *problem);

void capture_stop(void);

/* In the child of a fork, which must not keep the client waiting for the end. */
void capture_disown(void);
