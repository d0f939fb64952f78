/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_fcntl() and udpdk_ioctl(). */
#include "lib/fd/ksock_poll.h"
#include "lib/socket/control.h"
#include "lib/socket/receive.h"

#include <linux/sockios.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

/* The descriptor itself stays non-blocking, as a readiness descriptor must be. */
int socket_set_status_flags(struct socket *socket, int flags)
{
    if (flags & (O_ASYNC | O_DIRECT))
        return -EINVAL;
    store_relaxed(&socket->sock->status_flags, flags & (O_NONBLOCK | O_APPEND | O_NOATIME));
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
    if (!socket_control_begin(&call, fd))
        return call.is_foreign ? fcntl(fd, cmd, argument) : -1;
    return socket_control_end(
        &call, cmd == F_GETFL ? O_RDWR | load_relaxed(&call.socket->sock->status_flags)
                              : ksock_ops(call.socket)->set_status_flags(call.socket, number));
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
    if (stamp_ns == STAMP_NOT_OURS)
        return -ENOENT;
    if (!answer)
        return -EFAULT;

    struct timespec time = timespec_from_ns((uint64_t)stamp_ns);
    struct timeval coarse = {time.tv_sec, time.tv_nsec / NS_PER_US};

    if (asks_for_stamp_ns(request))
        memcpy(answer, &time, sizeof(time));
    else
        memcpy(answer, &coarse, sizeof(coarse));
    return 0;
}

/* `argument` need not be aligned. Python's is not. */
int socket_ioctl(struct socket *socket, unsigned long request, void *argument)
{
    int number;

    if (request == SIOCGSTAMP_OLD || request == SIOCGSTAMP_NEW || asks_for_stamp_ns(request))
        return tell_stamp(socket, request, argument);
    if (request != FIONBIO && request != FIONREAD && request != TIOCOUTQ)
        return -ENOTTY;
    if (!argument)
        return -EFAULT;
    if (request != FIONBIO) {
        number =
            request == FIONREAD ? socket_next_length(socket) : (int)queue_charge(&socket->sock->tx);
        memcpy(argument, &number, sizeof(number));
        return 0;
    }
    memcpy(&number, argument, sizeof(number));
    if (number)
        atomic_fetch_or(&socket->sock->status_flags, O_NONBLOCK);
    else
        atomic_fetch_and(&socket->sock->status_flags, ~O_NONBLOCK);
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
    if (!socket_control_begin(&call, fd))
        return call.is_foreign ? ioctl(fd, request, argument) : -1;
    /* A program may do nothing but ask this until something has come. */
    if (request == FIONREAD && sock_rx_length(call.socket->sock) == 0)
        wait_step_all(call.shared);
    if (request == FIONREAD)
        ksock_catch_up();

    int length = request == FIONREAD && argument && peer_ops()
                     ? peer_ops()->next_length(call.socket)
                     : -ENODATA;

    if (length >= 0) {
        memcpy(argument, &length, sizeof(length));
        return socket_control_end(&call, 0);
    }
    return socket_control_end(&call, ksock_ops(call.socket)->ioctl(call.socket, request, argument));
}
