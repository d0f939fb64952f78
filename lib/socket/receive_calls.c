/* SPDX-License-Identifier: BSD-3-Clause */
/* The public receive calls. Each describes its destination to the pipeline in receive.c. */
#include "lib/socket/message.h"
#include "lib/socket/receive.h"
#include "lib/socket/zc.h"

#include <udpdk/udpdk.h>
#include <unistd.h>

FLATTEN ssize_t udpdk_recvfrom(int sockfd, void *buf, size_t len, int flags,
                               struct sockaddr *src_addr, socklen_t *addrlen)
{
    struct iovec part = {buf, len};
    struct mmsghdr message = {{.msg_iov = &part, .msg_iovlen = 1}, 0};
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? recvfrom(sockfd, buf, len, flags, src_addr, addrlen) : -1;
    if (src_addr && addrlen) {
        message.msg_hdr.msg_name = src_addr;
        message.msg_hdr.msg_namelen = *addrlen;
    }

    int result = socket_receive(&call, (struct receiver){&message, NULL, 1, flags});

    if (result > 0 && src_addr) {
        if (likely(addrlen))
            *addrlen = message.msg_hdr.msg_namelen;
        else
            result = -EFAULT;
    }
    return socket_call_end(&call, result < 0 ? (ssize_t)result : (ssize_t)message.msg_len);
}

ssize_t udpdk_recv(int sockfd, void *buf, size_t len, int flags)
{
    return udpdk_recvfrom(sockfd, buf, len, flags, NULL, NULL);
}

ssize_t udpdk_read(int fd, void *buf, size_t count)
{
    if (descriptor_kind(fd) != OBJECT_SOCKET)
        return read(fd, buf, count);
    return count > 0 ? udpdk_recv(fd, buf, count, 0) : 0;
}

FLATTEN ssize_t udpdk_recvmsg(int sockfd, struct msghdr *msg, int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? recvmsg(sockfd, msg, flags) : -1;

    ssize_t result = message_length(msg);

    if (unlikely(result < 0))
        return socket_call_end(&call, result);

    struct mmsghdr message = {*msg, 0};

    result = socket_receive(&call, (struct receiver){&message, NULL, 1, flags});
    if (likely(result > 0)) {
        msg->msg_namelen = message.msg_hdr.msg_namelen;
        msg->msg_controllen = message.msg_hdr.msg_controllen;
        msg->msg_flags = message.msg_hdr.msg_flags;
        result = message.msg_len;
    }
    return socket_call_end(&call, result);
}

ssize_t udpdk_readv(int fd, const struct iovec *iov, int iovcnt)
{
    if (descriptor_kind(fd) != OBJECT_SOCKET)
        return readv(fd, iov, iovcnt);

    ssize_t length = vector_length(iov, iovcnt);
    struct msghdr message = {.msg_iov = (struct iovec *)iov, .msg_iovlen = (size_t)iovcnt};

    return length <= 0 ? public_result(length) : udpdk_recvmsg(fd, &message, 0);
}

/* As in Linux, the timeout is checked only when a datagram has come. */
static int receive_many(struct call *call, struct mmsghdr *messages, unsigned count, int flags,
                        struct timespec *timeout)
{
    int64_t timeout_ns = timeout_from_timespec(timeout);
    uint64_t deadline_ns = timeout ? clock_monotonic_ns() + (uint64_t)timeout_ns : 0;
    int result = timeout_ns < 0         ? -EINVAL
                 : flags & MSG_ERRQUEUE ? 0
                                        : socket_take_error(call->socket);
    unsigned received = 0;

    if (result == 0 && count > 0 && !messages)
        result = -EFAULT;
    if (timeout_ns == 0)
        count = RTE_MIN(count, 1U);
    while (received < count && result >= 0) {
        struct receiver to = {messages + received, NULL, flags & MSG_PEEK ? 1 : count - received,
                              flags};
        ssize_t length = message_length(&to.messages->msg_hdr);

        result = length < 0 ? (int)length : socket_receive(call, to);
        if (result < 0)
            break;
        received += (unsigned)result;
        if (flags & MSG_WAITFORONE)
            flags |= MSG_DONTWAIT;
        if (timeout) {
            uint64_t now_ns = RTE_MIN(clock_monotonic_ns(), deadline_ns);

            *timeout = timespec_from_ns(deadline_ns - now_ns);
            if (now_ns == deadline_ns)
                break;
        }
    }
    if (received == 0)
        return result;
    if (result < 0)
        receive_defer_error(call, result);
    return (int)received;
}

FLATTEN int udpdk_recvmmsg(int sockfd, struct mmsghdr *msgvec, unsigned int vlen, int flags,
                           struct timespec *timeout)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? recvmmsg(sockfd, msgvec, vlen, flags, timeout) : -1;
    return (int)socket_call_end(&call, receive_many(&call, msgvec, vlen, flags, timeout));
}

FLATTEN int udpdk_buffers_receive(int sockfd, struct udpdk_buffer *buffers, unsigned int count,
                                  int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!zc_call_begin(&call, sockfd)))
        return -1;
    if (unlikely(flags & ~MSG_DONTWAIT))
        return (int)call_end(&call, -EINVAL);
    if (unlikely(!buffers || count == 0))
        return (int)call_end(&call, count > 0 ? -EFAULT : 0);
    if (unlikely(call.shared->pool->size == 0))
        return (int)call_end(&call, -ENETDOWN);
    call.self->buffers.engine = call.socket->engine;
    return (int)socket_call_end(
        &call, socket_receive(&call, (struct receiver){NULL, buffers, count, flags}));
}
