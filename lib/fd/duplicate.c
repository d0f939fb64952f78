/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_owner(), udpdk_close() and the dup calls. */
#include "lib/fd/call.h"

#include <fcntl.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

int udpdk_owner(int fd)
{
    enum object_kind kind = descriptor_kind(fd);

    if (kind == OBJECT_NONE)
        return descriptor_is_hidden(fd) ? UDPDK_FD_HIDDEN : UDPDK_FD_KERNEL;
    /* The table's holder is the library itself, which means the kernel's call. */
    if (table_is_mine())
        return UDPDK_FD_KERNEL;
    return kind == OBJECT_SOCKET ? UDPDK_FD_SOCKET : UDPDK_FD_SET;
}

int udpdk_next_descriptor(int fd)
{
    int object = descriptor_next(fd > 0 ? fd : 0);
    int hidden = descriptor_next_hidden(fd > 0 ? fd : 0);

    return object >= 0 && (hidden < 0 || object < hidden) ? object : hidden;
}

int udpdk_close(int sockfd)
{
    if (!descriptor_find(sockfd))
        return descriptor_is_hidden(sockfd) ? (int)public_result(-EBADF) : close(sockfd);
    return call_lock_table() ? call_unlock_table(descriptor_close(sockfd)) : -1;
}

/* Makes the table agree with a copy of `original` that the kernel has made, or failed to make. */
static int record_copy(int original, int copy)
{
    struct object *object = descriptor_find(original);

    if (copy < 0)
        return -errno;
    descriptor_remove(copy);

    int result = object ? descriptor_add(copy, object) : copy;

    if (result < 0)
        close(copy);
    return result;
}

int call_duplicate(int fd, int command, int lowest)
{
    if (!descriptor_find(fd))
        return fcntl(fd, command, lowest);
    return call_lock_table() ? call_unlock_table(record_copy(fd, fcntl(fd, command, lowest))) : -1;
}

int udpdk_dup(int oldfd)
{
    return call_duplicate(oldfd, F_DUPFD, 0);
}

int udpdk_dup3(int oldfd, int newfd, int flags)
{
    if (descriptor_is_hidden(newfd))
        return (int)public_result(-EBUSY);
    if (!descriptor_find(oldfd) && !descriptor_find(newfd))
        return dup3(oldfd, newfd, flags);
    return call_lock_table() ? call_unlock_table(descriptor_copy_onto(oldfd, newfd, flags)) : -1;
}

int udpdk_dup2(int oldfd, int newfd)
{
    return oldfd == newfd ? dup2(oldfd, newfd) : udpdk_dup3(oldfd, newfd, 0);
}
