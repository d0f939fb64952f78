/* SPDX-License-Identifier: BSD-3-Clause */
/* The receive pipeline's other sources: the instance's own sockets, and the other engines. */
#include "poller/engine/rx.h"

#include "poller/net/fdb.h"
#include "poller/net/output.h"
#include "poller/net/reinject.h"
#include "poller/qos/classifier.h"
#include "poller/shm/handoff.h"

/* Bounds the work of one call, for each engine's ring. */
enum { MAX_HANDOFFS = 8 * BURST };

NOINLINE void rx_reenter(struct rx_batch *batch, enum input_next next, struct rte_mbuf *mbuf)
{
    struct binding *binding = rx_demux(batch, next, mbuf);

    if (binding)
        rx_accept(batch, binding, &mbuf, 1);
}

NOINLINE void rx_reenter_ip(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    if (!mbuf)
        return;

    struct engine *engine = batch->engine;
    struct packet *packet = packet_of(mbuf);

    if (packet->kind == DESTINATION_MULTICAST && !ip_group_is_joined(engine->shared, packet)) {
        packet_free(mbuf); /* only the copy for members, of whom there are none */
        return;
    }
    output_ip_header(engine, mbuf, true);
    packet->flags = PACKET_LOOPED | PACKET_RAW;
    rx_reenter(batch, (ip_is_v4(&packet->destination) ? ipv4_input : ipv6_input)(engine, mbuf),
               mbuf);
}

/* A UDP socket's datagram needs no parsing: its metadata is the sender's own. */
static void reenter_udp(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    struct packet *packet = packet_of(mbuf);

    packet->flags |= PACKET_LOOPED;
    if (packet->kind == DESTINATION_MULTICAST &&
        !groups_admit(&batch->engine->shared->groups, packet->interface, &packet->destination,
                      &packet->source)) {
        packet_free(mbuf); /* as above */
        return;
    }

    struct binding *binding = rx_switch(batch, mbuf);

    if (binding)
        rx_accept_payload(batch, binding, mbuf);
}

FLATTEN NOINLINE void rx_loopback(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct rx_batch batch;

    rx_begin(&batch, engine);
    if (unlikely(packet_of(mbuf)->flags & PACKET_RAW))
        rx_reenter_ip(&batch, mbuf);
    else
        reenter_udp(&batch, mbuf);
    rx_flush(&batch);
    if (unlikely(engine->classifier))
        classifier_serve(engine);
}

static void take_handoff(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    struct engine *engine = batch->engine;

    switch ((enum handoff_kind)mbuf->packet_type) {
    case HANDOFF_FRAGMENT:
        rx_reassemble(batch, mbuf);
        return;
    case HANDOFF_FRAME:
        rx_frame(batch, packet_of(mbuf)->interface, mbuf);
        return;
    case HANDOFF_ICMP:
        rx_icmp(batch, mbuf);
        return;
    case HANDOFF_UNDELIVERED:
        neighbour_report_silence(engine, mbuf);
        return;
    case HANDOFF_NEIGHBOUR:
        neighbour_take_news(engine, rte_pktmbuf_mtod(mbuf, const struct neighbour_news *));
        break;
    case HANDOFF_FDB_ENTRY:
        fdb_insert(engine, rte_pktmbuf_mtod(mbuf, const struct fdb_entry *));
        break;
    }
    packet_free(mbuf);
}

NOINLINE void rx_reinject(struct engine *engine)
{
    /* A client leaves the engine to the poller until that has done it. */
    if (holder_is_client(this_holder)) {
        atomic_store(&engine->has_handoff, true);
        engine_need_poller(engine, engine->now);
    }
    for (struct rte_mbuf *mbuf;
         !holder_is_client(this_holder) && (mbuf = packet_list_pop(&engine->to_reinject)) != NULL;)
        reinject(engine, mbuf, (uint16_t)mbuf->hash.usr);
    engine_update_stepper(engine);
}

NOINLINE void handoff_take(struct engine *engine)
{
    struct rx_batch batch;

    atomic_store(&engine->has_handoff, false);
    fence_after_atomic(); /* handoff_send() fills a ring and then sets the flag */
    if (engine->to_reinject.head || load_relaxed(&engine->stepper) != engine->shared->stepper)
        rx_reinject(engine);
    rx_begin(&batch, engine);
    for (unsigned from = 0; from < engine->shared->engine_count; from++) {
        struct rte_ring *ring = engine->handoff[from];
        unsigned left = MAX_HANDOFFS;

        for (void *mbuf; ring && left > 0 && rte_ring_sc_dequeue(ring, &mbuf) == 0; left--)
            take_handoff(&batch, mbuf);
        if (left == 0)
            atomic_store(&engine->has_handoff, true);
    }
    rx_flush(&batch);
}
