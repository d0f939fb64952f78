/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_buffers_receive(). */
#include "lib/socket/await.h"
#include "lib/socket/inbox.h"
#include "lib/socket/zc.h"
#include "poller/shm/pool.h"

#include <netinet/udp.h>

/* It is copied together. False if memory is short. */
static SLOW_PATH bool lend_chain(struct udpdk_buffer *loan, struct rte_mbuf *mbuf, uint64_t ticket)
{
    if (!loan_begin_block(loan, mbuf, ticket, mbuf->pkt_len))
        return false;
    packet_read(mbuf, loan->data, mbuf->pkt_len);
    return true;
}

static void describe(const struct socket *socket, struct udpdk_buffer *loan, struct rte_mbuf *mbuf)
{
    const struct interface *interfaces = socket->engine->shared->interfaces.entries;
    const struct packet *packet = packet_of(mbuf);

    loan->ifindex = (uint32_t)interfaces[packet->interface].index;
    address_make((union socket_address *)&loan->address, socket->is_ipv6, &packet->source,
                 packet->queued.source_port, (int)loan->ifindex);
    if (unlikely(packet->flags & PACKET_SEGMENTED))
        loan->segment_size = mbuf->tso_segsz;
}

static bool lend(const struct socket *socket, struct udpdk_buffer *loan, struct rte_mbuf *mbuf,
                 uint64_t ticket)
{
    if (likely(!mbuf->next))
        loan_begin(loan, mbuf, ticket, mbuf->data_off, mbuf->data_len);
    else if (!lend_chain(loan, mbuf, ticket))
        return false;
    describe(socket, loan, mbuf);
    return true;
}

/* Only when they have left the ring. */
static SLOW_PATH void free_tails(const struct call *call, struct rte_mbuf **heads, unsigned count)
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
static int lend_copy(const struct call *call, struct queue *queue, struct udpdk_buffer *loan,
                     uint64_t ticket)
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
        loan_begin(loan, mbuf, ticket, FRESH_OFFSET, length);
    } else if (!loan_begin_block(loan, mbuf, ticket, length)) {
        socket_free(call, mbuf);
        return -ENOMEM;
    }
    packet_read(&view.head, loan->data, length);
    describe(call->socket, loan, &view.head);
    spill_consume(queue, &view);
    return 0;
}

/* With the socket's `rx.lock` held. Returns as lend_queued() does. */
static SLOW_PATH int lend_spilled(const struct call *call, struct queue *queue,
                                  struct udpdk_buffer *loans, unsigned count, uint64_t ticket)
{
    unsigned lent = 0;
    int result = 0;

    while (lent < count && (result = lend_copy(call, queue, &loans[lent], ticket)) == 0)
        lent++;
    return lent > 0 ? (int)lent : result;
}

/* -EAGAIN if others were quicker. */
static int lend_queued(const struct call *call, struct udpdk_buffer *loans, unsigned count)
{
    struct socket *socket = call->socket;
    struct rte_mbuf **batch = call->self->batch;
    uint64_t ticket = loan_ticket(call->self);
    uint64_t bytes = 0;
    uint64_t buffers = 0;
    unsigned wanted = RTE_MIN(count, (unsigned)UIO_MAXIOV);
    unsigned lent = 0;

    pthread_mutex_lock(&socket->rx.lock);

    struct queue *queue = inbox_next(socket);

    count = rte_ring_dequeue_burst_start(queue->ring, (void **)batch, wanted, NULL);
    /* In a long queue they have left the cache. */
    for (unsigned i = 0; i < RTE_MIN(count, (unsigned)BURST); i++) {
        rte_prefetch0(batch[i]);
        rte_prefetch0(&batch[i]->next);
        rte_prefetch0(batch[i] + 1);
    }
    for (; lent < count && lend(socket, &loans[lent], batch[lent], ticket); lent++) {
        bytes += batch[lent]->pkt_len;
        buffers += batch[lent]->nb_segs;
    }
    rte_ring_dequeue_finish(queue->ring, lent);
    queue_tally_add(&queue->out, lent, bytes, buffers);

    int result = likely(lent > 0) ? (int)lent
                 : count > 0      ? -ENOMEM
                                  : lend_spilled(call, queue, loans, wanted, ticket);

    socket->rx_turn++;
    pthread_mutex_unlock(&socket->rx.lock);
    if (unlikely(buffers > lent))
        free_tails(call, batch, lent);
    return result;
}

static void take_notes(struct udpdk_buffer *loan, struct msghdr *message)
{
    for (struct cmsghdr *at = CMSG_FIRSTHDR(message); at; at = CMSG_NXTHDR(message, at)) {
        const unsigned char *data = CMSG_DATA(at);

        if (at->cmsg_level == SOL_UDP && at->cmsg_type == UDP_GRO)
            memcpy(&loan->segment_size, data, sizeof(int));
        else if (at->cmsg_level == SOL_IP && at->cmsg_type == IP_PKTINFO)
            memcpy(&loan->ifindex, data + offsetof(struct in_pktinfo, ipi_ifindex), sizeof(int));
        else if (at->cmsg_level == SOL_IPV6 && at->cmsg_type == IPV6_PKTINFO)
            memcpy(&loan->ifindex, data + offsetof(struct in6_pktinfo, ipi6_ifindex), sizeof(int));
    }
}

static SLOW_PATH int lend_from_twin(const struct call *call, struct udpdk_buffer *loan)
{
    struct engine *engine = call->socket->engine;
    struct rte_mbuf *mbuf = buffer_alloc(&call->self->buffers, engine);
    alignas(struct cmsghdr) char control[512];

    if (!mbuf || !loan_begin_block(loan, mbuf, loan_ticket(call->self), UINT16_MAX)) {
        buffer_free(&call->self->buffers, engine, mbuf);
        return mbuf ? -ENOMEM : -ENOBUFS;
    }

    struct msghdr message = {.msg_name = &loan->address,
                             .msg_namelen = sizeof(loan->address),
                             .msg_iov = &(struct iovec){loan->data, loan->length},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t length = twin_receive(call->socket, &message, 0);

    if (length < 0) {
        loans_return(call->self, engine, loan, 1);
        return (int)length;
    }
    loan->length = (size_t)length;
    take_notes(loan, &message);
    return 1;
}

static bool has_buffers_or_news(const struct wait *wait)
{
    const struct channel *channel = wait->call->socket->channel;

    return may_lend_copy(wait->call) || load_relaxed(&channel->error) ||
           channel_has(channel, FLAG_SHUT_READ);
}

/* Goes on with the wait for a datagram, under its timeout. 0 or a negative errno. */
static SLOW_PATH int await_buffers(struct wait *wait)
{
    bool (*has_news)(const struct wait *) = wait->is_over;

    if (channel_has(wait->call->socket->channel, FLAG_SHUT_READ))
        return -EAGAIN;
    wait->is_over = has_buffers_or_news;
    wait->needs_rechecks = true; /* buffers come back to the pool without a word */

    int result = wait_until(wait, clock_now());

    wait->is_over = has_news;
    return result;
}

static int borrow(struct call *call, struct udpdk_buffer *loans, unsigned count, int flags)
{
    /* What is handed over is not counted against the pool, and these may be kept for long. */
    struct handover none;
    struct wait wait = wait_to_receive(call, flags | MSG_PEEK, &none);
    int result;

    call->self->buffers.engine = call->socket->engine;
    do {
        result = await_datagram(&wait);
        if (likely(result == HAS_DATAGRAM))
            result = lend_queued(call, loans, count);
        else if (result == IS_THE_TWINS_TURN)
            result = lend_from_twin(call, loans);
        else
            return RTE_MIN(result, 0);
        if (unlikely(result == -ENOBUFS) && (result = await_buffers(&wait)) < 0)
            return result;
    } while (unlikely(result == -EAGAIN || result == 0));
    return result;
}

FAST_PATH int udpdk_buffers_receive(int sockfd, struct udpdk_buffer *buffers, unsigned int count,
                                    int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!loan_call_begin(&call, sockfd)))
        return -1;
    if (unlikely(flags & ~MSG_DONTWAIT))
        return (int)call_end(&call, -EINVAL);
    if (unlikely(!buffers || count == 0))
        return (int)call_end(&call, count > 0 ? -EFAULT : 0);
    return (int)socket_call_end(&call, borrow(&call, buffers, count, flags));
}
