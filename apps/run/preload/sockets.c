/* SPDX-License-Identifier: BSD-3-Clause */
/* socket(), and the calls that set a socket up. */
#include "apps/run/preload/preload.h"

#define ON_ITS_STACK(name, fd, ...) \
    (is_udpdks_socket(fd) ? library.name : LIBC(name))(fd, __VA_ARGS__)

EXPORTED int socket(int domain, int type, int protocol)
{
    int fd = LIBC(socket)(domain, type, protocol);

    if (fd >= 0 && (domain == AF_INET || domain == AF_INET6) &&
        (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_DGRAM &&
        (protocol == 0 || protocol == IPPROTO_UDP))
        library_adopt(fd);
    return fd;
}

EXPORTED int bind(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    return ON_ITS_STACK(bind, fd, addr.__sockaddr__, len);
}

EXPORTED int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    return ON_ITS_STACK(connect, fd, addr.__sockaddr__, len);
}

EXPORTED int shutdown(int fd, int how)
{
    return ON_ITS_STACK(shutdown, fd, how);
}

EXPORTED int getsockname(int fd, __SOCKADDR_ARG addr, socklen_t *len)
{
    return ON_ITS_STACK(getsockname, fd, addr.__sockaddr__, len);
}

EXPORTED int getpeername(int fd, __SOCKADDR_ARG addr, socklen_t *len)
{
    return ON_ITS_STACK(getpeername, fd, addr.__sockaddr__, len);
}

EXPORTED int getsockopt(int fd, int level, int optname, void *optval, socklen_t *optlen)
{
    return ON_ITS_STACK(getsockopt, fd, level, optname, optval, optlen);
}

EXPORTED int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
    return ON_ITS_STACK(setsockopt, fd, level, optname, optval, optlen);
}
