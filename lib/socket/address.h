/* SPDX-License-Identifier: BSD-3-Clause */
/* Socket addresses, as the application passes them in and gets them back. */
#pragma once

#include "wire/udp.h"

#include <errno.h>
#include <sys/socket.h>

/* Reads an AF_INET address. As Linux does, it takes AF_UNSPEC for AF_INET. */
static inline int endpoint_from_user(const struct sockaddr *address, socklen_t size,
                                     struct endpoint *endpoint)
{
    struct sockaddr_in v4;

    if (size > sizeof(struct sockaddr_storage) || size == 0)
        return -EINVAL;
    if (!address)
        return -EFAULT;
    if (size < sizeof(v4))
        return -EINVAL;
    memcpy(&v4, address, sizeof(v4));
    if (v4.sin_family != AF_INET && v4.sin_family != AF_UNSPEC)
        return -EAFNOSUPPORT;
    *endpoint = (struct endpoint){ip_from_v4(v4.sin_addr.s_addr), v4.sin_port};
    return 0;
}

/* Writes as much as fits, and sets `*size` to the full size. */
static inline int endpoint_to_user(const struct ip_address *ip, uint16_t port,
                                   struct sockaddr *address, socklen_t *size)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = port, .sin_addr = {ip_to_v4(ip)}};

    if (!size)
        return -EFAULT;
    if ((int)*size < 0)
        return -EINVAL;
    if (*size >= sizeof(v4))
        memcpy(address, &v4, sizeof(v4));
    else
        memcpy(address, &v4, *size);
    *size = sizeof(v4);
    return 0;
}
