/* SPDX-License-Identifier: BSD-3-Clause */
/* The send calls. */
#include "lib/socket/send.h"

#include "lib/socket/cork.h"
#include "lib/socket/outgoing.h"
#include "lib/socket/pacing.h"
#include "lib/socket/send_batch.h"

#include <udpdk/udpdk.h>
#include <unistd.h>

/* Sets `*way`, unless the send fails or was a corked one, which is done here. */
static NOINLINE int dst_resolve(const struct call *call, const struct outgoing *message,
                                struct dst **dst)
{
    struct socket *socket = call->socket;

    pthread_mutex_lock(&socket->lock);

    int result = socket_prepare_to_send(socket);

    if (result == 0 && cork_applies(socket, message->flags)) {
        result = cork_send(call, message);
    } else if (result == 0) {
        result = dst_find(socket, message, dst_slot(call, message));
        *dst = result == 0 ? dst_slot(call, message) : NULL;
    }
    pthread_mutex_unlock(&socket->lock);
    return result;
}

static NOINLINE int send_by_ksock(struct socket *socket, const struct outgoing *message)
{
    int result = ksock_send(socket, message, NULL);

    return result == -EAGAIN ? NO_ROOM : result;
}

/* 0, NO_ROOM or a negative errno. */
static FLATTEN NOINLINE int try_send(const struct call *call, const struct outgoing *message)
{
    struct dst *dst = dst_lookup(call, message);
    int result = 0;

    if (!dst) {
        result = dst_resolve(call, message, &dst);
        if (dst && datagram_submit_as_frame(call, dst, message))
            return 0;
    }
    if (likely(dst)) {
        result = datagram_admit(call, dst, message, false);
        if (likely(result == 0))
            result = datagram_send(call, dst, message);
    }
    return unlikely(result == FOR_KSOCK) ? send_by_ksock(call->socket, message) : result;
}

static bool may_send(const struct wait *wait)
{
    const struct socket *socket = wait->call->socket;

    return (queue_has_room(wait->queue) && datagram_buffer_allowance(socket) > 0 &&
            !load_relaxed(&socket->ksock.is_full) && !load_relaxed(&wait->call->shared->failed)) ||
           socket_has_error(socket) || sock_has(socket->sock, FLAG_SHUT_WRITE);
}

static NOINLINE int wait_and_send(struct call *call, const struct outgoing *message)
{
    struct socket *socket = call->socket;
    int64_t timeout_ns = socket_timeout(socket, &socket->tx, message->flags);
    struct wait wait = {
        .call = call,
        .engine = socket->engine,
        .is_over = may_send,
        .timeout_ns = timeout_ns,
        .bits = socket->sock->tx.wake_bit,
        .restarts = timeout_ns == WAIT_FOREVER,
        .needs_rechecks = true, /* buffers come back to the pool without a word */
        .queue = &socket->sock->tx,
    };
    int result;

    if (load_relaxed(&socket->is_pollable))
        atomic_store(&socket->sock->owes_room, true);
    do
        result = wait_until(&wait, clock_now());
    while (result == 0 && (result = try_send(call, message)) == NO_ROOM);
    return result;
}

static ssize_t send_message(struct call *call, const struct outgoing *message)
{
    bool is_paced = pacing_begin(call);
    struct dst *dst = dst_lookup(call, message);
    int result =
        likely(dst && datagram_submit_as_frame(call, dst, message)) ? 0 : try_send(call, message);

    if (unlikely(result == NO_ROOM))
        result = wait_and_send(call, message);
    if (is_paced)
        pacing_end(call->self, 1);
    return likely(result == 0) ? (ssize_t)message->length : result;
}

FLATTEN ssize_t udpdk_sendto(int sockfd, const void *buf, size_t len, int flags,
                             const struct sockaddr *dest_addr, socklen_t addrlen)
{
    struct iovec part = {(void *)buf, len};
    struct outgoing message = {&part, 1, len, flags, addrlen, dest_addr, NULL, 0};
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? sendto(sockfd, buf, len, flags, dest_addr, addrlen) : -1;
    if (unlikely(dest_addr && addrlen > sizeof(struct sockaddr_storage)))
        return call_end(&call, -EINVAL);
    return socket_call_end(&call, send_message(&call, &message));
}

ssize_t udpdk_send(int sockfd, const void *buf, size_t len, int flags)
{
    return udpdk_sendto(sockfd, buf, len, flags, NULL, 0);
}

ssize_t udpdk_write(int fd, const void *buf, size_t count)
{
    return descriptor_kind(fd) == OBJECT_SOCKET ? udpdk_send(fd, buf, count, 0)
                                                : write(fd, buf, count);
}

FLATTEN NOINLINE ssize_t socket_send(struct call *call, const struct outgoing *message)
{
    return send_message(call, message);
}

static ssize_t send_given(struct call *call, const struct msghdr *given, int flags)
{
    struct outgoing message;
    int result = import_message(&message, given, flags);

    return unlikely(result != 0) ? result : socket_send(call, &message);
}

ssize_t udpdk_sendmsg(int sockfd, const struct msghdr *msg, int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? sendmsg(sockfd, msg, flags) : -1;
    return socket_call_end(&call, send_given(&call, msg, flags));
}

ssize_t udpdk_writev(int fd, const struct iovec *iov, int iovcnt)
{
    if (descriptor_kind(fd) != OBJECT_SOCKET)
        return writev(fd, iov, iovcnt);

    ssize_t length = vector_length(iov, iovcnt);
    struct msghdr message = {.msg_iov = (struct iovec *)iov, .msg_iovlen = (size_t)iovcnt};

    return length <= 0 ? public_result(length) : udpdk_sendmsg(fd, &message, 0);
}

/* As in Linux, an error after the first datagram only ends the call. */
static int send_many(struct call *call, struct mmsghdr *messages, unsigned count, int flags)
{
    unsigned sent = 0;

    if (!messages && count > 0)
        return -EFAULT;
    while (sent < count) {
        bool is_paced = pacing_begin(call);
        unsigned batched = count > 1 ? send_batch(call, messages + sent, count - sent, flags) : 0;

        if (is_paced)
            pacing_end(call->self, batched);
        sent += batched;
        if (batched > 0)
            continue;

        ssize_t length = send_given(call, &messages[sent].msg_hdr, flags);

        if (length < 0)
            return sent > 0 ? (int)sent : (int)length;
        messages[sent++].msg_len = (unsigned)length;
    }
    return (int)sent;
}

int udpdk_sendmmsg(int sockfd, struct mmsghdr *msgvec, unsigned int vlen, int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? sendmmsg(sockfd, msgvec, vlen, flags) : -1;
    return (int)socket_call_end(
        &call, send_many(&call, msgvec, RTE_MIN(vlen, (unsigned)UIO_MAXIOV), flags));
}
