/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_buffers_send(). */
#include "lib/socket/send.h"

#include "lib/socket/datagram.h"
#include "lib/socket/pacing.h"
#include "lib/socket/send_batch.h"
#include "lib/socket/zc_sending.h"
#include "poller/net/output.h"
#include "poller/net/run.h"
#include "poller/shm/notify.h"

#include <netinet/udp.h>

static struct outgoing outgoing_of(const struct udpdk_buffer *zc_buf, struct iovec *part, int flags)
{
    sa_family_t family = zc_buf->address.any.sa_family;
    socklen_t size = family == AF_INET ? sizeof(zc_buf->address.v4) : sizeof(zc_buf->address.v6);

    *part = (struct iovec){zc_buf->data, zc_buf->length};
    return (struct outgoing){.parts = part,
                             .part_count = 1,
                             .length = zc_buf->length,
                             .flags = flags,
                             .address_size = family == AF_UNSPEC ? 0 : size,
                             .address = family == AF_UNSPEC ? NULL : &zc_buf->address};
}

static bool goes_the_same_way(const struct udpdk_buffer *first, const struct udpdk_buffer *next)
{
    return memcmp(&first->address, &next->address, offsetof(struct sockaddr_in, sin_zero)) == 0 &&
           (likely(first->address.any.sa_family != AF_INET6) ||
            memcmp(&first->address.v6, &next->address.v6, sizeof(first->address.v6)) == 0);
}

/* Skips the ring, if nothing is ahead in it and the engine is free. Sends all or none. */
static bool send_as_a_run(struct socket *socket, struct dst *dst, struct rte_mbuf **mbufs,
                          unsigned count)
{
    struct engine *engine = socket->engine;

    if (!dst->framed_below || queue_length(&socket->sock->tx) > 0 ||
        !engine_try_lock(engine, clock_now()))
        return false;

    bool is_open = run_aim(engine, &dst->run, &dst->meta) && port_make_room(engine, dst->run.port);

    if (likely(is_open)) {
        queue_tally_add(&socket->sock->tx.direct, count,
                        run_output_in_place(engine, &dst->run, mbufs, count), 0);
        notify_sent(engine, socket->sock);
    }
    engine_transmit(engine);
    engine_unlock(engine);
    return is_open;
}

static FLATTEN NOINLINE unsigned send_by_ring(const struct call *call, const struct dst *dst,
                                              struct rte_mbuf **mbufs, unsigned count)
{
    /* They are out of the pool already, but the borrower would replace them with more. */
    count = (unsigned)RTE_MIN((uint64_t)count, datagram_buffer_allowance(call->socket));
    for (unsigned i = 0; i < count; i++) {
        struct iovec part = {rte_pktmbuf_mtod(mbufs[i], void *), mbufs[i]->data_len};

        datagram_add_header(
            mbufs[i], dst,
            &(struct outgoing){.parts = &part, .part_count = 1, .length = part.iov_len});
    }
    return datagrams_submit(call, mbufs, count);
}

/* Sends some that go one plain way, each in a frame. Returns how many, perhaps none. */
static unsigned send_in_place(const struct call *call, const struct udpdk_buffer *zc_bufs,
                              unsigned count, int flags)
{
    struct rte_mbuf *mbufs[BURST];
    struct iovec part;
    struct outgoing first = outgoing_of(zc_bufs, &part, flags);
    struct dst *dst = plain_dst(call, &first);
    unsigned alike = 0;
    unsigned ready = 0;

    if (unlikely(!dst || socket_has_error(call->socket)))
        return 0;

    bool is_overlay = call->shared->interfaces.entries[dst->meta.interface].is_overlay;
    size_t headroom =
        dst->link_header_size + sizeof(struct udp_header) + (is_overlay ? MAX_OUTER_HEADERS : 0);
    size_t longest = dst->meta.mtu - ip_header_size(ip_family_of(&dst->meta.destination)) -
                     sizeof(struct udp_header);

    for (count = RTE_MIN(count, (unsigned)BURST); alike < count; alike++)
        if (zc_bufs[alike].length > longest || zc_bufs[alike].segment_size ||
            !goes_the_same_way(zc_bufs, &zc_bufs[alike]))
            break;

    unsigned ended = zc_end(zc_bufs, alike, mbufs);

    while (ready < ended && zc_place(mbufs[ready], &zc_bufs[ready], headroom, LEAST_PAYLOAD))
        ready++;

    unsigned sent = ready == 0 || send_as_a_run(call->socket, dst, mbufs, ready)
                        ? ready
                        : send_by_ring(call, dst, mbufs, ready);

    for (unsigned i = sent; unlikely(i < ended); i++)
        zc_resume(&zc_bufs[i]);
    return sent;
}

/* Whatever is unusual, waiting for room included. The zero-copy buffer lasts until the copy is
 * sent. */
static NOINLINE int send_a_copy(struct call *call, const struct udpdk_buffer *zc_buf, int flags)
{
    struct iovec part;
    struct outgoing message = outgoing_of(zc_buf, &part, flags);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(uint16_t))];
    } control = {.header = {CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT}};

    if (!zc_is_sound(zc_buf) || zc_buf->segment_size > UINT16_MAX)
        return -EINVAL;
    if (zc_buf->segment_size) {
        memcpy(control.bytes + CMSG_LEN(0), &(uint16_t){(uint16_t)zc_buf->segment_size},
               sizeof(uint16_t));
        message.control = &control;
        message.control_size = sizeof(control);
    }

    ssize_t result = socket_send(call, &message);

    if (result >= 0)
        zc_return(call->self, call->socket->engine, zc_buf, 1);
    return (int)RTE_MIN(result, (ssize_t)0);
}

static int send_zc_bufs(struct call *call, const struct udpdk_buffer *zc_bufs, unsigned count,
                        int flags)
{
    unsigned sent = 0;

    call->self->buffers.engine = call->socket->engine;
    while (sent < count) {
        bool is_paced = pacing_begin(call);
        unsigned in_place = sock_has(call->socket->sock, FLAG_HDRINCL)
                                ? zc_send_hdrincl(call, zc_bufs + sent, count - sent)
                                : send_in_place(call, zc_bufs + sent, count - sent, flags);

        if (is_paced)
            pacing_end(call->self, in_place);

        int result = likely(in_place > 0) ? 0 : send_a_copy(call, &zc_bufs[sent], flags);

        if (unlikely(result < 0))
            return sent > 0 ? (int)sent : result;
        sent += RTE_MAX(in_place, 1U);
    }
    return (int)sent;
}

FLATTEN int udpdk_buffers_send(int sockfd, const struct udpdk_buffer *buffers, unsigned int count,
                               int flags)
{
    struct call call;

    pthread_testcancel();
    if (unlikely(!zc_call_begin(&call, sockfd)))
        return -1;
    if (unlikely(flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL)))
        return (int)call_end(&call, -EINVAL);
    if (unlikely(!buffers && count > 0))
        return (int)call_end(&call, -EFAULT);
    return (int)socket_call_end(
        &call, send_zc_bufs(&call, buffers, RTE_MIN(count, (unsigned)INT_MAX), flags));
}
