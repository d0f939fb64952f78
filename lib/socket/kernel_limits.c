/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/kernel_limits.h"

#include "poller/shm/queue.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A container may not see the sysctls, so a socket is asked. No call here can be cancelled. */
static uint32_t granted(int request)
{
    int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int size = 0;

    if (fd < 0)
        return 0;
    if (request)
        syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVBUF, &request, sizeof(request));
    syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){sizeof(size)});
    syscall(SYS_close, fd);
    return (uint32_t)size;
}

uint32_t kernel_default_receive_buffer(void)
{
    static _Atomic uint32_t size;

    if (!load_relaxed(&size))
        store_relaxed(&size, RTE_MAX(granted(0), (uint32_t)QUEUE_DEFAULT_LIMIT));
    return load_relaxed(&size);
}

uint32_t kernel_largest_receive_buffer(void)
{
    return granted(INT_MAX) / 2;
}
