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

/* Closing one of udpdk's own descriptors succeeds, and leaves it open. */
EXPORTED int close(int fd)
{
    if (may_change(fd))
        return library.close(fd);
    if (guard_keeps(fd, false) && !is_vfork_child())
        return 0;
    guard_forget(fd);
    return LIBC(close)(fd);
}

static void close_around_udpdks(unsigned first, unsigned last)
{
    unsigned end = (unsigned)descriptor_table_size();

    for (unsigned fd = first; fd <= last && fd < end; fd++) {
        if (is_udpdks((int)fd))
            library.close((int)fd);
        else if (!guard_keeps((int)fd, true))
            LIBC(close)((int)fd);
    }
}

static bool has_descriptors_of_udpdk(void)
{
    return descriptors_end > 0 && !in_library && !is_vfork_child();
}

/* CLOSE_RANGE_UNSHARE is left out: udpdk's threads need the same descriptors as the caller. */
EXPORTED int close_range(unsigned int fd, unsigned int max_fd, int flags)
{
    if (fd > max_fd || (flags & ~CLOSE_RANGE_UNSHARE) || !has_descriptors_of_udpdk())
        return LIBC(close_range)(fd, max_fd, flags);
    close_around_udpdks(fd, max_fd);
    return 0;
}

EXPORTED void closefrom(int lowfd)
{
    if (has_descriptors_of_udpdk())
        close_around_udpdks(lowfd > 0 ? (unsigned)lowfd : 0, UINT_MAX);
    else
        LIBC(closefrom)(lowfd);
}

EXPORTED int dup(int fd)
{
    return may_change(fd) ? track_descriptor(library.dup(fd)) : LIBC(dup)(fd);
}

EXPORTED int dup3(int fd, int fd2, int flags)
{
    if (guard_keeps(fd2, false) && !is_vfork_child()) {
        errno = EBUSY;
        return -1;
    }
    guard_forget(fd2);
    if (may_change(fd) || may_change(fd2))
        return track_descriptor(library.dup3(fd, fd2, flags));
    return guard_track(LIBC(dup3)(fd, fd2, flags));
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

    if ((cmd == F_DUPFD || cmd == F_DUPFD_CLOEXEC) && may_change(fd))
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

/* libc's streams make their system calls directly, so the socket is released to the kernel. */
EXPORTED FILE *fdopen(int fd, const char *modes)
{
    if (may_change(fd))
        library.release_for(fd, "it is given to fdopen");
    return LIBC(fdopen)(fd, modes);
}
