/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending several datagrams at once, for udpdk_sendmmsg(). */
#pragma once

#include "lib/socket/socket.h"

/*
 * Sends as many as can go together, and without waiting. Returns how many. None: the first message
 * needs more, or is wrong, and nothing has been done about it.
 */
unsigned send_batch(const struct call *call, struct mmsghdr *messages, unsigned count, int flags);

/* The message's way, if that only leads out of a port. Else NULL. */
struct dst *plain_dst(const struct call *call, const struct outgoing *message);
