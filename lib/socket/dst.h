/* SPDX-License-Identifier: BSD-3-Clause */
/* The way of a datagram: all that follows from the socket, the address and the control messages. */
#pragma once

#include "lib/socket/address.h"
#include "poller/net/run.h"

#include <sys/uio.h>

struct socket;

/* What the application has given to a send. */
struct outgoing {
    const struct iovec *parts;
    size_t part_count;
    size_t length;
    int flags;
    socklen_t address_size;
    const void *address;
    const void *control;
    size_t control_size;
};

static inline bool outgoing_is_readable(const struct outgoing *message)
{
    for (size_t i = 0; i < message->part_count; i++)
        if (unlikely(!message->parts[i].iov_base && message->parts[i].iov_len > 0))
            return false;
    return true;
}

struct dst {
    /* For what this was worked out. A thread remembers a few, since it mostly sends as before. */
    uint64_t socket_version;
    uint32_t paths_version;
    socklen_t asked_size; /* zero: to the connected peer */
    union socket_address asked;

    uint32_t framed_below; /* a payload that is shorter makes one frame, from this template */
    struct run run;

    struct packet meta;
    uint16_t source_port;
    uint16_t destination_port;
    uint16_t segment_size;
    uint16_t link_header_size;
    uint32_t mtu;
    uint32_t max_payload;
    uint32_t max_offloaded; /* the device sums a payload that is shorter than this */
    bool leaves;            /* by a port */
    bool loops;             /* back to this instance's sockets */
    bool is_shut;
    bool is_borrowed; /* from the kernel, so the socket's kernel socket takes whatever udpdk does
                         not */
    bool is_kernels;  /* it takes all, and the rest here is not set */
    bool is_plain;    /* it only leaves, and all that can be wrong is the length */
};

/* The choices that control messages can make. */
struct dst_request {
    struct endpoint to;
    struct ip_address source;
    int index; /* of the interface, or zero */
    int ttl;   /* -1: the socket's */
    int tos;
    int segment_size;
    bool dont_fragment;
};

/* These need the socket's lock, and return 0 or a negative errno. */

/* Also replaces an unspecified destination by the address that it stands for. */
int dst_route(const struct socket *socket, struct dst_request *request, struct route *route);

int dst_find(const struct socket *socket, const struct outgoing *message, struct dst *dst);

/* For a send that adds to a datagram on `dst`: the faults after which Linux keeps that. */
int dst_check_sequel(const struct socket *socket, const struct dst *dst,
                     const struct outgoing *message);

struct dst_request dst_to_peer(const struct socket *socket);

/* The MTU towards the connected peer. */
int dst_connected_mtu(const struct socket *socket);

static inline bool dst_is_for(const struct dst *dst, const struct outgoing *message)
{
    enum { SHARED_PART = offsetof(struct sockaddr_in6, sin6_addr) };
    const char *address = message->address;

    if (!address)
        return dst->asked_size == 0;
    if (message->address_size != dst->asked_size || dst->asked_size == 0 ||
        memcmp(address, &dst->asked, SHARED_PART) != 0)
        return false;
    return dst->asked.family != AF_INET6 || memcmp(address + SHARED_PART, &dst->asked.v6.sin6_addr,
                                                   sizeof(dst->asked.v6) - SHARED_PART) == 0;
}
