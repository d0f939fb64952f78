/* SPDX-License-Identifier: BSD-3-Clause */
/* Where raw sockets differ from UDP's. All return 0 or a negative errno, unless they say. */
#pragma once

#include "lib/socket/socket.h"

/* ---- With the socket's lock held. ---- */

int raw_read_destination(const struct socket *socket, const struct outgoing *message,
                         const union socket_address *address, struct dst_request *request);

/* Makes the way of a UDP datagram that of a raw socket's packet. */
void raw_adapt_dst(const struct socket *socket, unsigned link_mtu, struct dst *dst);

/* ---- For what is sent with these notes. ---- */

int raw_check(const struct packet *meta, const struct outgoing *message);

/* Makes an mbuf that has those notes, and holds a checked message, one for output_datagram(). */
void raw_finish(struct rte_mbuf *mbuf);
