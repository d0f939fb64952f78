/* SPDX-License-Identifier: BSD-3-Clause */
/* MSG_MORE and UDP_CORK: one datagram from several sends. With the socket's lock held. */
#pragma once

#include "lib/socket/datagram.h"

/* Whether the send belongs here. */
bool cork_applies(const struct socket *socket, int flags);

/* Adds to the datagram, and sends it unless more is to come. As datagram_send() returns. */
int cork_send(const struct call *call, const struct outgoing *message);

/* Sends what has been gathered, if anything. */
void cork_flush(const struct call *call);

void cork_discard(struct socket *socket);
