/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that set and tell a socket's addresses. */
#include "lib/socket/control.h"

#include <udpdk/udpdk.h>

bool socket_control_begin(struct call *call, int fd)
{
    if (!socket_call_begin(call, fd))
        return false;
    pthread_mutex_lock(&call->socket->lock);
    return true;
}

int socket_control_end(const struct call *call, int result)
{
    struct socket *socket = call->socket;
    uint64_t serial = load_relaxed(&socket->object.serial);
    const char *reason = socket->ksock.release_reason;

    if (peer_ops())
        peer_ops()->follow(socket, false);
    pthread_mutex_unlock(&socket->lock);
    if (!reason)
        return (int)socket_call_end(call, result);
    /* Releasing needs the table's lock, which no call in progress may take. */
    call_end(call, 0);
    if (!call_lock_table())
        return -1;
    if (serial != 0 && load_relaxed(&socket->object.serial) == serial)
        ksock_ops(socket)->release(socket, reason);
    return call_unlock_table(result);
}

/* Even a call that fails may have changed the socket. */
static int end_change(const struct call *call, int result)
{
    socket_invalidate_dsts(call->socket);
    if (peer_ops())
        peer_ops()->follow(call->socket, true);
    return socket_control_end(call, result);
}

int udpdk_bind(int sockfd, const struct sockaddr *addr, socklen_t addrlen)
{
    struct call call;

    if (!socket_control_begin(&call, sockfd))
        return call.is_foreign ? bind(sockfd, addr, addrlen) : -1;
    return end_change(&call, ksock_ops(call.socket)->bind(call.socket, addr, addrlen));
}

int udpdk_connect(int sockfd, const struct sockaddr *addr, socklen_t addrlen)
{
    struct call call;

    if (!socket_control_begin(&call, sockfd))
        return call.is_foreign ? connect(sockfd, addr, addrlen) : -1;
    return end_change(&call, ksock_ops(call.socket)->connect(call.socket, addr, addrlen));
}

int udpdk_shutdown(int sockfd, int how)
{
    struct call call;

    if (!socket_control_begin(&call, sockfd))
        return call.is_foreign ? shutdown(sockfd, how) : -1;
    if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR)
        return socket_control_end(&call, -EINVAL);
    return end_change(&call, ksock_ops(call.socket)->shutdown(call.socket, how));
}

static int get_name(int fd, bool of_peer, struct sockaddr *to, socklen_t *room)
{
    struct call call;

    if (!socket_control_begin(&call, fd))
        return !call.is_foreign ? -1
               : of_peer        ? getpeername(fd, to, room)
                                : getsockname(fd, to, room);
    return socket_control_end(&call,
                              ksock_ops(call.socket)->getname(call.socket, of_peer, to, room));
}

int udpdk_getsockname(int sockfd, struct sockaddr *addr, socklen_t *addrlen)
{
    return get_name(sockfd, false, addr, addrlen);
}

int udpdk_getpeername(int sockfd, struct sockaddr *addr, socklen_t *addrlen)
{
    return get_name(sockfd, true, addr, addrlen);
}
