/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * System calls on a kernel socket. They are made without libc, whose calls may be cancellation
 * points, and under the preload would come back here, since the descriptor is the application's.
 */
#pragma once

#include "lib/socket/address.h"

#include <sys/syscall.h>
#include <unistd.h>

static inline int kernel_result(long result)
{
    return result < 0 ? -errno : (int)result;
}

/* Its result is a negative errno if it has failed. */
#define KERNEL_CALL(name, ...) kernel_result(syscall(SYS_##name, __VA_ARGS__))

/* An option that is an int. Zero if the kernel does not tell. */
static inline int kernel_option(int fd, int level, int name)
{
    int value = 0;

    KERNEL_CALL(getsockopt, fd, level, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

static inline void kernel_set_option(int fd, int level, int name, int value)
{
    KERNEL_CALL(setsockopt, fd, level, name, &value, sizeof(value));
}

/* Unspecified if it has none. */
static inline struct endpoint kernel_socket_name(int fd, bool of_peer)
{
    union socket_address address = {0};

    syscall(of_peer ? SYS_getpeername : SYS_getsockname, fd, &address,
            &(socklen_t){sizeof(address)});
    return endpoint_of(&address);
}

/* AF_INET or AF_INET6 for a UDP socket, and else zero. */
static inline int kernel_udp_domain(int fd)
{
    int domain = kernel_option(fd, SOL_SOCKET, SO_DOMAIN);

    return (domain == AF_INET || domain == AF_INET6) &&
                   kernel_option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP &&
                   kernel_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_DGRAM
               ? domain
               : 0;
}
