/* SPDX-License-Identifier: BSD-3-Clause */
/* The receive pipeline, and its parts for lib/peer and for those who are not in a receive call. */
#pragma once

#include "lib/socket/socket.h"

struct udpdk_buffer;

/* Where a call's datagrams go: they are copied to `messages`, or lent as `buffers`. */
struct receiver {
    struct mmsghdr *messages; /* the first has been checked */
    struct udpdk_buffer *buffers;
    unsigned count;
    int flags;
};

/* What has become of the first datagrams of a burst. */
struct outcome {
    int received; /* or a negative errno, if none was */
    unsigned consumed;
};

/* Waits as the socket and the flags say. Returns how many entries it has filled, or minus errno. */
int socket_receive(struct call *call, struct receiver to);

/* As in Linux, an error that follows some datagrams is kept for the next call. */
void receive_defer_error(const struct call *call, int error);

/* From the RX rings, or else the kernel socket. Returns how many, or a negative errno. */
int receive_usual(const struct call *call, const struct receiver *to, bool is_by_port);

/* Gives the receiver's entry `index` a datagram that lies in no buffer of the pool. */
struct outcome receive_copy(const struct call *call, const struct receiver *to, unsigned index,
                            struct rte_mbuf *view);

/* The length and metadata of the RX rings' next datagram, or -EAGAIN. Shared rings tell no
 * metadata. */
int socket_peek(struct socket *socket, struct packet *meta);

/* FIONREAD, without the kernel socket. */
int socket_next_length(struct socket *socket);

/* The next datagram, wherever it lies, or NULL. With `rx.lock` held, and not in a client. */
struct rte_mbuf *socket_dequeue(struct socket *socket);
