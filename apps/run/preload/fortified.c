/* SPDX-License-Identifier: BSD-3-Clause */
/* What _FORTIFY_SOURCE turns some calls into. libc's own would not come by ours. */
#include "apps/run/preload/preload.h"

_Noreturn void __chk_fail(void);
STANDS_IN ssize_t __read_chk(int fd, void *buf, size_t count, size_t room);
STANDS_IN ssize_t __recv_chk(int fd, void *buf, size_t count, size_t room, int flags);
STANDS_IN ssize_t __recvfrom_chk(int fd, void *buf, size_t count, size_t room, int flags,
                                 struct sockaddr *address, socklen_t *size);
STANDS_IN int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room);
STANDS_IN int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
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
