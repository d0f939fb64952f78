/* SPDX-License-Identifier: BSD-3-Clause */
/* Whole IP packets go to too many places for their ways to be remembered, so each is routed. */
#include "lib/socket/outgoing.h"
#include "lib/socket/raw.h"
#include "lib/socket/submit.h"
#include "lib/socket/zc_sending.h"
#include "poller/net/output.h"
#include "poller/shm/notify.h"

static bool prepare(const struct socket *socket, int device, const struct udpdk_buffer *loan,
                    struct rte_mbuf *mbuf)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    struct ip_address destination =
        endpoint_of((const union socket_address *)&loan->address).address;
    struct packet *notes = packet_of(mbuf);
    struct outgoing message = {.parts = &(struct iovec){loan->data, loan->length},
                               .part_count = 1,
                               .length = loan->length};
    struct route route;

    if (loan->address.any.sa_family != (socket->is_ipv6 ? AF_INET6 : AF_INET) ||
        ip_is_v4(&destination) == socket->is_ipv6 ||
        !route_onward(interfaces, &destination, device, &route))
        return false;

    const struct interface *interface = &interfaces->entries[route.interface];
    size_t headroom =
        output_link_header_size(interface) + (interface->is_overlay ? MAX_OUTER_HEADERS : 0);

    *notes = (struct packet){.destination = destination,
                             .protocol = socket->raw_protocol,
                             .flags = PACKET_RAW | PACKET_WHOLE};
    route_apply(interfaces, &route, notes);
    if (loan->length > interface->mtu || !loan_place(mbuf, loan, headroom, LEAST_PACKET) ||
        raw_check(notes, &message) < 0)
        return false;
    raw_finish(mbuf);
    return socket->is_ipv6 || rte_pktmbuf_mtod(mbuf, struct ipv4_header *)->source != 0;
}

/* Skips the ring, if nothing is ahead in it and the engine is free. Returns how many. */
static unsigned send_as_runs(const struct socket *socket, const struct udpdk_buffer *loans,
                             struct rte_mbuf **mbufs, unsigned count)
{
    struct engine *engine = socket->engine;
    uint64_t bytes = 0;
    unsigned sent = 0;

    if (queue_length(&socket->channel->tx) > 0 || !engine_try_lock(engine, clock_now()))
        return 0;
    for (unsigned run = 1; run > 0 && sent < count; sent += run)
        run = run_output_whole(engine, mbufs + sent, count - sent);
    for (unsigned i = 0; i < sent; i++)
        bytes += loans[i].length;
    queue_tally_add(&socket->channel->tx.direct, sent, bytes, 0);
    notify_sent(engine, socket->channel);
    engine_transmit(engine);
    engine_unlock(engine);
    return sent;
}

FAST_PATH SLOW_PATH unsigned loans_send_whole(const struct call *call,
                                              const struct udpdk_buffer *loans, unsigned count)
{
    struct socket *socket = call->socket;
    struct rte_mbuf *mbufs[BURST];
    unsigned ready = 0;

    pthread_mutex_lock(&socket->lock);

    /* An address of its own may keep it to an overlay's routes. */
    bool is_plain = prepare_to_send(socket) == 0 && !load_relaxed(&socket->channel->error) &&
                    ip_is_any(&socket->sources[socket_family(socket)]);
    int device = socket->channel->binding.device;

    pthread_mutex_unlock(&socket->lock);

    unsigned ended =
        likely(is_plain) ? loans_end(loans, RTE_MIN(count, (unsigned)BURST), mbufs) : 0;

    while (ready < ended && prepare(socket, device, &loans[ready], mbufs[ready]))
        ready++;

    unsigned sent = ready > 0 ? send_as_runs(socket, loans, mbufs, ready) : 0;

    if (sent < ready)
        sent += datagrams_submit(
            call, mbufs + sent,
            (unsigned)RTE_MIN((uint64_t)(ready - sent), datagram_buffer_allowance(socket)));
    for (unsigned i = sent; unlikely(i < ended); i++)
        loan_resume(&loans[i]);
    return sent;
}
