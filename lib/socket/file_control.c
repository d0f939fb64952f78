/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_fcntl() and udpdk_ioctl(). */
#include "lib/socket/inbox.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

/* Unless it is the twin, the descriptor itself stays non-blocking, as a beacon must be. */
static int status_flags(struct socket *socket, int command, int flags)
{
    if (command == F_GETFL)
        return O_RDWR | load_relaxed(&socket->status_flags);
    if (load_relaxed(&socket->twin.is_adopted)) {
        if (fcntl(socket->twin.fd, F_SETFL, flags) < 0)
            return -errno;
        if (flags & O_ASYNC)
            return RELEASE_THE_SOCKET;
    }
    if (flags & (O_ASYNC | O_DIRECT))
        return -EINVAL;
    store_relaxed(&socket->status_flags, flags & (O_NONBLOCK | O_APPEND | O_NOATIME));
    return 0;
}

/* As libc does, these two read an argument whether or not one was passed. */

int udpdk_fcntl(int fd, int cmd, ...)
{
    struct call call;
    va_list arguments;

    va_start(arguments, cmd);

    void *argument = va_arg(arguments, void *);
    int number = (int)(intptr_t)argument;

    va_end(arguments);
    if (cmd == F_DUPFD || cmd == F_DUPFD_CLOEXEC)
        return call_duplicate(fd, cmd, number);
    if (cmd != F_GETFL && cmd != F_SETFL)
        return fcntl(fd, cmd, argument);
    if (!socket_call_begin(&call, fd))
        return call.is_foreign ? fcntl(fd, cmd, argument) : -1;

    int result = status_flags(call.socket, cmd, number);

    return cmd == F_GETFL ? (int)call_end(&call, result) : twin_call_end(&call, result);
}

static int next_length(struct socket *socket)
{
    int length = 0;

    /* A program may do nothing but ask this until something has come. */
    if (channel_rx_length(socket->channel) == 0)
        wait_step_all(socket->engine->shared);
    if (socket_follows_twin(socket) && twin_is_next(socket) &&
        (twin_events(&socket->twin) & POLLIN))
        return ioctl(socket->twin.fd, FIONREAD, &length) == 0 ? length : 0;
    pthread_mutex_lock(&socket->rx.lock);

    const struct rte_mbuf *next = inbox_peek(socket);

    length = next ? (int)next->pkt_len : 0;

    pthread_mutex_unlock(&socket->rx.lock);
    return length;
}

static int control(struct socket *socket, unsigned long request, int *number)
{
    bool is_ours = request == FIONBIO || request == FIONREAD || request == TIOCOUTQ;

    if (load_relaxed(&socket->twin.is_adopted) && (!is_ours || request == FIONBIO)) {
        if (ioctl(socket->twin.fd, request, number) < 0)
            return -errno;
        if (!is_ours)
            return request == FIOASYNC && *number ? RELEASE_THE_SOCKET : 0;
    }
    if (!is_ours)
        return -ENOTTY;
    if (!number)
        return -EFAULT;
    if (request == FIONREAD)
        *number = next_length(socket);
    else if (request == TIOCOUTQ)
        *number = (int)queue_charge(&socket->channel->tx);
    else if (*number)
        atomic_fetch_or(&socket->status_flags, O_NONBLOCK);
    else
        atomic_fetch_and(&socket->status_flags, ~O_NONBLOCK);
    return 0;
}

int udpdk_ioctl(int fd, unsigned long request, ...)
{
    struct call call;
    va_list arguments;

    va_start(arguments, request);

    void *argument = va_arg(arguments, void *);

    va_end(arguments);
    if (request == FIOCLEX || request == FIONCLEX)
        return (int)syscall(SYS_ioctl, fd, request);
    if (!socket_call_begin(&call, fd))
        return call.is_foreign ? ioctl(fd, request, argument) : -1;
    return twin_call_end(&call, control(call.socket, request, argument));
}
