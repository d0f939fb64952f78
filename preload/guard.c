/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DPDK does not tell which descriptors it opens. They are those that appear while it starts; and
 * the low numbers are kept taken meanwhile, since programs count on those.
 */
#include "preload/preload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>

enum { LOW_NUMBERS = 512, ROOM_ABOVE = 256, GUARDED_NUMBERS = 1 << 16 };

enum guard {
    UNGUARDED,
    PERHAPS_DPDKS, /* another thread may have opened it */
    DPDKS,
};

static _Atomic uint8_t guards[GUARDED_NUMBERS];
static _Atomic int guards_end;

int descriptor_table_size(void)
{
    char status[1024] = "";
    int fd = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);

    if (fd >= 0) {
        LIBC(read)(fd, status, sizeof(status) - 1);
        LIBC(close)(fd);
    }

    const char *line = strstr(status, "\nFDSize:");

    return line ? (int)strtol(line + strlen("\nFDSize:"), NULL, 10) : GUARDED_NUMBERS;
}

static bool is_open(int fd)
{
    return LIBC(fcntl)(fd, F_GETFD) >= 0;
}

static int socket_option(int fd, int name)
{
    int value = 0;

    LIBC(getsockopt)(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

/* Whether somebody could be waiting for its close, if it were the program's. */
static bool must_be_closable(int fd)
{
    struct stat status;

    if (fstat(fd, &status) < 0 || S_ISFIFO(status.st_mode) || S_ISREG(status.st_mode))
        return true;
    if (socket_option(fd, SO_DOMAIN) == AF_UNIX)
        return socket_option(fd, SO_TYPE) == SOCK_STREAM && !socket_option(fd, SO_ACCEPTCONN);
    return S_ISSOCK(status.st_mode) && socket_option(fd, SO_TYPE) != SOCK_RAW;
}

/* Returns how many. */
static int take_low_numbers(int taken[LOW_NUMBERS])
{
    struct rlimit limit;
    int count = 0;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur < LOW_NUMBERS + ROOM_ABOVE)
        return 0;
    for (int fd = eventfd(0, EFD_CLOEXEC); fd >= 0;
         fd = LIBC(fcntl)(taken[0], F_DUPFD_CLOEXEC, 0)) {
        if (fd >= LOW_NUMBERS || count == LOW_NUMBERS) {
            LIBC(close)(fd);
            break;
        }
        taken[count++] = fd;
    }
    return count;
}

static int watched_numbers(void)
{
    int size = descriptor_table_size();

    return size < GUARDED_NUMBERS ? size : GUARDED_NUMBERS;
}

int guard_start(int (*start)(void))
{
    static bool was_open[GUARDED_NUMBERS];
    bool is_alone = __libc_single_threaded;
    int taken[LOW_NUMBERS];

    for (int fd = 0, end = watched_numbers(); fd < end; fd++)
        was_open[fd] = is_open(fd);

    int count = take_low_numbers(taken);
    int result = start();
    int end = watched_numbers();

    for (int i = 0; i < count; i++)
        was_open[taken[i]] = true;
    for (int fd = 0; fd < end; fd++)
        if (!was_open[fd] && is_open(fd))
            guards[fd] = is_alone || !must_be_closable(fd) ? DPDKS : PERHAPS_DPDKS;
    guards_end = end;
    while (count > 0)
        LIBC(close)(taken[--count]);
    return result;
}

bool guard_keeps(int fd, bool is_blind)
{
    if (fd < 0 || works_for_library)
        return false;
    if (fd < guards_end && guards[fd] >= (is_blind ? PERHAPS_DPDKS : DPDKS))
        return true;
    return descriptors_end > 0 && library.owner(fd) == UDPDK_FD_HIDDEN;
}

void guard_forget(int fd)
{
    if (fd >= 0 && fd < guards_end && guards[fd] != UNGUARDED && !is_a_borrowed_process())
        guards[fd] = UNGUARDED;
}

void guard_forget_all(void)
{
    guards_end = 0;
}
