/* SPDX-License-Identifier: BSD-3-Clause */
/* The _FORTIFY_SOURCE variants of the calls. libc's own would bypass the preload. */
#include "apps/run/preload/preload.h"

_Noreturn void __chk_fail(void);
EXPORTED ssize_t __read_chk(int fd, void *buf, size_t count, size_t room);
EXPORTED ssize_t __recv_chk(int fd, void *buf, size_t count, size_t room, int flags);
EXPORTED ssize_t __recvfrom_chk(int fd, void *buf, size_t count, size_t room, int flags,
                                struct sockaddr *address, socklen_t *size);
EXPORTED int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room);
EXPORTED int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                         const sigset_t *mask, size_t room);

static size_t checked(size_t count, size_t room)
{
    if (count > room)
        __chk_fail();
    return count;
}

ssize_t __read_chk(int fd, void *buf, size_t count, size_t room)
{
    return read(fd, buf, checked(count, room));
}

ssize_t __recv_chk(int fd, void *buf, size_t count, size_t room, int flags)
{
    return recv(fd, buf, checked(count, room), flags);
}

ssize_t __recvfrom_chk(int fd, void *buf, size_t count, size_t room, int flags,
                       struct sockaddr *address, socklen_t *size)
{
    return recvfrom(fd, buf, checked(count, room), flags, address, size);
}

int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room)
{
    return poll(fds, checked(count, room / sizeof(*fds)), timeout);
}

int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room)
{
    return ppoll(fds, checked(count, room / sizeof(*fds)), timeout, mask);
}
