/* SPDX-License-Identifier: BSD-3-Clause */
/* poll(), select() and epoll. */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <limits.h>

/* glibc 2.36 declares that poll() only writes its array, and GCC believes it. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

static bool lists_udpdks(const struct pollfd *fds, nfds_t count)
{
    for (nfds_t i = 0; descriptors_end > 0 && fds && i < count; i++)
        if (is_udpdks(fds[i].fd))
            return true;
    return false;
}

EXPORTED int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    return (lists_udpdks(fds, nfds) ? library.poll : LIBC(poll))(fds, nfds, timeout);
}

EXPORTED int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout,
                   const sigset_t *ss)
{
    return (lists_udpdks(fds, nfds) ? library.ppoll : LIBC(ppoll))(fds, nfds, timeout, ss);
}

/* It is read as words, since it may be longer than FD_SETSIZE. */
static bool holds_udpdks(const fd_set *set, int count)
{
    enum { WORD_BITS = sizeof(long) * CHAR_BIT };
    const unsigned long *words = (const unsigned long *)set;
    int end = count < descriptors_end ? count : descriptors_end;

    for (int first = 0; set && first < end; first += WORD_BITS)
        for (unsigned long bits = words[first / WORD_BITS]; bits; bits &= bits - 1)
            if (first + __builtin_ctzl(bits) < end && is_udpdks(first + __builtin_ctzl(bits)))
                return true;
    return false;
}

static bool selects_udpdks(int count, const fd_set *a, const fd_set *b, const fd_set *c)
{
    return holds_udpdks(a, count) || holds_udpdks(b, count) || holds_udpdks(c, count);
}

EXPORTED int select(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds,
                    struct timeval *timeout)
{
    return (selects_udpdks(nfds, readfds, writefds, exceptfds) ? library.select : LIBC(select))(
        nfds, readfds, writefds, exceptfds, timeout);
}

EXPORTED int pselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds,
                     const struct timespec *timeout, const sigset_t *sigmask)
{
    return (selects_udpdks(nfds, readfds, writefds, exceptfds) ? library.pselect : LIBC(pselect))(
        nfds, readfds, writefds, exceptfds, timeout, sigmask);
}

/* Any set may later get a UDP socket, through any copy of its descriptor. */
EXPORTED int epoll_create1(int flags)
{
    if (!library_is_usable())
        return LIBC(epoll_create1)(flags);
    in_library = true;

    int fd = library.epoll_create1(flags);

    in_library = false;
    return fd >= 0 ? track_descriptor(fd) : LIBC(epoll_create1)(flags);
}

EXPORTED int epoll_create(int size)
{
    if (size > 0)
        return epoll_create1(0);
    errno = EINVAL;
    return -1;
}

EXPORTED int epoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
    if (!is_udpdks(fd))
        return (is_udpdks(epfd) ? library.epoll_ctl : LIBC(epoll_ctl))(epfd, op, fd, event);

    int result = library.epoll_ctl(epfd, op, fd, event);

    /* The set is a plain kernel set: it was inherited, or is over udpdk's limit. */
    if (result < 0 && errno == EPERM &&
        library.release_for(fd, "it is in an epoll set that udpdk does not know") == 0)
        result = LIBC(epoll_ctl)(epfd, op, fd, event);
    return result;
}

EXPORTED int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    return (is_udpdks(epfd) ? library.epoll_wait : LIBC(epoll_wait))(epfd, events, maxevents,
                                                                     timeout);
}

EXPORTED int epoll_pwait(int epfd, struct epoll_event *events, int maxevents, int timeout,
                         const sigset_t *ss)
{
    return (is_udpdks(epfd) ? library.epoll_pwait : LIBC(epoll_pwait))(epfd, events, maxevents,
                                                                       timeout, ss);
}

/* The timeout is rounded up to milliseconds. */
EXPORTED int epoll_pwait2(int epfd, struct epoll_event *events, int maxevents,
                          const struct timespec *timeout, const sigset_t *ss)
{
    if (!is_udpdks(epfd) ||
        (timeout && (timeout->tv_sec < 0 || timeout->tv_nsec < 0 || timeout->tv_nsec >= NS_PER_S)))
        return LIBC(epoll_pwait2)(epfd, events, maxevents, timeout, ss);

    int ms =
        !timeout ? -1
        : timeout->tv_sec >= INT_MAX / MS_PER_S
            ? INT_MAX
            : (int)(timeout->tv_sec * MS_PER_S + (timeout->tv_nsec + NS_PER_MS - 1) / NS_PER_MS);

    return library.epoll_pwait(epfd, events, maxevents, ms, ss);
}
