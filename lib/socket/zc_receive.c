/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_buffers_receive(). */
#include "lib/socket/await.h"
#include "lib/socket/inbox.h"
#include "lib/socket/zc.h"
#include "poller/shm/pool.h"

#include <netinet/udp.h>

/* It is copied together. False if memory is short. */
static NOINLINE bool lend_chain(struct udpdk_buffer *zc_buf, struct rte_mbuf *mbuf, uint64_t cookie)
{
    if (!zc_begin_block(zc_buf, mbuf, cookie, mbuf->pkt_len))
        return false;
    packet_read(mbuf, zc_buf->data, mbuf->pkt_len);
    return true;
}

static void describe(const struct socket *socket, struct udpdk_buffer *zc_buf,
                     struct rte_mbuf *mbuf)
{
    const struct interface *interfaces = socket->engine->shared->interfaces.entries;
    const struct packet *packet = packet_of(mbuf);

    zc_buf->ifindex = (uint32_t)interfaces[packet->interface].index;
    address_make((union socket_address *)&zc_buf->address, socket->is_ipv6, &packet->source,
                 packet->queued.source_port, (int)zc_buf->ifindex);
    if (unlikely(packet->flags & PACKET_SEGMENTED))
        zc_buf->segment_size = mbuf->tso_segsz;
}

static bool lend(const struct socket *socket, struct udpdk_buffer *zc_buf, struct rte_mbuf *mbuf,
                 uint64_t cookie)
{
    if (likely(!mbuf->next))
        zc_begin(zc_buf, mbuf, cookie, mbuf->data_off, mbuf->data_len);
    else if (!lend_chain(zc_buf, mbuf, cookie))
        return false;
    describe(socket, zc_buf, mbuf);
    return true;
}

/* Only when they have left the ring. */
static NOINLINE void free_tails(const struct call *call, struct rte_mbuf **heads, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        buffer_free(&call->self->buffers, call->socket->engine, heads[i]->next);
        heads[i]->next = NULL;
        heads[i]->nb_segs = 1;
    }
}

static bool may_lend_copy(const struct call *call)
{
    return pool_allows(pool_spare(call->shared->pool), 0, POOL_FLOOR_ACTIVE);
}

/* Lends a copy of the queue's next datagram, if that has been spilled. 0 or a negative errno. */
static int lend_copy(const struct call *call, struct queue *queue, struct udpdk_buffer *zc_buf,
                     uint64_t cookie)
{
    struct spill_view view;
    int result = spill_peek(queue, &view);

    if (result < 0)
        return result;

    struct rte_mbuf *mbuf = may_lend_copy(call) ? socket_alloc(call) : NULL;
    uint32_t length = view.head.pkt_len;

    if (!mbuf)
        return -ENOBUFS;
    if (FRESH_OFFSET + length <= mbuf->buf_len) {
        zc_begin(zc_buf, mbuf, cookie, FRESH_OFFSET, length);
    } else if (!zc_begin_block(zc_buf, mbuf, cookie, length)) {
        socket_free(call, mbuf);
        return -ENOMEM;
    }
    packet_read(&view.head, zc_buf->data, length);
    describe(call->socket, zc_buf, &view.head);
    spill_consume(queue, &view);
    return 0;
}

/* With the socket's `rx.lock` held. Returns as lend_queued() does. */
static NOINLINE int lend_spilled(const struct call *call, struct queue *queue,
                                 struct udpdk_buffer *zc_bufs, unsigned count, uint64_t cookie)
{
    unsigned lent = 0;
    int result = 0;

    while (lent < count && (result = lend_copy(call, queue, &zc_bufs[lent], cookie)) == 0)
        lent++;
    return lent > 0 ? (int)lent : result;
}

/* -EAGAIN if others were quicker. */
static int lend_queued(const struct call *call, struct udpdk_buffer *zc_bufs, unsigned count)
{
    struct socket *socket = call->socket;
    struct rte_mbuf **batch = call->self->batch;
    uint64_t cookie = zc_cookie(call->self);
    uint64_t bytes = 0;
    uint64_t buffers = 0;
    unsigned wanted = RTE_MIN(count, (unsigned)UIO_MAXIOV);
    unsigned lent = 0;

    biased_lock(&socket->rx.lock);

    struct queue *queue = inbox_next(socket);

    count = rte_ring_dequeue_burst_start(queue->ring, (void **)batch, wanted, NULL);
    /* In a long queue they have left the cache. */
    for (unsigned i = 0; i < RTE_MIN(count, (unsigned)BURST); i++) {
        rte_prefetch0(batch[i]);
        rte_prefetch0(&batch[i]->next);
        rte_prefetch0(batch[i] + 1);
    }
    for (; lent < count && lend(socket, &zc_bufs[lent], batch[lent], cookie); lent++) {
        bytes += batch[lent]->pkt_len;
        buffers += batch[lent]->nb_segs;
    }
    rte_ring_dequeue_finish(queue->ring, lent);
    queue_tally_add(&queue->out, lent, bytes, buffers);

    int result = likely(lent > 0) ? (int)lent
                 : count > 0      ? -ENOMEM
                                  : lend_spilled(call, queue, zc_bufs, wanted, cookie);

    socket->rx_cursor++;
    biased_unlock(&socket->rx.lock);
    if (unlikely(buffers > lent))
        free_tails(call, batch, lent);
    return result;
}

static void take_meta(struct udpdk_buffer *zc_buf, struct msghdr *message)
{
    for (struct cmsghdr *at = CMSG_FIRSTHDR(message); at; at = CMSG_NXTHDR(message, at)) {
        const unsigned char *data = CMSG_DATA(at);

        if (at->cmsg_level == SOL_UDP && at->cmsg_type == UDP_GRO)
            memcpy(&zc_buf->segment_size, data, sizeof(int));
        else if (at->cmsg_level == SOL_IP && at->cmsg_type == IP_PKTINFO)
            memcpy(&zc_buf->ifindex, data + offsetof(struct in_pktinfo, ipi_ifindex), sizeof(int));
        else if (at->cmsg_level == SOL_IPV6 && at->cmsg_type == IPV6_PKTINFO)
            memcpy(&zc_buf->ifindex, data + offsetof(struct in6_pktinfo, ipi6_ifindex),
                   sizeof(int));
    }
}

static NOINLINE int lend_from_ksock(const struct call *call, struct udpdk_buffer *zc_buf)
{
    struct engine *engine = call->socket->engine;
    struct rte_mbuf *mbuf = buffer_alloc(&call->self->buffers, engine);
    alignas(struct cmsghdr) char control[512];

    if (!mbuf || !zc_begin_block(zc_buf, mbuf, zc_cookie(call->self), UINT16_MAX)) {
        buffer_free(&call->self->buffers, engine, mbuf);
        return mbuf ? -ENOMEM : -ENOBUFS;
    }

    struct msghdr message = {.msg_name = &zc_buf->address,
                             .msg_namelen = sizeof(zc_buf->address),
                             .msg_iov = &(struct iovec){zc_buf->data, zc_buf->length},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t length = ksock_receive(call->socket, &message, 0);

    if (length < 0) {
        zc_return(call->self, engine, zc_buf, 1);
        return (int)length;
    }
    zc_buf->length = (size_t)length;
    take_meta(zc_buf, &message);
    return 1;
}

static bool has_buffers_or_news(const struct wait *wait)
{
    const struct sock *sock = wait->call->socket->sock;

    return may_lend_copy(wait->call) || load_relaxed(&sock->error) ||
           sock_has(sock, FLAG_SHUT_READ);
}

/* Goes on with the wait for a datagram, under its timeout. 0 or a negative errno. */
static NOINLINE int await_buffers(struct wait *wait)
{
    bool (*has_news)(const struct wait *) = wait->is_over;

    if (sock_has(wait->call->socket->sock, FLAG_SHUT_READ))
        return -EAGAIN;
    wait->is_over = has_buffers_or_news;
    wait->needs_rechecks = true; /* buffers come back to the pool without a word */

    int result = wait_until(wait, clock_now());

    wait->is_over = has_news;
    return result;
}

static int borrow(struct call *call, struct udpdk_buffer *zc_bufs, unsigned count, int flags)
{
    /* What is handed over is not counted against the pool, and these may be kept for long. */
    struct handover none;
    struct wait wait = wait_to_receive(call, flags | MSG_PEEK, &none);
    int result;

    call->self->buffers.engine = call->socket->engine;
    do {
        result = await_datagram(&wait);
        if (likely(result == HAS_DATAGRAM))
            result = lend_queued(call, zc_bufs, count);
        else if (result == KSOCK_IS_NEXT)
            result = lend_from_ksock(call, zc_bufs);
        else
            return RTE_MIN(result, 0);
        if (unlikely(result == -ENOBUFS) && (result = await_buffers(&wait)) < 0)
            return result;
    } while (unlikely(result == -EAGAIN || result == 0));
    return result;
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
    return (int)socket_call_end(&call, borrow(&call, buffers, count, flags));
}
