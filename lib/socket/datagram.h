/* SPDX-License-Identifier: BSD-3-Clause */
/* Making the packet for one send, and choosing where it goes. */
#pragma once

#include "lib/socket/submit.h"

/* Beside the negative errno values: the send must wait. */
enum { NO_ROOM = 1, FOR_KSOCK };

/* Linux's verdict on a datagram of this length. Takes a pending error, unless it `is_begun`. */
int datagram_admit(const struct call *call, const struct dst *dst, const struct outgoing *message,
                   bool is_begun);

/* The UDP header and the payload, as output_datagram() takes them. NULL if buffers are short. */
struct rte_mbuf *datagram_build(const struct call *call, const struct dst *dst,
                                const struct outgoing *message);

/* Makes that of an mbuf which holds the message's payload, and has room for all headers. */
void datagram_add_header(struct rte_mbuf *mbuf, const struct dst *dst,
                         const struct outgoing *message);

/* Builds and sends one that has been admitted. 0, NO_ROOM or a negative errno. */
int datagram_send(const struct call *call, const struct dst *dst, const struct outgoing *message);

/* For one that has met NO_ROOM and cannot wait: queues it beyond the limit, or counts a drop. */
void datagram_send_anyway(const struct call *call, const struct dst *dst,
                          const struct outgoing *message);

/* Gives a built one to the instance's own sockets. With none, which `has_left`, it counts a drop.
 */
int datagram_loop(struct socket *socket, struct rte_mbuf *mbuf, bool has_left);
