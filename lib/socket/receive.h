/* SPDX-License-Identifier: BSD-3-Clause */
/* A socket's receive queues, for those who are not in a receive call. */
#pragma once

#include "lib/socket/socket.h"

/* FIONREAD, without the kernel socket. */
int socket_next_length(struct socket *socket);

/* The next datagram, wherever it lies, or NULL. With `rx.lock` held, and not in a client. */
struct rte_mbuf *socket_dequeue(struct socket *socket);
