/* SPDX-License-Identifier: BSD-3-Clause */
/* The step, and a datagram's way from the port to its socket's queue. */
#include "poller/engine/rx.h"

#include "poller/engine/clients.h"
#include "poller/net/deliver.h"
#include "poller/net/flow_cache.h"
#include "poller/net/gro.h"
#include "poller/net/raw.h"
#include "poller/net/vxlan_input.h"
#include "poller/qos/classifier.h"

/* The L4 switch and the parser run only for a frame that the link's flow cache does not know. */
static FLATTEN NOINLINE struct binding *parse_frame(struct rx_batch *batch, uint8_t link,
                                                    struct rte_mbuf *mbuf)
{
    struct engine *engine = batch->engine;
    const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    enum input_next next = ether_input(engine, link, mbuf);
    struct binding *binding = rx_demux(batch, next, mbuf);

    if (binding && next == INPUT_UDP)
        flow_cache_store(&engine->flows[link], engine->shared, batch->generation, frame, mbuf,
                         binding);
    return binding;
}

static void receive_frame(struct rx_batch *batch, uint8_t link, const struct cached_flow *flow,
                          struct rte_mbuf *mbuf)
{
    struct binding *binding = flow_cache_match(flow, batch->generation, mbuf);

    if (likely(binding) || (binding = parse_frame(batch, link, mbuf)) != NULL)
        rx_accept(batch, binding, mbuf);
}

/* The raw socket that has the packet's prefix. */
static struct binding *switch_transit(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct shared *shared = engine->shared;
    struct packet *packet = packet_of(mbuf);
    struct flow flow = flow_of(shared, packet, 0, 0);
    struct binding *binding = switch_lookup_prefix(&shared->l4_switch, &flow);

    if (unlikely(!binding)) {
        drop(&engine->drops, DROP_IP_OTHER_HOST, mbuf);
        return NULL;
    }
    if (shared->interfaces.entries[packet->interface].trusts_unfinished_sums)
        raw_finish_checksum(mbuf);
    packet->queued = (struct queued){0};
    return binding;
}

struct binding *rx_demux(struct rx_batch *batch, enum input_next next, struct rte_mbuf *mbuf)
{
    if (likely(next == INPUT_UDP))
        return udp_input(batch->engine, mbuf) == INPUT_UDP ? rx_switch(batch, mbuf) : NULL;
    if (next == INPUT_TRANSIT)
        return switch_transit(batch->engine, mbuf);
    if (next != INPUT_CONSUMED)
        rx_exception(batch, next, mbuf);
    return NULL;
}

struct binding *rx_switch(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    struct shared *shared = batch->engine->shared;

    if (unlikely(packet_of(mbuf)->kind != DESTINATION_LOCAL)) {
        rx_fan_out(batch, mbuf);
        return NULL;
    }

    struct flow flow = udp_flow_of(shared, mbuf);
    struct binding *binding = switch_lookup(&shared->l4_switch, &flow);

    if (unlikely(!binding)) {
        rx_no_socket(batch, mbuf);
        return NULL;
    }
    switch_record_arrival(&shared->l4_switch, binding, flow.remote);
    udp_strip(mbuf);
    return binding;
}

/* The inner frame starts again at the top. A tunnel within a tunnel is dropped. */
static FLATTEN NOINLINE void decapsulate(struct rx_batch *batch, const struct binding *binding,
                                         struct rte_mbuf *mbuf)
{
    int overlay = vxlan_input(batch->engine, binding->local.port, mbuf);

    if (likely(overlay >= 0))
        receive_frame(batch, (uint8_t)overlay, &batch->engine->flows[overlay], mbuf);
}

/* Out of line, since few bursts are for several sockets. */
static NOINLINE void start_next_batch(struct rx_batch *batch)
{
    rx_flush(batch);
}

void rx_accept(struct rx_batch *batch, struct binding *binding, struct rte_mbuf *mbuf)
{
    struct sock *sock = container_of(binding, struct sock, binding);

    if (unlikely(binding->is_tunnel)) {
        decapsulate(batch, binding, mbuf);
        return;
    }
    if (unlikely(batch->count == BURST || (batch->sock != sock && batch->count > 0)))
        start_next_batch(batch);
    batch->sock = sock;
    batch->mbufs[batch->count++] = mbuf;
}

/* Gives a datagram straight to the caller that runs the step, if none is queued before it. */
static bool try_hand_over(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    struct handover *handover = engine->handover;
    struct queue *queue = sock_rx(sock, engine->queue);

    if (!handover || handover->sock != sock || queue_length(queue) > 0)
        return false;
    handover->datagram = mbuf;
    engine->handover = NULL;
    counter_add(&queue->direct.bytes, mbuf->pkt_len);
    counter_add(&queue->direct.datagrams, 1);
    return true;
}

void rx_flush(struct rx_batch *batch)
{
    struct engine *engine = batch->engine;
    struct sock *sock = batch->sock;
    struct rte_mbuf **mbufs = batch->mbufs;
    unsigned count = batch->count;

    if (unlikely(count == 0))
        return;
    batch->count = 0;
    if (deliver_needs_stamp(sock))
        deliver_stamp(sock, mbufs, count);
    /* No GRO then: each datagram may go to another slice or socket. */
    if (unlikely(engine->classifies_input)) {
        for (unsigned i = 0; i < count; i++)
            classify_input(engine, sock, mbufs[i]);
        return;
    }
    if (unlikely(sock_has(sock, FLAG_GRO)) && !sock->binding.protocol)
        count = gro_merge(mbufs, count);

    unsigned handed = try_hand_over(engine, sock, mbufs[0]);

    if (count > handed)
        deliver(engine, sock, mbufs + handed, count - handed);
}

static FLATTEN NOINLINE void receive_burst(struct engine *engine, uint8_t link,
                                           struct rte_mbuf **frames, unsigned count)
{
    const struct cached_flow *flow = &engine->flows[link];
    struct rx_batch batch;

    rx_begin(&batch, engine);
    for (struct rte_mbuf **end = frames + count; frames < end; frames++)
        receive_frame(&batch, link, flow, *frames);
    rx_flush(&batch);
}

static unsigned poll_port(struct engine *engine, unsigned port, unsigned bursts)
{
    struct rte_mbuf *frames[BURST];
    unsigned total = 0;

    for (unsigned count; (count = port_receive(engine, port, frames)) > 0;) {
        receive_burst(engine, engine->shared->ports[port].interface, frames, count);
        total += count;
        if (count < BURST || --bursts == 0)
            break;
    }
    return total;
}

FLATTEN NOINLINE unsigned engine_step(struct engine *engine, struct step step)
{
    const struct shared *shared = engine->shared;
    unsigned received = 0;

    /* All else comes first, so that nothing stands between a packet and its reader. */
    store_relaxed(&engine->polled_at, engine->now);
    if (unlikely(!within_ms(engine->now, engine->timers_ran_at, TIMER_PERIOD_MS)))
        engine_run_timers(engine);
    if (unlikely(shared->clients.present) && engine->queue == 0)
        clients_serve(engine);
    engine_transmit(engine);

    engine->handover = step.handover;
    do {
        for (unsigned port = 0; port < shared->port_count; port++)
            received += poll_port(engine, port, step.bursts);
    } while (received == 0 && step.retries-- > 0 && !engine->wake_bits &&
             !engine_is_wanted(engine));
    engine->handover = NULL;

    if (received > 0) {
        store_relaxed(&engine->traffic_at, engine->now);
        if (unlikely(engine->classifier))
            classifier_serve(engine);
        engine_flush_ports(engine); /* replies, and what an ARP reply has released */
    }
    return received;
}
