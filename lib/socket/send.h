/* SPDX-License-Identifier: BSD-3-Clause */
/* The send pipeline: route, fill buffers, add headers, and hand the burst to its target. */
#pragma once

#include "lib/socket/dst.h"

/*
 * Sends the first of up to BURST messages, and as many more as can go with it. It never waits for
 * room. Returns how many, or the first one's negative errno. Zero if that one has an mbuf and
 * cannot be sent in place: the mbufs of unsent messages stay the caller's.
 */
int send_burst(const struct call *call, const struct tx_message *messages, unsigned count);

/* For messages without an mbuf: the same, but it waits if the socket and the flags say so. */
int send_blocking(struct call *call, const struct tx_message *messages, unsigned count);

/* ---- The pipeline's last two stages, for cork.c. ---- */

/* Linux's verdict on a datagram of this length. Takes a pending error, unless it `is_begun`. */
int send_check(struct socket *socket, const struct dst *dst, const struct tx_message *message,
               bool is_begun);

/* Sends a checked message that cannot wait: if there is no room, beyond SO_SNDBUF. */
int send_uncorked(const struct call *call, struct dst *dst, const struct tx_message *message);

/* The owner's side of socket_loop_back(). The arguments are engine_send_local()'s. */
int send_loop_back(struct socket *socket, struct rte_mbuf *mbuf, bool has_left);
