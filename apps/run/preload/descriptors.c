/* SPDX-License-Identifier: BSD-3-Clause */
/* Closing, copying and controlling descriptors. */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <limits.h>
#include <linux/close_range.h>
#include <stdarg.h>

static bool may_change(int fd)
{
    return is_udpdks(fd) && !is_vfork_child();
}

/*
 * The child of a vfork() shares the library's tables with its parent, and cannot change them. What
 * it closes stays open until its exec, since a release there needs the parent's descriptors.
 */
static int close_in_vfork_child(int fd)
{
    return LIBC(fcntl)(fd, F_SETFD, FD_CLOEXEC);
}

/* It copies a socket only to pass it on. */
static bool may_copy(int fd)
{
    if (is_udpdks_socket(fd) && is_vfork_child())
        hand_over(fd, "it is given to the child of a vfork");
    return may_change(fd);
}

static bool is_hidden(int fd)
{
    return has_joined && library.owner(fd) == UDPDK_FD_HIDDEN;
}

/* Closing one of udpdk's own descriptors succeeds, and leaves it open. */
EXPORTED int close(int fd)
{
    if (may_change(fd))
        return library.close(fd);
    if (is_udpdks(fd))
        return close_in_vfork_child(fd);
    return is_hidden(fd) ? 0 : LIBC(close)(fd);
}

/* The kernel closes the runs between udpdk's descriptors. */
static void close_run(unsigned first, unsigned last)
{
    if (LIBC(close_range)(first, last, 0) == 0)
        return;
    for (unsigned fd = first; fd <= last && fd < (unsigned)getdtablesize(); fd++)
        LIBC(close)((int)fd);
}

static void close_around_udpdks(unsigned first, unsigned last)
{
    for (int fd;
         first <= last && (fd = library.next_descriptor((int)first)) >= 0 && (unsigned)fd <= last;
         first = (unsigned)fd + 1) {
        if ((unsigned)fd > first)
            close_run(first, (unsigned)fd - 1);
        close(fd);
    }
    if (first <= last)
        close_run(first, last);
}

/* CLOSE_RANGE_UNSHARE is left out: the library has one table for all threads. */
EXPORTED int close_range(unsigned int fd, unsigned int max_fd, int flags)
{
    if (fd > max_fd || fd > INT_MAX || (flags & ~CLOSE_RANGE_UNSHARE) || !has_joined)
        return LIBC(close_range)(fd, max_fd, flags);
    close_around_udpdks(fd, max_fd);
    return 0;
}

EXPORTED void closefrom(int lowfd)
{
    if (has_joined)
        close_around_udpdks(lowfd > 0 ? (unsigned)lowfd : 0, UINT_MAX);
    else
        LIBC(closefrom)(lowfd);
}

EXPORTED int dup(int fd)
{
    return may_copy(fd) ? track_descriptor(library.dup(fd)) : LIBC(dup)(fd);
}

EXPORTED int dup3(int fd, int fd2, int flags)
{
    if (is_hidden(fd2) && !is_vfork_child()) {
        errno = EBUSY;
        return -1;
    }
    if (may_copy(fd) || may_change(fd2))
        return track_descriptor(library.dup3(fd, fd2, flags));
    return LIBC(dup3)(fd, fd2, flags);
}

EXPORTED int dup2(int fd, int fd2)
{
    return fd == fd2 ? LIBC(dup2)(fd, fd2) : dup3(fd, fd2, 0);
}

/* As libc does, these read an argument whether or not one was passed. */
#define LAST_ARGUMENT(after)                    \
    __extension__({                             \
        va_list rest;                           \
        va_start(rest, after);                  \
        void *argument_ = va_arg(rest, void *); \
        va_end(rest);                           \
        argument_;                              \
    })

EXPORTED int fcntl(int fd, int cmd, ...)
{
    void *argument = LAST_ARGUMENT(cmd);

    if ((cmd == F_DUPFD || cmd == F_DUPFD_CLOEXEC) && may_copy(fd))
        return track_descriptor(library.fcntl(fd, cmd, argument));
    return (cmd == F_SETFL && is_udpdks_socket(fd) ? library.fcntl : LIBC(fcntl))(fd, cmd,
                                                                                  argument);
}

EXPORTED __typeof__(fcntl) fcntl64 __attribute__((alias("fcntl")));

EXPORTED int ioctl(int fd, unsigned long request, ...)
{
    void *argument = LAST_ARGUMENT(request);

    return (is_udpdks_socket(fd) ? library.ioctl : LIBC(ioctl))(fd, request, argument);
}
