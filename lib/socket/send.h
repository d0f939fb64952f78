/* SPDX-License-Identifier: BSD-3-Clause */
/* One send, of any kind. */
#pragma once

#include "lib/socket/socket.h"

/* It waits for room if the socket and the flags say so. Returns the length, or a negative errno. */
ssize_t socket_send(struct call *call, const struct outgoing *message);
