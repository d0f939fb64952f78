/* SPDX-License-Identifier: BSD-3-Clause */
/* The send calls that copy. Each turns its arguments into messages for the pipeline. */
#include "lib/socket/message.h"
#include "lib/socket/send.h"

#include <udpdk/udpdk.h>
#include <unistd.h>

FLATTEN ssize_t udpdk_sendto(int sockfd, const void *buf, size_t len, int flags,
                             const struct sockaddr *dest_addr, socklen_t addrlen)
{
    struct iovec part = {(void *)buf, len};
    struct tx_message message = {.parts = &part,
                                 .part_count = 1,
                                 .length = len,
                                 .flags = flags,
                                 .address_size = addrlen,
                                 .address = dest_addr};
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? sendto(sockfd, buf, len, flags, dest_addr, addrlen) : -1;
    if (unlikely(dest_addr && addrlen > sizeof(struct sockaddr_storage)))
        return call_end(&call, -EINVAL);

    int result = send_message(&call, &message);

    return socket_call_end(&call, likely(result == 0) ? (ssize_t)len : result);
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

static int import_message(struct tx_message *message, const struct msghdr *given, int flags)
{
    ssize_t length = message_length(given);

    if (unlikely(length < 0))
        return (int)length;
    if (given->msg_controllen > 0 &&
        unlikely(given->msg_controllen > INT_MAX || !given->msg_control))
        return given->msg_controllen > INT_MAX ? -ENOBUFS : -EFAULT;
    *message = (struct tx_message){
        .parts = given->msg_iov,
        .part_count = given->msg_iovlen,
        .length = (size_t)length,
        .flags = flags,
        .address_size = RTE_MIN(given->msg_namelen, (socklen_t)sizeof(struct sockaddr_storage)),
        .address = given->msg_namelen > 0 ? given->msg_name : NULL,
        .control = given->msg_control,
        .control_size = given->msg_controllen,
    };
    return 0;
}

static FLATTEN NOINLINE ssize_t send_msghdr(struct call *call, const struct msghdr *given,
                                            int flags)
{
    struct tx_message message;
    int result = import_message(&message, given, flags);

    if (unlikely(result < 0))
        return result;
    result = send_message(call, &message);
    return likely(result == 0) ? (ssize_t)message.length : result;
}

FLATTEN ssize_t udpdk_sendmsg(int sockfd, const struct msghdr *msg, int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? sendmsg(sockfd, msg, flags) : -1;
    return socket_call_end(&call, send_msghdr(&call, msg, flags));
}

ssize_t udpdk_writev(int fd, const struct iovec *iov, int iovcnt)
{
    if (descriptor_kind(fd) != OBJECT_SOCKET)
        return writev(fd, iov, iovcnt);

    ssize_t length = vector_length(iov, iovcnt);
    struct msghdr message = {.msg_iov = (struct iovec *)iov, .msg_iovlen = (size_t)iovcnt};

    return length <= 0 ? public_result(length) : udpdk_sendmsg(fd, &message, 0);
}

/* Whether `next` is one part that needs neither importing nor routing after `previous`. */
static bool repeats_address(const struct msghdr *previous, const struct msghdr *next)
{
    return next->msg_name == previous->msg_name && next->msg_namelen == previous->msg_namelen &&
           (next->msg_controllen | previous->msg_controllen) == 0 && next->msg_iovlen == 1 &&
           next->msg_iov;
}

/* The first has been routed to a peer. Those that follow on its dst go with it. */
static NOINLINE unsigned send_to_peer_together(struct tx_burst burst, struct mmsghdr *vector,
                                               unsigned count, int flags)
{
    struct tx_message messages[BURST];
    unsigned same = 0;

    while (same < RTE_MIN(count, (unsigned)BURST) &&
           import_message(&messages[same], &vector[same].msg_hdr, flags) == 0 &&
           tx_message_is_readable(&messages[same]) &&
           (same == 0 || dst_matches(burst.dst, &messages[same])))
        same++;

    unsigned sent = same > 0 ? burst_send_to_peer(&burst, messages, same) : 0;

    for (unsigned i = 0; i < sent; i++)
        vector[i].msg_len =
            (unsigned)messages[i].length; /* NOLINT(*.Assign): no more are sent than given */
    return sent;
}

/* Sends as many as can go together, without waiting. Returns how many, perhaps none. */
static FLATTEN NOINLINE unsigned send_together(const struct call *call, struct mmsghdr *vector,
                                               unsigned count, int flags)
{
    struct rte_mbuf *mbufs[BURST];
    unsigned lengths[BURST];
    struct tx_burst burst;

    /* Otherwise a burst would be filled, only to be freed. */
    if (unlikely(!queue_has_room(&call->socket->sock->tx) || burst_begin(&burst, call, mbufs) < 0))
        return 0;
    for (size_t i = 0; i < RTE_MIN(count, (unsigned)BURST); i++) {
        const struct msghdr *given = &vector[i].msg_hdr;
        struct tx_message message;

        if (likely(i > 0 && repeats_address(&vector[i - 1].msg_hdr, given))) {
            const struct iovec *part = given->msg_iov;

            lengths[i] = (unsigned)part->iov_len;
            if (unlikely(burst_add(&burst, &(struct tx_message){.parts = part,
                                                                .part_count = 1,
                                                                .length = part->iov_len}) < 0))
                break;
            continue;
        }
        if (import_message(&message, given, flags) < 0)
            break;
        lengths[i] = (unsigned)message.length;
        burst_route(&burst, &message);
        if (likely(burst_add(&burst, &message) == 0))
            continue;
        if (i == 0 && burst.dst->peer.flow)
            return send_to_peer_together(burst, vector, count, flags);
        break;
    }

    unsigned sent = burst_send(&burst);

    for (size_t i = 0; i < sent; i++)
        vector[i].msg_len = lengths[i]; /* NOLINT(*.Assign): no more are sent than added */
    for (unsigned i = sent; unlikely(i < burst.count); i++)
        socket_free(call, mbufs[i]);
    return sent;
}

/* As in Linux, an error after the first datagram only ends the call. */
static int send_vector(struct call *call, struct mmsghdr *vector, unsigned count, int flags)
{
    unsigned sent = 0;

    while (sent < count) {
        unsigned together = count > 1 ? send_together(call, vector + sent, count - sent, flags) : 0;

        sent += together;
        if (likely(together > 0))
            continue;

        ssize_t length = send_msghdr(call, &vector[sent].msg_hdr, flags);

        if (length < 0)
            return sent > 0 ? (int)sent : (int)length;
        vector[sent++].msg_len = (unsigned)length;
    }
    return (int)sent;
}

FLATTEN int udpdk_sendmmsg(int sockfd, struct mmsghdr *msgvec, unsigned int vlen, int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? sendmmsg(sockfd, msgvec, vlen, flags) : -1;
    if (unlikely(!msgvec && vlen > 0))
        return (int)call_end(&call, -EFAULT);
    return (int)socket_call_end(
        &call, send_vector(&call, msgvec, RTE_MIN(vlen, (unsigned)UIO_MAXIOV), flags));
}
