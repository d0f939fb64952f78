/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/run/preload/preload.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct counts *counts;

void counts_open(void)
{
    const char *path = secure_getenv(SETTING_COUNTS);
    int fd = path ? open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    struct stat status;

    if (fd < 0)
        return;
    /* udpdk-run may have ended, and the path be another process's file by now. */
    if (fstat(fd, &status) == 0 && status.st_size == sizeof(*counts) &&
        LIBC(fcntl)(fd, F_GET_SEALS) == (F_SEAL_SHRINK | F_SEAL_GROW)) {
        void *memory = mmap(NULL, sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

        counts = memory == MAP_FAILED ? NULL : memory;
    }
    LIBC(close)(fd);
}

struct tally tally_begin(int fd)
{
    bool is_ours = is_udpdks_socket(fd);

    return (struct tally){fd, is_ours, is_ours ? library.kernel_datagrams() : 0};
}

static bool is_udp(int fd)
{
    int error = errno;
    int protocol = 0;
    int type = 0;

    LIBC(getsockopt)(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
    if (protocol == IPPROTO_UDP)
        LIBC(getsockopt)(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
    errno = error;
    return type == SOCK_DGRAM;
}

void tally_end(const struct tally *tally, enum direction direction, int flags, long datagrams)
{
    if (datagrams <= 0 || in_library ||
        (flags & (direction == SENT ? MSG_MORE : MSG_PEEK | MSG_ERRQUEUE)))
        return;
    if (!tally->was_udpdks) {
        if (is_udp(tally->fd))
            counts->datagrams[BY_KERNEL][direction] += (uint64_t)datagrams;
        return;
    }

    uint64_t by_kernel = library.kernel_datagrams() - tally->by_kernel;

    if (by_kernel > 0)
        counts->datagrams[BY_KERNEL][direction] += by_kernel;
    /*
     * Otherwise the library has passed the call on to libc, and the preload has counted it there.
     */
    if (is_udpdks_socket(tally->fd))
        counts->datagrams[BY_UDPDK][direction] += (uint64_t)datagrams - by_kernel;
}
