/* SPDX-License-Identifier: BSD-3-Clause */
/* Control messages. */
#pragma once

#include "lib/socket/dst.h"

struct extended_error;

/* Applies those of a send to the request, whose destination is known. 0 or a negative errno. */
int ancillary_read(const struct socket *socket, const struct outgoing *message,
                   struct dst_request *request);

/* These write what the socket asks for, and set msg_controllen and perhaps MSG_CTRUNC. */
void ancillary_write(const struct socket *socket, struct rte_mbuf *datagram,
                     struct msghdr *message);
void ancillary_write_error(const struct socket *socket, struct rte_mbuf *entry,
                           const struct extended_error *note, struct msghdr *message);
