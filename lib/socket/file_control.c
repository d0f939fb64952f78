/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_fcntl() and udpdk_ioctl(). */
#include "lib/socket/receive.h"

#include <linux/sockios.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

#define REASON_ASYNC "it has O_ASYNC, which udpdk lacks"

/* Unless it is the kernel socket, the descriptor itself stays non-blocking, as a readiness
 * descriptor must be. */
static int status_flags(struct socket *socket, int command, int flags)
{
    if (command == F_GETFL)
        return O_RDWR | load_relaxed(&socket->status_flags);
    if (load_relaxed(&socket->ksock.is_adopted)) {
        if (fcntl(socket->ksock.fd, F_SETFL, flags) < 0)
            return -errno;
        if (flags & O_ASYNC)
            return ksock_must_release(socket, REASON_ASYNC);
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

    return cmd == F_GETFL ? (int)call_end(&call, result) : ksock_call_end(&call, result);
}

static int next_length(struct socket *socket)
{
    int length = 0;

    /* A program may do nothing but ask this until something has come. */
    if (sock_rx_length(socket->sock) == 0)
        wait_step_all(socket->engine->shared);
    if (socket_follows_ksock(socket) && ksock_is_next(socket) &&
        (ksock_events(&socket->ksock) & POLLIN)) {
        ioctl(socket->ksock.fd, FIONREAD, &length);
        /* One that is shut down also seems readable if it holds only errors. */
        if (length > 0 || !sock_has(socket->sock, FLAG_SHUT_READ))
            return length;
    }
    return socket_next_length(socket);
}

/* With 64 bits, the old and the new form of each are alike. */
static bool asks_for_stamp_ns(unsigned long request)
{
    return request == SIOCGSTAMPNS_OLD || request == SIOCGSTAMPNS_NEW;
}

/* As in Linux, arrivals are timed from the first such request on; until then, "now" must do. */
static int tell_stamp(struct socket *socket, unsigned long request, void *answer)
{
    struct sock *sock = socket->sock;
    int64_t stamp_ns = STAMP_UNTIMED;

    atomic_fetch_or(&sock->flags, FLAG_KEEPS_STAMP);
    atomic_compare_exchange_strong(&sock->stamp_ns, &stamp_ns, (int64_t)clock_real_ns());
    stamp_ns = load_relaxed(&sock->stamp_ns);
    if (stamp_ns == STAMP_NOT_OURS && !socket_has_ksock(socket))
        return -ENOENT;
    if (stamp_ns == STAMP_NOT_OURS)
        return ioctl(socket->ksock.fd, request, answer) < 0 ? -errno : 0;
    if (!answer)
        return -EFAULT;

    struct timespec time = timespec_from_ns((uint64_t)stamp_ns);

    if (asks_for_stamp_ns(request))
        *(struct timespec *)answer = time;
    else
        *(struct timeval *)answer = (struct timeval){time.tv_sec, time.tv_nsec / NS_PER_US};
    return 0;
}

static int control(struct socket *socket, unsigned long request, int *number)
{
    bool is_ours = request == FIONBIO || request == FIONREAD || request == TIOCOUTQ;

    if (load_relaxed(&socket->ksock.is_adopted) && (!is_ours || request == FIONBIO)) {
        if (ioctl(socket->ksock.fd, request, number) < 0)
            return -errno;
        if (!is_ours)
            return request == FIOASYNC && *number ? ksock_must_release(socket, REASON_ASYNC) : 0;
    }
    if (!is_ours)
        return -ENOTTY;
    if (!number)
        return -EFAULT;
    if (request == FIONREAD)
        *number = next_length(socket);
    else if (request == TIOCOUTQ)
        *number = (int)queue_charge(&socket->sock->tx);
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
    if (request == SIOCGSTAMP_OLD || request == SIOCGSTAMP_NEW || asks_for_stamp_ns(request))
        return (int)call_end(&call, tell_stamp(call.socket, request, argument));
    return ksock_call_end(&call, control(call.socket, request, argument));
}
