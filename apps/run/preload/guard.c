/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps the program from closing DPDK's descriptors, which DPDK does not list.
 *
 * A descriptor counts as DPDK's if it appears while DPDK starts. If the program has other threads,
 * that is certain only where the preload has seen the call that made it. The low numbers are
 * reserved during the start, since programs rely on those. After the start, as when a port attaches
 * again, a descriptor counts if the preload sees a thread of the library make it.
 */
#include "apps/run/preload/preload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>

enum { LOW_NUMBERS = 512, ROOM_ABOVE = 256, GUARDED_NUMBERS = 1 << 16 };

enum guard {
    UNGUARDED,
    RESERVED,      /* a low number */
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

static void take_low_numbers(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur < LOW_NUMBERS + ROOM_ABOVE)
        return;

    int first = LIBC(eventfd)(0, EFD_CLOEXEC);
    int fd = first;

    for (; fd >= 0 && fd < LOW_NUMBERS; fd = LIBC(fcntl)(first, F_DUPFD_CLOEXEC, 0))
        guards[fd] = RESERVED;
    if (fd >= 0)
        LIBC(close)(fd);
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

    guards_end = GUARDED_NUMBERS;
    take_low_numbers();
    for (int fd = 0, end = watched_numbers(); fd < end; fd++)
        was_open[fd] = is_open(fd);

    int result = start();
    int end = watched_numbers();

    for (int fd = 0; fd < end; fd++) {
        if (guards[fd] == RESERVED) { /* else the program has closed or replaced it */
            guards[fd] = UNGUARDED;
            LIBC(close)(fd);
        } else if (!is_open(fd)) {
            guards[fd] = UNGUARDED;
        } else if (!was_open[fd] && guards[fd] == UNGUARDED) {
            guards[fd] = is_alone ? DPDKS : PERHAPS_DPDKS;
        }
    }
    return result;
}

int guard_track(int fd)
{
    if (in_library && fd >= 0 && fd < guards_end)
        guards[fd] = DPDKS;
    return fd;
}

EXPORTED int eventfd(unsigned int count, int flags)
{
    return guard_track(LIBC(eventfd)(count, flags));
}

EXPORTED int timerfd_create(clockid_t clock_id, int flags)
{
    return guard_track(LIBC(timerfd_create)(clock_id, flags));
}

EXPORTED int pipe(int pipedes[2])
{
    int result = LIBC(pipe)(pipedes);

    for (int i = 0; result == 0 && i < 2; i++)
        guard_track(pipedes[i]);
    return result;
}

bool guard_keeps(int fd, bool is_range)
{
    if (fd < 0 || in_library)
        return false;
    if (fd < guards_end && guards[fd] >= (is_range ? PERHAPS_DPDKS : DPDKS))
        return true;
    return descriptors_end > 0 && library.owner(fd) == UDPDK_FD_HIDDEN;
}

void guard_forget(int fd)
{
    if (fd >= 0 && fd < guards_end && guards[fd] != UNGUARDED && !is_vfork_child())
        guards[fd] = UNGUARDED;
}

void guard_forget_all(void)
{
    guards_end = 0;
}
