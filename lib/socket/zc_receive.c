/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/zc_receive.h"

#include "lib/socket/socket.h"
#include "poller/engine/datapath.h"

#include <netinet/udp.h>

static void describe(const struct call *call, bool is_ipv6, struct udpdk_buffer *buffer,
                     struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    int index = arrival_interface_index(call->shared, mbuf);

    buffer->ifindex = (uint32_t)index;
    address_make((union socket_address *)&buffer->address, is_ipv6, &packet->source,
                 packet->queued.source_port, index);
    if (unlikely(packet->flags & PACKET_SEGMENTED))
        buffer->segment_size = mbuf->tso_segsz;
}

int zc_lend(const struct call *call, struct udpdk_buffer *buffers, struct rte_mbuf **mbufs,
            unsigned count)
{
    uint64_t cookie = zc_cookie(call->self);
    bool is_ipv6 = call->socket->is_ipv6;

    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *mbuf = mbufs[i];

        if (likely(mbuf->nb_segs == 1))
            zc_begin(&buffers[i], mbuf, cookie, mbuf->data_off, mbuf->data_len);
        else if (zc_begin_block(&buffers[i], mbuf, cookie, mbuf->pkt_len) == 0)
            packet_read(mbuf, buffers[i].data, mbuf->pkt_len);
        else
            return i > 0 ? (int)i : -ENOMEM;
        describe(call, is_ipv6, &buffers[i], mbuf);
    }
    return (int)count;
}

NOINLINE void zc_free_tails(const struct call *call, struct rte_mbuf **heads, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        socket_free(call, heads[i]->next);
        heads[i]->next = NULL;
        heads[i]->nb_segs = 1;
    }
}

static _Atomic bool is_draining;

void zc_drain(bool is_on)
{
    store_relaxed(&is_draining, is_on);
}

bool zc_may_lend_copy(const struct call *call)
{
    return pool_allows(pool_spare(call->shared->pool), 0, POOL_FLOOR_ACTIVE) &&
           !load_relaxed(&is_draining);
}

int zc_lend_copy(const struct call *call, struct udpdk_buffer *buffer, struct rte_mbuf *spilled)
{
    struct rte_mbuf *mbuf = zc_may_lend_copy(call) ? socket_alloc(call) : NULL;

    if (!mbuf)
        return -ENOBUFS;
    if (zc_begin_fresh(buffer, mbuf, zc_cookie(call->self), spilled->pkt_len) < 0) {
        socket_free(call, mbuf);
        return -ENOMEM;
    }
    packet_read(spilled, buffer->data, spilled->pkt_len);
    describe(call, call->socket->is_ipv6, buffer, spilled);
    return 1;
}

static void read_control_messages(struct udpdk_buffer *buffer, struct msghdr *message)
{
    for (struct cmsghdr *at = CMSG_FIRSTHDR(message); at; at = CMSG_NXTHDR(message, at)) {
        const unsigned char *data = CMSG_DATA(at);

        if (at->cmsg_level == SOL_UDP && at->cmsg_type == UDP_GRO)
            memcpy(&buffer->segment_size, data, sizeof(int));
        else if (at->cmsg_level == SOL_IP && at->cmsg_type == IP_PKTINFO)
            memcpy(&buffer->ifindex, data + offsetof(struct in_pktinfo, ipi_ifindex), sizeof(int));
        else if (at->cmsg_level == SOL_IPV6 && at->cmsg_type == IPV6_PKTINFO)
            memcpy(&buffer->ifindex, data + offsetof(struct in6_pktinfo, ipi6_ifindex),
                   sizeof(int));
    }
}

int zc_lend_from_kernel(const struct call *call, struct udpdk_buffer *buffer)
{
    struct engine *engine = call->socket->engine;
    struct rte_mbuf *mbuf = zc_may_lend_copy(call) ? socket_alloc(call) : NULL;
    alignas(struct cmsghdr) char control[512];

    if (!mbuf || zc_begin_block(buffer, mbuf, zc_cookie(call->self), UINT16_MAX) < 0) {
        buffer_free(&call->self->buffers, engine, mbuf);
        return mbuf ? -ENOMEM : -ENOBUFS;
    }

    struct msghdr message = {.msg_name = &buffer->address,
                             .msg_namelen = sizeof(buffer->address),
                             .msg_iov = &(struct iovec){buffer->data, buffer->length},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t length = ksock_receive(call->socket, &message, 0);

    if (length < 0) {
        zc_return(call->self, engine, buffer, 1);
        return (int)length;
    }
    buffer->length = (size_t)length;
    read_control_messages(buffer, &message);
    return 1;
}
