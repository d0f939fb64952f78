/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/send.h"

#include "lib/host/host.h"
#include "lib/socket/cork.h"
#include "lib/socket/fill.h"
#include "lib/socket/message.h"
#include "lib/socket/pacing.h"
#include "lib/socket/raw.h"
#include "poller/shm/pool.h"

#include <stdlib.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

/* A thread's own. */
struct send_state {
    struct tx_streak streak;
    struct dst_cache dsts;
};

enum tx_mode {
    TX_AT_ONCE,
    TX_MAY_BATCH,  /* with the thread's next sends */
    TX_OVER_LIMIT, /* at once, unpaced, and beyond SO_SNDBUF if need be */
};

/* NULL if memory is short. */
static struct send_state *state_of(struct caller *self)
{
    if (unlikely(!self->send_state))
        self->send_state = calloc(1, sizeof(*self->send_state));
    return self->send_state;
}

/* ---- To a port ---- */

/* The buffers that a TX ring may gain. A stalled port must not take those of receivers and ARP. */
static uint64_t buffer_allowance(const struct socket *socket)
{
    uint64_t held = queue_buffers(&socket->sock->tx);
    unsigned spare = pool_spare(socket->engine->shared->pool);

    if (likely(pool_allows(spare, held, POOL_FLOOR_BACKLOG)))
        return (spare - POOL_FLOOR_BACKLOG - held) / 2 + 1;
    return held == 0 && pool_allows(spare, held, POOL_FLOOR_SENDER);
}

/* For datagrams that the engine has not taken. Returns how many the TX ring has room for. */
static NOINLINE unsigned enqueue(struct socket *socket, struct rte_mbuf *const *mbufs,
                                 unsigned count, enum tx_mode mode, uint64_t now)
{
    struct queue *tx = &socket->sock->tx;

    biased_lock(&socket->tx.lock);

    unsigned queued =
        mode == TX_OVER_LIMIT
            ? queue_push_anyway(tx, mbufs[0])
            : queue_push(tx, mbufs, (unsigned)RTE_MIN((uint64_t)count, buffer_allowance(socket)));

    biased_unlock(&socket->tx.lock);
    if (queued > 0)
        engine_mark_pending(socket->engine, socket->sock);
    if (queued > 0 && mode == TX_MAY_BATCH)
        engine_need_flush(socket->engine, now);
    else
        engine_flush(socket->engine, now);
    return queued;
}

/* Hands a burst to the engine, or else to the socket's TX ring. Returns how many had room. */
static unsigned transmit(const struct call *call, struct rte_mbuf **mbufs, unsigned count,
                         enum tx_mode mode, bool is_paced, uint64_t now)
{
    struct tx_streak *streak = &call->self->send_state->streak;
    struct socket *socket = call->socket;

    streak_begin(streak, call->self, now);
    if (is_paced)
        now = pace_sender(call, streak, now);

    bool more = mode == TX_MAY_BATCH && streak_may_batch(call, is_paced, now);

    if (more)
        store_relaxed(&socket->engine->deferred_at, now);
    else if (mode == TX_MAY_BATCH)
        mode = TX_AT_ONCE;

    unsigned sent = engine_send(socket->engine, socket->sock, mbufs, count, now, more);

    if (unlikely(sent < count))
        sent += enqueue(socket, mbufs + sent, count - sent, mode, now);
    streak_end(streak, call->self, sent, more, now);
    return sent;
}

static int send_to_port(const struct call *call, struct dst *dst, const struct tx_message *message,
                        enum tx_mode mode, uint64_t now)
{
    struct rte_mbuf *mbuf = fill_for_port(call, dst, message);

    if (mbuf && transmit(call, &mbuf, 1, mode, dst->is_paced, now) == 1)
        return 0;
    socket_free(call, mbuf);
    return -EAGAIN;
}

/* ---- To this instance's sockets ---- */

/* One engine delivers for all senders, so that their datagrams cannot pass each other. */
int send_loop_back(struct socket *socket, struct rte_mbuf *mbuf, bool has_left)
{
    struct engine *first = socket->engine->shared->engines[0];

    if (!engine_lock_one(first))
        return -ENETDOWN;
    engine_send_local(first, socket->sock, mbuf, has_left);
    engine_unlock(first);
    return 0;
}

/* A socket with datagrams in its kernel socket does not count: this one must not overtake them. */
static bool has_local_receiver(const struct shared *shared, const struct dst *dst)
{
    struct flow flow = {&dst->meta.destination, &dst->meta.source, dst->ports.destination_port,
                        dst->ports.source_port,
                        shared->interfaces.entries[dst->meta.interface].index};
    const struct binding *binding = switch_lookup(&shared->l4_switch, &flow);

    if (!binding || binding->is_tunnel)
        return false;

    const struct sock *sock = container_of(binding, const struct sock, binding);

    return !ksock_has_backlog(socket_in_slot((unsigned)(sock - shared->socks)));
}

/* As in Linux, the datagram is at its socket when the send returns. */
static int send_to_local(const struct call *call, const struct dst *dst,
                         const struct tx_message *message, bool has_left)
{
    struct engine *first = call->shared->engines[0];
    struct rte_mbuf *mbuf = fill_for_local(call, dst, message);

    if (!mbuf && !has_left)
        return -EAGAIN;
    if (!dst->kernel_route)
        return socket_loop_back(call->socket, mbuf, has_left);

    /* On an address that the kernel has too, the receiver may be another program. */
    if (!engine_lock_one(first))
        return -ENETDOWN;

    bool is_ours = has_local_receiver(call->shared, dst);

    if (is_ours)
        engine_send_local(first, call->socket->sock, mbuf, has_left);
    engine_unlock(first);
    if (is_ours)
        return 0;
    socket_free(call, mbuf);
    return ksock_send(call->socket, message, HOST_REASON_LOCAL);
}

/* ---- The pipeline ---- */

static int refuse_length(struct socket *socket, const struct dst *dst, size_t length)
{
    struct endpoint to = {dst->meta.destination, dst->ports.destination_port};
    bool is_ipv4 = ip_is_v4(&to.address);
    uint32_t mtu =
        dst->segment_size && !is_ipv4 ? IPV6_MAX_PAYLOAD + sizeof(struct ipv6_header) : dst->mtu;

    if (!is_ipv4 || length <= UINT16_MAX)
        socket_report_too_long(socket, to, mtu);
    return -EMSGSIZE;
}

int send_check(struct socket *socket, const struct dst *dst, const struct tx_message *message,
               bool is_begun)
{
    size_t headers = ip_header_size(ip_family_of(&dst->meta.destination)) + sizeof(dst->ports);

    if (message->length > dst->max_payload)
        return refuse_length(socket, dst, message->length);

    int result = is_begun ? 0 : socket_take_error(socket);

    if (result < 0 || (dst->is_shut && !is_begun))
        return result < 0 ? result : -EPIPE;
    if (!tx_message_is_readable(message))
        return -EFAULT;
    if (dst->meta.flags & PACKET_RAW)
        return raw_check(&dst->meta, message);
    if (!dst->segment_size)
        return 0;
    if (headers + RTE_MIN(message->length, (size_t)dst->segment_size) > dst->mtu)
        return -EMSGSIZE;
    return message->length > (size_t)dst->segment_size * MAX_PIECES ? -EINVAL : 0;
}

static int send_to_target(const struct call *call, struct dst *dst, enum dst_target target,
                          const struct tx_message *message, enum tx_mode mode, uint64_t now)
{
    int result;

    switch (target) {
    case DST_PORT:
        return send_to_port(call, dst, message, mode, now);
    case DST_PORT_AND_LOCAL:
        result = send_to_port(call, dst, message, mode, now);
        return result < 0 ? result : send_to_local(call, dst, message, true);
    case DST_LOCAL:
        return send_to_local(call, dst, message, false);
    case DST_KERNEL:
        return ksock_send(call->socket, message, NULL);
    case DST_CORK:
        return cork_send(call, message);
    default:
        return dst->error;
    }
}

int send_uncorked(const struct call *call, struct dst *dst, const struct tx_message *message)
{
    int result = state_of(call->self)
                     ? send_to_target(call, dst, dst->target, message, TX_OVER_LIMIT, clock_now())
                     : -ENOMEM;

    if (result == -EAGAIN)
        socket_loop_back(call->socket, NULL, true); /* counts the drop */
    return result == -EAGAIN ? 0 : result;
}

/* For a message that cannot join a burst: it may be wrong or long, or has another target. */
static NOINLINE int send_alone(const struct call *call, struct dst *dst, struct tx_message message,
                               uint64_t now)
{
    bool is_kernels = dst->kernel_route && message.length > dst->max_payload;
    enum dst_target target = is_kernels ? DST_KERNEL : dst->target;
    bool is_routed = target != DST_KERNEL && target != DST_CORK && target != DST_ERROR;
    int result = is_routed ? send_check(call->socket, dst, &message, false) : 0;

    if (result == 0)
        result = send_to_target(call, dst, target, &message, TX_MAY_BATCH, now);
    return result < 0 ? result : 1;
}

static bool joins_burst(const struct dst *dst, const struct tx_message *message)
{
    return message->length < dst->plain_limit &&
           (message->mbuf ? message->mbuf->data_off >= dst->headroom
                          : tx_message_is_readable(message));
}

int send_burst(const struct call *call, const struct tx_message *messages, unsigned count)
{
    struct socket *socket = call->socket;
    struct send_state *state = state_of(call->self);

    if (unlikely(!state))
        return -ENOMEM;

    bool has_error = socket_has_error(socket);
    uint64_t now = clock_now();
    struct rte_mbuf *mbufs[BURST];
    struct dst *dst = NULL;
    bool is_paced = false;
    unsigned filled = 0;

    for (; filled < count; filled++) {
        const struct tx_message *message = &messages[filled];

        if (message->mbuf && unlikely(socket->raw_protocol))
            dst = dst_forward(&state->dsts, socket, message, now);
        else if (!dst || dst == &state->dsts.uncached || !dst_matches(dst, message))
            dst = dst_lookup(&state->dsts, socket, message, now);
        if (unlikely(!dst || has_error || !joins_burst(dst, message))) {
            if (filled > 0)
                break;
            return message->mbuf ? 0 : send_alone(call, dst, *message, now);
        }
        is_paced = dst->is_paced;
        mbufs[filled] = fill_for_port(call, dst, message);
        if (unlikely(!mbufs[filled]))
            break;
    }
    if (unlikely(filled == 0))
        return -EAGAIN;

    enum tx_mode mode = count == 1 && !messages->mbuf ? TX_MAY_BATCH : TX_AT_ONCE;
    unsigned sent = transmit(call, mbufs, filled, mode, is_paced, now);

    for (unsigned i = sent; unlikely(i < filled) && !messages->mbuf; i++)
        socket_free(call, mbufs[i]);
    return likely(sent > 0) ? (int)sent : -EAGAIN;
}

static bool may_send(const struct wait *wait)
{
    const struct socket *socket = wait->call->socket;

    return (queue_has_room(wait->queue) && buffer_allowance(socket) > 0 && !ksock_is_full(socket) &&
            !load_relaxed(&wait->call->shared->failed)) ||
           socket_has_error(socket) || sock_has(socket->sock, FLAG_SHUT_WRITE);
}

static NOINLINE int wait_and_send(struct call *call, struct tx_message message)
{
    struct socket *socket = call->socket;
    int64_t timeout_ns = socket_timeout(socket, &socket->tx, message.flags);
    struct wait wait = {
        .call = call,
        .engine = socket->engine,
        .is_over = may_send,
        .timeout_ns = timeout_ns,
        .bits = socket->sock->tx.wake_bit,
        .restarts = timeout_ns == WAIT_FOREVER,
        .needs_rechecks = true, /* nobody is woken when buffers return to the pool */
        .queue = &socket->sock->tx,
    };
    int result;

    if (load_relaxed(&socket->is_pollable))
        atomic_store(&socket->sock->owes_room, true);
    do
        result = wait_until(&wait, clock_now());
    while (result == 0 && (result = send_burst(call, &message, 1)) == -EAGAIN);
    return result;
}

int send_blocking(struct call *call, const struct tx_message *messages, unsigned count)
{
    int result = send_burst(call, messages, count);

    if (likely(result > 0))
        return result;
    if (result == -EAGAIN)
        result = wait_and_send(call, *messages);
    return result == -EADDRINUSE ? -EAGAIN : result; /* no port was free; see dst.c */
}

/* ---- The calls ---- */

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

    int result = send_blocking(&call, &message, 1);

    return socket_call_end(&call, likely(result > 0) ? (ssize_t)len : result);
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

FLATTEN ssize_t udpdk_sendmsg(int sockfd, const struct msghdr *msg, int flags)
{
    struct tx_message message;
    struct call call;

    pthread_testcancel();
    if (unlikely(!socket_call_begin(&call, sockfd)))
        return call.is_foreign ? sendmsg(sockfd, msg, flags) : -1;

    int result = import_message(&message, msg, flags);

    if (likely(result == 0))
        result = send_blocking(&call, &message, 1);
    return socket_call_end(&call, likely(result > 0) ? (ssize_t)message.length : result);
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
static int send_vector(struct call *call, struct mmsghdr *vector, unsigned count, int flags)
{
    struct tx_message messages[BURST];
    unsigned sent = 0;
    int error = 0;

    while (sent < count && error == 0) {
        unsigned wanted = RTE_MIN(count - sent, (unsigned)BURST);
        unsigned imported = 0;

        while (imported < wanted &&
               (error = import_message(&messages[imported], &vector[sent + imported].msg_hdr,
                                       flags)) == 0)
            imported++;
        for (unsigned done = 0; done < imported;) {
            int result = send_blocking(call, messages + done, imported - done);

            if (unlikely(result < 0))
                return sent > 0 ? (int)sent : result;
            while (result-- > 0)
                vector[sent++].msg_len = (unsigned)messages[done++].length;
        }
    }
    return sent > 0 ? (int)sent : error;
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
