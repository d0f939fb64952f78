/* SPDX-License-Identifier: BSD-3-Clause */
/* The receive calls. */
#include "lib/socket/ancillary.h"
#include "lib/socket/await.h"
#include "lib/socket/inbox.h"
#include "lib/socket/message.h"
#include "poller/net/errors.h"

#include <udpdk/udpdk.h>
#include <unistd.h>

/* Returns how many bytes were copied, or -EFAULT. */
static ssize_t scatter(const struct rte_mbuf *mbuf, const struct iovec *parts, size_t count)
{
    size_t copied = 0;

    if (likely(count == 1 && parts->iov_base && parts->iov_len >= mbuf->pkt_len && !mbuf->next)) {
        memcpy(parts->iov_base, rte_pktmbuf_mtod(mbuf, const void *), mbuf->pkt_len);
        return mbuf->pkt_len;
    }
    for (size_t i = 0; i < count && copied < mbuf->pkt_len; i++) {
        size_t size = RTE_MIN(parts[i].iov_len, mbuf->pkt_len - copied);

        if (unlikely(!parts[i].iov_base && size > 0))
            return -EFAULT;
        packet_read_at(mbuf, copied, parts[i].iov_base, size);
        copied += size;
    }
    return (ssize_t)copied;
}

static int tell_address(const struct socket *socket, struct rte_mbuf *mbuf,
                        const struct ip_address *ip, uint16_t port, struct msghdr *message)
{
    union socket_address address;

    if (!message->msg_name)
        return 0;
    /* Straight to its place: a copy would have to wait for the narrow stores that made it. */
    if (likely(!socket->is_ipv6 && (int)message->msg_namelen >= (int)sizeof(address.v4))) {
        struct sockaddr_in v4 = {AF_INET, port, {ip_to_v4(ip)}, {0}};

        memcpy(message->msg_name, &v4, sizeof(v4));
        message->msg_namelen = sizeof(v4);
        return 0;
    }

    const struct interface *interfaces = socket->engine->shared->interfaces.entries;
    socklen_t size =
        address_make(&address, socket->is_ipv6, ip, port,
                     socket->is_ipv6 ? interfaces[packet_of(mbuf)->interface].index : 0);

    return address_export(&address, size, message->msg_name, &message->msg_namelen);
}

/* As in Linux, SIOCGSTAMP is not told what a control message is. */
static NOINLINE void keep_stamp(struct sock *sock, int64_t stamp_ns)
{
    if (sock_has(sock, FLAG_TIMESTAMP | FLAG_TIMESTAMP_NS))
        return;
    if (stamp_ns == STAMP_UNTIMED && sock_has(sock, FLAG_KEEPS_STAMP))
        stamp_ns = (int64_t)clock_real_ns();
    store_relaxed(&sock->stamp_ns, stamp_ns);
}

static void note_arrival(struct sock *sock, struct rte_mbuf *mbuf)
{
    if (unlikely(load_relaxed(&sock->stamp_ns) != STAMP_UNTIMED))
        keep_stamp(sock, (int64_t)packet_of(mbuf)->queued.arrived_ns);
}

static NOINLINE ssize_t receive_from_ksock(struct socket *socket, struct msghdr *message, int flags)
{
    ssize_t result = ksock_receive(socket, message, flags);

    if (result >= 0)
        keep_stamp(socket->sock, STAMP_NOT_OURS);
    return result;
}

static ssize_t copy_out(const struct socket *socket, struct rte_mbuf *mbuf, struct msghdr *message,
                        int flags)
{
    const struct packet *packet = packet_of(mbuf);
    ssize_t copied = scatter(mbuf, message->msg_iov, message->msg_iovlen);
    int result = unlikely(copied < 0) ? (int)copied
                                      : tell_address(socket, mbuf, &packet->source,
                                                     packet->queued.source_port, message);

    if (unlikely(result < 0))
        return result;
    message->msg_flags = (copied < mbuf->pkt_len ? MSG_TRUNC : 0) | (flags & MSG_CMSG_CLOEXEC);
    note_arrival(socket->sock, mbuf);
    /* Programs leave msg_control uninitialised if they have asked for nothing. */
    if (unlikely(sock_has(socket->sock, FLAGS_WITH_CONTROL_MESSAGES)))
        ancillary_write(socket, mbuf, message);
    else
        message->msg_controllen = 0;
    return flags & MSG_TRUNC ? mbuf->pkt_len : copied;
}

static NOINLINE ssize_t receive_error(const struct call *call, struct msghdr *message, int flags)
{
    struct socket *socket = call->socket;
    struct extended_error note;

    if (!load_relaxed(&socket->sock->error_count) && socket_follows_ksock(socket))
        return receive_from_ksock(socket, message, flags);

    struct rte_mbuf *entry = NULL;
    int result = socket_take_queued_error(socket, &entry);

    if (result < 0)
        return result;
    packet_read(entry, &note, sizeof(note));
    packet_pull(entry, sizeof(note));

    ssize_t copied = scatter(entry, message->msg_iov, message->msg_iovlen);

    if (copied >= 0) {
        message->msg_flags =
            MSG_ERRQUEUE | (copied < entry->pkt_len ? MSG_TRUNC : 0) | (flags & MSG_CMSG_CLOEXEC);
        note_arrival(socket->sock, entry);
        ancillary_write_error(socket, entry, &note, message);
        if (tell_address(socket, entry, &note.to.address, note.to.port, message) < 0)
            copied = -EINVAL;
    }
    socket_free(call, entry);
    return copied;
}

static NOINLINE ssize_t end_of_input(struct msghdr *message, int flags)
{
    if (message->msg_name)
        message->msg_namelen = 0;
    message->msg_controllen = 0;
    message->msg_flags = flags & MSG_CMSG_CLOEXEC;
    return 0;
}

/* -EAGAIN if the queue is empty. */
static NOINLINE ssize_t peek(struct socket *socket, struct msghdr *message, int flags)
{
    struct spill_view view;
    struct rte_mbuf *mbuf;

    biased_lock(&socket->rx.lock);

    ssize_t result = inbox_peek(socket, &view, &mbuf);

    if (result == 0)
        result = copy_out(socket, mbuf, message, flags);
    biased_unlock(&socket->rx.lock);
    return result;
}

/* With the socket's `rx.lock` held. -EAGAIN unless the next datagram has been spilled. */
static NOINLINE ssize_t take_spilled(struct socket *socket, struct msghdr *message, int flags)
{
    struct queue *queue = inbox_next(socket);
    struct spill_view view;
    ssize_t result = spill_peek(queue, &view);

    if (result < 0)
        return result;
    result = copy_out(socket, &view.head, message, flags);
    spill_consume(queue, &view);
    socket->rx_cursor++;
    return result;
}

/* -EAGAIN if the queue is empty. `mbuf` is a datagram that was handed over, or NULL. */
static ssize_t take(const struct call *call, struct msghdr *message, int flags,
                    struct rte_mbuf *mbuf)
{
    struct socket *socket = call->socket;

    if (!mbuf) {
        biased_lock(&socket->rx.lock);
        mbuf = inbox_pop_ring(socket);

        ssize_t spilled = unlikely(!mbuf) ? take_spilled(socket, message, flags) : 0;

        biased_unlock(&socket->rx.lock);
        if (unlikely(!mbuf))
            return spilled;
    }

    ssize_t result = copy_out(socket, mbuf, message, flags);

    socket_free(call, mbuf);
    return result;
}

static ssize_t wait_and_receive(struct call *call, struct msghdr *message, int flags)
{
    struct handover handover;
    struct wait wait = wait_to_receive(call, flags, &handover);
    ssize_t result;

    if (unlikely(flags & MSG_ERRQUEUE))
        return receive_error(call, message, flags);
    do {
        result = await_datagram(&wait);
        if (unlikely(result == KSOCK_IS_NEXT))
            result = receive_from_ksock(call->socket, message, flags);
        else if (result != HAS_DATAGRAM)
            return result < 0 ? result : end_of_input(message, flags);
        else if (unlikely(flags & MSG_PEEK))
            result = peek(call->socket, message, flags);
        else
            result = take(call, message, flags, handover.datagram);
    } while (unlikely(result == -EAGAIN));
    return result;
}

/* Whether the ring's next datagram is what a receive with these flags must return. */
static bool ring_comes_first(const struct socket *socket, int flags)
{
    return !(flags & (MSG_PEEK | MSG_ERRQUEUE)) && !load_relaxed(&socket->sock->error) &&
           !latch_is_set(&socket->ksock.has_data);
}

/* The message has been checked. */
static ssize_t receive(struct call *call, struct msghdr *message, int flags)
{
    struct caller *self = call->self;
    struct sock *sock = call->socket->sock;

    if (self->clockless_receives > 0 && ring_comes_first(call->socket, flags)) {
        ssize_t result = take(call, message, flags, NULL);

        self->clockless_receives = result == -EAGAIN ? 0 : self->clockless_receives - 1;
        store_relaxed(&sock->read_at, load_relaxed(&call->socket->engine->polled_at));
        if (likely(result != -EAGAIN))
            return result;
    }
    return wait_and_receive(call, message, flags);
}

FLATTEN ssize_t udpdk_recvfrom(int sockfd, void *buf, size_t len, int flags,
                               struct sockaddr *src_addr, socklen_t *addrlen)
{
    struct iovec part = {buf, len};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? recvfrom(sockfd, buf, len, flags, src_addr, addrlen) : -1;
    if (src_addr && addrlen) {
        message.msg_name = src_addr;
        message.msg_namelen = *addrlen;
    }

    ssize_t result = receive(&call, &message, flags);

    if (result >= 0 && src_addr) {
        if (likely(addrlen))
            *addrlen = message.msg_namelen;
        else
            result = -EFAULT;
    }
    return socket_call_end(&call, result);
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

static FLATTEN NOINLINE ssize_t receive_given(struct call *call, struct msghdr *message, int flags)
{
    ssize_t length = message_length(message);

    return unlikely(length < 0) ? length : receive(call, message, flags);
}

ssize_t udpdk_recvmsg(int sockfd, struct msghdr *msg, int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? recvmsg(sockfd, msg, flags) : -1;
    return socket_call_end(&call, receive_given(&call, msg, flags));
}

ssize_t udpdk_readv(int fd, const struct iovec *iov, int iovcnt)
{
    if (descriptor_kind(fd) != OBJECT_SOCKET)
        return readv(fd, iov, iovcnt);

    ssize_t length = vector_length(iov, iovcnt);
    struct msghdr message = {.msg_iov = (struct iovec *)iov, .msg_iovlen = (size_t)iovcnt};

    return length <= 0 ? public_result(length) : udpdk_recvmsg(fd, &message, 0);
}

static void free_batch(const struct call *call, struct rte_mbuf **batch, unsigned count,
                       uint64_t buffers)
{
    if (likely(buffers == count))
        buffers_give(&call->self->buffers, call->socket->engine, batch, count);
    else
        for (unsigned i = 0; i < count; i++)
            socket_free(call, batch[i]);
}

/* Takes what is queued in one ring operation. Returns how many; `*error` tells why it stopped. */
static FLATTEN NOINLINE unsigned take_batch(const struct call *call, struct mmsghdr *messages,
                                            unsigned count, int flags, ssize_t *error)
{
    struct socket *socket = call->socket;
    struct rte_mbuf **batch = call->self->batch;
    uint64_t bytes = 0;
    uint64_t buffers = 0;
    unsigned taken = 0;
    ssize_t result = 0;

    biased_lock(&socket->rx.lock);

    struct queue *queue = inbox_next(socket);

    count = rte_ring_dequeue_burst_start(queue->ring, (void **)batch,
                                         RTE_MIN(count, (unsigned)UIO_MAXIOV), NULL);
    while (taken < count && result >= 0) {
        result = message_length(&messages[taken].msg_hdr);
        if (unlikely(result < 0))
            break;
        result = copy_out(socket, batch[taken], &messages[taken].msg_hdr, flags);
        if (likely(result >= 0))
            messages[taken].msg_len = (unsigned)result;
        else
            count = taken; /* it is consumed, as in Linux, but not received */
        bytes += batch[taken]->pkt_len;
        buffers += batch[taken++]->nb_segs;
    }
    rte_ring_dequeue_finish(queue->ring, taken);
    queue_tally_add(&queue->out, taken, bytes, buffers);
    socket->rx_cursor += taken > 0;
    biased_unlock(&socket->rx.lock);
    free_batch(call, batch, taken, buffers);
    *error = RTE_MIN(result, (ssize_t)0);
    return RTE_MIN(taken, count);
}

/* The same for what has been spilled. */
static NOINLINE unsigned take_spilled_batch(struct socket *socket, struct mmsghdr *messages,
                                            unsigned count, int flags, ssize_t *error)
{
    unsigned taken = 0;
    ssize_t result = 0;

    biased_lock(&socket->rx.lock);
    while (taken < count && (result = message_length(&messages[taken].msg_hdr)) >= 0 &&
           (result = take_spilled(socket, &messages[taken].msg_hdr, flags)) >= 0)
        messages[taken++].msg_len = (unsigned)result;
    biased_unlock(&socket->rx.lock);
    *error = result == -EAGAIN ? 0 : RTE_MIN(result, (ssize_t)0);
    return taken;
}

/* Receives at least one, unless it sets `*error` or others were quicker. Returns how many. */
static unsigned receive_some(struct call *call, struct mmsghdr *messages, unsigned count, int flags,
                             ssize_t *error)
{
    struct socket *socket = call->socket;

    if (count > 1 && ring_comes_first(socket, flags) && sock_rx_length(socket->sock) > 0) {
        struct handover handover;
        struct wait wait = wait_to_receive(call, flags, &handover);
        uint64_t now = clock_now();

        store_relaxed(&socket->sock->read_at, now);
        wait_keep_port_polled(&wait, now);

        unsigned taken = take_batch(call, messages, count, flags, error);

        return likely(taken > 0) || *error < 0
                   ? taken
                   : take_spilled_batch(socket, messages, count, flags, error);
    }
    *error = receive_given(call, &messages->msg_hdr, flags);
    if (*error < 0)
        return 0;
    messages->msg_len = (unsigned)*error;
    return 1;
}

/* Keeps an error that came after some datagrams for the next call. */
static void keep_error(const struct call *call, ssize_t error)
{
    if (error < 0 && error != -EAGAIN && error != -EINTR && error != -EBADF && !call->is_lost)
        atomic_store(&call->socket->sock->error, (int)-error);
}

/* As in Linux, the timeout is looked at only when a datagram has come. */
static int receive_many(struct call *call, struct mmsghdr *messages, unsigned count, int flags,
                        struct timespec *timeout)
{
    int64_t timeout_ns = timeout_from_timespec(timeout);
    uint64_t deadline_ns = timeout ? clock_monotonic_ns() + (uint64_t)timeout_ns : 0;
    ssize_t error = timeout_ns < 0 || (flags & MSG_ERRQUEUE) ? RTE_MIN(timeout_ns, INT64_C(0))
                                                             : socket_take_error(call->socket);
    unsigned received = 0;

    if (error == 0 && count > 0 && !messages)
        error = -EFAULT;
    if (timeout_ns == 0)
        count = RTE_MIN(count, 1U);
    while (received < count && error >= 0) {
        received += receive_some(call, messages + received, count - received, flags, &error);
        if (received > 0 && (flags & MSG_WAITFORONE))
            flags |= MSG_DONTWAIT;
        if (timeout && received > 0 && error >= 0) {
            uint64_t now_ns = RTE_MIN(clock_monotonic_ns(), deadline_ns);

            *timeout = timespec_from_ns(deadline_ns - now_ns);
            if (now_ns == deadline_ns)
                break;
        }
    }
    if (received == 0)
        return (int)RTE_MIN(error, (ssize_t)0);
    keep_error(call, error);
    return (int)received;
}

int udpdk_recvmmsg(int sockfd, struct mmsghdr *msgvec, unsigned int vlen, int flags,
                   struct timespec *timeout)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? recvmmsg(sockfd, msgvec, vlen, flags, timeout) : -1;
    return (int)socket_call_end(&call, receive_many(&call, msgvec, vlen, flags, timeout));
}
