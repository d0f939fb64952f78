/* SPDX-License-Identifier: BSD-3-Clause */
/* What a send asks for, by its address and its control messages, and the route to that. */
#pragma once

#include "lib/socket/address.h"

#include <sys/uio.h>

struct socket;

/* One datagram, as the application has given it to a send. */
struct tx_message {
    const struct iovec *parts;
    size_t part_count;
    size_t length;
    int flags;
    socklen_t address_size;
    const void *address;
    const void *control;
    size_t control_size;
    struct rte_mbuf *mbuf; /* zero copy: there are no parts, and the payload lies in this, */
    size_t offset;         /* so far from the start of its buffer */
};

struct dst_request {
    struct endpoint to;
    struct ip_address source;
    int index; /* of the interface, or zero */
    int ttl;   /* -1: the socket's */
    int tos;
    int segment_size;
    bool dont_fragment;
};

static inline bool tx_message_is_readable(const struct tx_message *message)
{
    if (likely(message->part_count == 1 && message->parts->iov_base))
        return true;
    for (size_t i = 0; i < message->part_count; i++)
        if (unlikely(!message->parts[i].iov_base && message->parts[i].iov_len > 0))
            return false;
    return true;
}

/* These need the socket's lock. */

/* `address` is the message's, imported. The request is filled as far as it got, even on failure. */
int dst_request_read(const struct socket *socket, const struct tx_message *message,
                     const union socket_address *address, struct dst_request *request);

/* The part of that which applies the control messages (cmsg_send.c). */
int dst_request_read_control(const struct socket *socket, const struct tx_message *message,
                             struct dst_request *request);

/* For a send that adds to a corked datagram: the faults after which Linux keeps that datagram. */
int dst_request_check_sequel(const struct socket *socket, const struct ip_address *destination,
                             const struct tx_message *message);

struct dst_request dst_to_peer(const struct socket *socket);

/* On udpdk's own interfaces. Replaces an unspecified destination by the address it stands for. */
int dst_route(const struct socket *socket, struct dst_request *request, struct route *route);

/* The MTU towards the connected peer (dst.c). */
int dst_connected_mtu(const struct socket *socket);
