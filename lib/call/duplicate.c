/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_close() and the dup calls. */
#include "lib/call/call.h"

#include <fcntl.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

int udpdk_close(int sockfd)
{
    if (!descriptor_find(sockfd))
        return close(sockfd);
    return call_lock_table() ? call_unlock_table(descriptor_close(sockfd)) : -1;
}

/* Makes the table agree with a copy of `original` that the kernel has made, or failed to make. */
static int record_copy(int original, int copy)
{
    struct object *object = descriptor_find(original);

    if (copy < 0)
        return -errno;
    if (object)
        return descriptor_add(copy, object);
    descriptor_remove(copy);
    return copy;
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
    if (!descriptor_find(oldfd) && !descriptor_find(newfd))
        return dup3(oldfd, newfd, flags);
    return call_lock_table() ? call_unlock_table(descriptor_copy_onto(oldfd, newfd, flags)) : -1;
}

int udpdk_dup2(int oldfd, int newfd)
{
    return oldfd == newfd ? dup2(oldfd, newfd) : udpdk_dup3(oldfd, newfd, 0);
}
