/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The datagrams that a socket had queued in an instance that it has left. They are kept in this
 * process's memory, and count as the first in its kernel socket.
 */
#pragma once

#include "lib/socket/socket.h"

/* With calls paused. */
void leftovers_collect(struct socket *socket);
void leftovers_discard(struct socket *socket);

static inline bool leftovers_exist(const struct socket *socket)
{
    return unlikely(load_relaxed(&socket->ksock.leftovers) != NULL);
}

/* As recvmsg(), or as FIONREAD without a message. -EAGAIN if there is none. */
ssize_t leftovers_receive(struct socket *socket, struct msghdr *message, int flags);
