/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/peer/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

static int map(struct peer_cursor *cursor, int fd, uint32_t limit)
{
    void *memory = mmap(NULL, peer_ring_size(limit), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED)
        return -errno;
    *cursor = peer_ring_cursor(memory, limit);
    return 0;
}

int peer_memory_create(struct peer_cursor *reader, uint32_t limit)
{
    int fd = memfd_create("udpdk-peer", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0)
        return -errno;

    int result = ftruncate(fd, (off_t)peer_ring_size(limit)) < 0 ||
                         fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0
                     ? -errno
                     : map(reader, fd, limit);

    if (result < 0)
        syscall(SYS_close, fd);
    return result < 0 ? result : fd;
}

/* The seals come first, since a file of FUSE's has none, and could block the other two calls. */
int peer_memory_attach(struct peer_cursor *writer, int fd, uint32_t limit)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &system) < 0 ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &file) < 0 ||
        (size_t)file.st_size < peer_ring_size(limit))
        return -EINVAL;
    return map(writer, fd, limit);
}

void peer_memory_release(struct peer_cursor *cursor)
{
    if (cursor->ring)
        munmap(cursor->ring, peer_ring_size(cursor->limit));
    cursor->ring = NULL;
}
