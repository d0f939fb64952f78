/* SPDX-License-Identifier: BSD-3-Clause */
/* Socket addresses, as the application passes them in and gets them back. */
#pragma once

#include "poller/engine/datapath.h"
#include "wire/udp.h"

#include <errno.h>
#include <sys/socket.h>

union socket_address {
    sa_family_t family;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* A sockaddr_in6 may lack its scope (RFC 2133). */
enum { LEAST_IPV6_ADDRESS_SIZE = offsetof(struct sockaddr_in6, sin6_scope_id) };

/* Copies an address in, with zeros for what it lacks. */
static inline int address_import(union socket_address *address, const void *given, socklen_t size)
{
    memset(address, 0, sizeof(*address));
    if (size > sizeof(struct sockaddr_storage))
        return -EINVAL;
    if (!given)
        return size > 0 ? -EFAULT : 0;
    memcpy(address, given,
           size >= sizeof(*address) ? sizeof(*address)
                                    : RTE_MIN(size, (socklen_t)LEAST_IPV6_ADDRESS_SIZE));
    return 0;
}

static inline struct endpoint endpoint_of(const union socket_address *address)
{
    if (address->family == AF_INET6)
        return (struct endpoint){ip_from_v6(&address->v6.sin6_addr), address->v6.sin6_port};
    return (struct endpoint){ip_from_v4(address->v4.sin_addr.s_addr), address->v4.sin_port};
}

/* Returns the size. `index` is the scope, if the address needs one. */
static inline socklen_t address_make(union socket_address *address, bool is_ipv6,
                                     const struct ip_address *ip, uint16_t port, int index)
{
    if (!is_ipv6) {
        address->v4 = (struct sockaddr_in){AF_INET, port, {ip_to_v4(ip)}, {0}};
        return sizeof(address->v4);
    }
    address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6,
                                        .sin6_port = port,
                                        .sin6_scope_id = ip_needs_interface(ip) ? index : 0};
    memcpy(&address->v6.sin6_addr, ip, sizeof(*ip));
    return sizeof(address->v6);
}

/* Writes as much as fits, and sets `*room` to the full size. */
static inline int address_export(const union socket_address *address, socklen_t size, void *to,
                                 socklen_t *room)
{
    if (unlikely(!room))
        return -EFAULT;
    if (unlikely((int)*room < 0))
        return -EINVAL;

    socklen_t copied = RTE_MIN(*room, size);

    *room = size;
    if (unlikely(!to))
        return copied > 0 ? -EFAULT : 0;
    if (likely(copied == sizeof(address->v4)))
        memcpy(to, address, sizeof(address->v4));
    else
        memcpy(to, address, copied);
    return 0;
}
