/* SPDX-License-Identifier: BSD-3-Clause */
/* MSG_MORE and UDP_CORK: one datagram from several sends. */
#pragma once

#include "lib/socket/socket.h"

/* Adds to the datagram, and sends it unless more is to come. -EAGAIN: no room to begin one. */
int cork_send(const struct call *call, const struct tx_message *message);

/* ---- With the socket's lock held. ---- */

/* Whether a send with these flags belongs here. */
bool cork_applies(const struct socket *socket, int flags);

/* Sends what has been gathered, if anything. */
void cork_flush(const struct call *call);

void cork_discard(struct socket *socket);
