/* SPDX-License-Identifier: BSD-3-Clause */
/* The control socket. A client sends one line, gets one JSON document, and the socket closes. */
#pragma once

#include "lib/control/instance.h"

/* Returns the listening socket, or a negative errno. */
int control_listen(const char *folder);

/* Serves one client. One that stalls is disconnected within a second. */
void control_serve(int listener, const struct instance *instance);
