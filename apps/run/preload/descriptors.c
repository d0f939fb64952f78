/* SPDX-License-Identifier: BSD-3-Clause */
/* Closing, copying and controlling descriptors. */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <limits.h>
#include <linux/close_range.h>
#include <stdarg.h>

static bool may_change(int fd)
{
    return is_udpdks(fd) && !is_a_borrowed_process();
}

/* To a program that closes all that it finds, udpdk's own descriptors seem to close. */
STANDS_IN int close(int fd)
{
    if (may_change(fd))
        return library.close(fd);
    if (guard_keeps(fd, false) && !is_a_borrowed_process())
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
    return descriptors_end > 0 && !works_for_library && !is_a_borrowed_process();
}

/* CLOSE_RANGE_UNSHARE is left out: udpdk's threads need the same descriptors as the caller. */
STANDS_IN int close_range(unsigned int fd, unsigned int max_fd, int flags)
{
    if (fd > max_fd || (flags & ~CLOSE_RANGE_UNSHARE) || !has_descriptors_of_udpdk())
        return LIBC(close_range)(fd, max_fd, flags);
    close_around_udpdks(fd, max_fd);
    return 0;
}

STANDS_IN void closefrom(int lowfd)
{
    if (has_descriptors_of_udpdk())
        close_around_udpdks(lowfd > 0 ? (unsigned)lowfd : 0, UINT_MAX);
    else
        LIBC(closefrom)(lowfd);
}

STANDS_IN int dup(int fd)
{
    return may_change(fd) ? note_descriptor(library.dup(fd)) : LIBC(dup)(fd);
}

STANDS_IN int dup3(int fd, int fd2, int flags)
{
    if (guard_keeps(fd2, false) && !is_a_borrowed_process()) {
        errno = EBUSY;
        return -1;
    }
    guard_forget(fd2);
    if (may_change(fd) || may_change(fd2))
        return note_descriptor(library.dup3(fd, fd2, flags));
    return guard_note(LIBC(dup3)(fd, fd2, flags));
}

STANDS_IN int dup2(int fd, int fd2)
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

STANDS_IN int fcntl(int fd, int cmd, ...)
{
    void *argument = LAST_ARGUMENT(cmd);

    if ((cmd == F_DUPFD || cmd == F_DUPFD_CLOEXEC) && may_change(fd))
        return note_descriptor(library.fcntl(fd, cmd, argument));
    return (cmd == F_SETFL && is_udpdks_socket(fd) ? library.fcntl : LIBC(fcntl))(fd, cmd,
                                                                                  argument);
}

STANDS_IN __typeof__(fcntl) fcntl64 __attribute__((alias("fcntl")));

STANDS_IN int ioctl(int fd, unsigned long request, ...)
{
    void *argument = LAST_ARGUMENT(request);

    return (is_udpdks_socket(fd) ? library.ioctl : LIBC(ioctl))(fd, request, argument);
}

/* libc's streams read, write and close where no preload can follow. */
STANDS_IN FILE *fdopen(int fd, const char *modes)
{
    if (may_change(fd))
        library.release_for(fd, "it is given to fdopen");
    return LIBC(fdopen)(fd, modes);
}
