/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading an RX queue that other processes read too; see poller/shm/shared_queue.h. */
#pragma once

#include "lib/socket/socket.h"

/* These return a negative errno if they get nothing: -EAGAIN if the queue is empty. */

/* Takes up to `most` datagrams, and returns how many. */
int shared_claim(struct socket *socket, struct queue *queue, struct rte_mbuf **mbufs,
                 unsigned most);

/* MSG_PEEK. Returns as copy_out() does. */
ssize_t shared_peek(const struct call *call, struct queue *queue, struct msghdr *message,
                    int flags);

/* FIONREAD. */
int shared_next_length(struct socket *socket, struct queue *queue);
