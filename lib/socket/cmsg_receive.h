/* SPDX-License-Identifier: BSD-3-Clause */
/* The control messages of a receive. */
#pragma once

#include "lib/socket/socket.h"

struct extended_error;

/* These write what the socket asks for, and set msg_controllen and perhaps MSG_CTRUNC. */
void cmsg_write(const struct socket *socket, struct rte_mbuf *datagram, struct msghdr *message);
void cmsg_write_error(const struct socket *socket, struct rte_mbuf *entry,
                      const struct extended_error *extended, struct msghdr *message);
