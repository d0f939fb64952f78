/* SPDX-License-Identifier: BSD-3-Clause */
/* Whole IP packets go to too many places for their ways to be remembered, so each is routed. */
#include "lib/socket/outgoing.h"
#include "lib/socket/raw.h"
#include "lib/socket/submit.h"
#include "lib/socket/zc_sending.h"
#include "poller/net/output.h"
#include "poller/shm/notify.h"

static bool prepare(const struct socket *socket, int device, const struct udpdk_buffer *zc_buf,
                    struct rte_mbuf *mbuf)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    struct ip_address destination =
        endpoint_of((const union socket_address *)&zc_buf->address).address;
    struct packet *meta = packet_of(mbuf);
    struct outgoing message = {.parts = &(struct iovec){zc_buf->data, zc_buf->length},
                               .part_count = 1,
                               .length = zc_buf->length};
    struct route route;

    if (zc_buf->address.any.sa_family != (socket->is_ipv6 ? AF_INET6 : AF_INET) ||
        ip_is_v4(&destination) == socket->is_ipv6 ||
        !route_onward(interfaces, &destination, device, &route))
        return false;

    const struct interface *interface = &interfaces->entries[route.interface];
    size_t headroom =
        output_link_header_size(interface) + (interface->is_overlay ? MAX_OUTER_HEADERS : 0);

    *meta = (struct packet){.destination = destination,
                            .protocol = socket->raw_protocol,
                            .flags = PACKET_RAW | PACKET_HDRINCL};
    route_apply(interfaces, &route, meta);
    if (zc_buf->length > interface->mtu || !zc_place(mbuf, zc_buf, headroom, LEAST_PACKET) ||
        raw_check(meta, &message) < 0)
        return false;
    raw_finish(mbuf);
    return socket->is_ipv6 || rte_pktmbuf_mtod(mbuf, struct ipv4_header *)->source != 0;
}

/* Skips the ring, if nothing is ahead in it and the engine is free. Returns how many. */
static unsigned send_as_runs(const struct socket *socket, const struct udpdk_buffer *zc_bufs,
                             struct rte_mbuf **mbufs, unsigned count)
{
    struct engine *engine = socket->engine;
    uint64_t bytes = 0;
    unsigned sent = 0;

    if (queue_length(&socket->sock->tx) > 0 || !engine_try_lock(engine, clock_now()))
        return 0;
    for (unsigned run = 1; run > 0 && sent < count; sent += run)
        run = run_output_hdrincl(engine, mbufs + sent, count - sent);
    for (unsigned i = 0; i < sent; i++)
        bytes += zc_bufs[i].length;
    queue_tally_add(&socket->sock->tx.direct, sent, bytes, 0);
    notify_sent(engine, socket->sock);
    engine_transmit(engine);
    engine_unlock(engine);
    return sent;
}

FLATTEN NOINLINE unsigned zc_send_hdrincl(const struct call *call,
                                          const struct udpdk_buffer *zc_bufs, unsigned count)
{
    struct socket *socket = call->socket;
    struct rte_mbuf *mbufs[BURST];
    unsigned ready = 0;

    pthread_mutex_lock(&socket->lock);

    /* An address of its own may keep it to an overlay's routes. */
    bool is_plain = socket_prepare_to_send(socket) == 0 && !socket_has_error(socket) &&
                    ip_is_any(&socket->sources[socket_family(socket)]);
    int device = socket->sock->binding.device;

    pthread_mutex_unlock(&socket->lock);

    unsigned ended = likely(is_plain) ? zc_end(zc_bufs, RTE_MIN(count, (unsigned)BURST), mbufs) : 0;

    while (ready < ended && prepare(socket, device, &zc_bufs[ready], mbufs[ready]))
        ready++;

    unsigned sent = ready > 0 ? send_as_runs(socket, zc_bufs, mbufs, ready) : 0;

    if (sent < ready)
        sent += datagrams_submit(
            call, mbufs + sent,
            (unsigned)RTE_MIN((uint64_t)(ready - sent), datagram_buffer_allowance(socket)));
    for (unsigned i = sent; unlikely(i < ended); i++)
        zc_resume(&zc_bufs[i]);
    return sent;
}
