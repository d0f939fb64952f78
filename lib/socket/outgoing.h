/* SPDX-License-Identifier: BSD-3-Clause */
/* The first steps of every send: reading the message, and recalling its way. */
#pragma once

#include "lib/socket/message.h"
#include "lib/socket/socket.h"

static inline int import_message(struct outgoing *message, const struct msghdr *given, int flags)
{
    ssize_t length = message_length(given);

    if (unlikely(length < 0))
        return (int)length;
    if (unlikely(given->msg_controllen > 0) &&
        (given->msg_controllen > INT_MAX || !given->msg_control))
        return given->msg_controllen > INT_MAX ? -ENOBUFS : -EFAULT;
    *message = (struct outgoing){
        .parts = given->msg_iov,
        .part_count = given->msg_iovlen,
        .length = (size_t)length,
        .flags = flags,
        .address_size = RTE_MIN(given->msg_namelen, (socklen_t)sizeof(struct sockaddr_storage)),
        .address = given->msg_namelen > 0 ? given->msg_name : NULL,
        .control = given->msg_control,
        .control_size = given->msg_controllen,
    };
    return 0;
}

/* By socket, port and the end of the address, so that a server keeps the ways to many peers. */
static inline struct dst *dst_slot(const struct call *call, const struct outgoing *message)
{
    const uint8_t *address = message->address;
    unsigned sum = socket_slot(call->socket) * 13;

    /* The last byte of the port, and of an IPv4 and an IPv6 address, whichever it is. */
    if (address && message->address_size >= sizeof(struct sockaddr_in))
        sum += address[offsetof(struct sockaddr_in, sin_addr) - 1] +
               address[offsetof(struct sockaddr_in, sin_zero) - 1] * 7U;
    if (address && message->address_size == sizeof(struct sockaddr_in6))
        sum += address[offsetof(struct sockaddr_in6, sin6_scope_id) - 1] * 7U;
    return &call->self->dsts[sum % DST_CACHE_SIZE];
}

/* NULL unless the thread knows it. */
static inline struct dst *dst_lookup(const struct call *call, const struct outgoing *message)
{
    struct dst *dst = dst_slot(call, message);

    if (unlikely(message->control_size > 0 ||
                 (message->flags & (MSG_MORE | MSG_OOB | MSG_DONTROUTE)) ||
                 dst->socket_version != load_acquire(&call->socket->version) ||
                 dst->paths_version != load_relaxed(&call->shared->paths.version)))
        return NULL;
    return likely(dst_is_for(dst, message)) ? dst : NULL;
}
