/* SPDX-License-Identifier: BSD-3-Clause */
/* The step, and a datagram's way from the port to its socket's queue. Callees come first. */
#include "poller/engine/rx.h"

#include "poller/engine/instance.h"
#include "poller/net/deliver.h"
#include "poller/net/flow_cache.h"
#include "poller/net/gro.h"
#include "poller/net/raw.h"
#include "poller/net/vxlan_input.h"
#include "poller/qos/classifier.h"

/* Gives a datagram straight to the caller that runs the step, if none is queued before it. */
static bool try_hand_over(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    struct handover *handover = engine->handover;
    struct queue *queue = sock_rx(sock, engine->queue);

    if (!handover || handover->sock != sock || queue_length(queue) > 0)
        return false;
    packet_set_holder(mbuf, this_holder);
    handover->datagram = mbuf;
    engine->handover = NULL;
    counter_add(&queue->direct.bytes, mbuf->pkt_len);
    counter_add(&queue->direct.datagrams, 1);
    return true;
}

/* The last stage: consumes payloads for one socket. */
static void to_socket(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                      unsigned count)
{
    if (unlikely(deliver_needs_stamp(sock)))
        deliver_stamp(sock, mbufs, count);
    /* No GRO then: each datagram may go to another slice or socket. */
    if (unlikely(engine->classifies_input)) {
        for (unsigned i = 0; i < count; i++)
            classify_input(engine, sock, mbufs[i]);
        return;
    }
    if (count > 1 && unlikely(sock_has(sock, FLAG_GRO)) && !sock->binding.protocol)
        count = gro_merge(mbufs, count);

    unsigned handed = try_hand_over(engine, sock, mbufs[0]);

    if (count > handed)
        deliver(engine, sock, mbufs + handed, count - handed);
}

FLATTEN NOINLINE void rx_flush(struct rx_batch *batch)
{
    unsigned count = batch->count;

    batch->count = 0;
    if (count > 0)
        to_socket(batch->engine, batch->sock, batch->mbufs, count);
}

static void decapsulate(struct rx_batch *batch, const struct binding *binding,
                        struct rte_mbuf **mbufs, unsigned count);

void rx_accept(struct rx_batch *batch, struct binding *binding, struct rte_mbuf **mbufs,
               unsigned count)
{
    struct sock *sock = container_of(binding, struct sock, binding);

    if (unlikely(binding->is_tunnel)) {
        decapsulate(batch, binding, mbufs, count);
        return;
    }
    if (batch->count > 0 && (batch->sock != sock || batch->count + count > BURST))
        rx_flush(batch);
    batch->sock = sock;
    for (size_t i = 0; i < count; i++)
        batch->mbufs[batch->count + i] = mbufs[i];
    batch->count += count;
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

/* For a frame that the link's flow cache does not know. */
static void parse_frame(struct rx_batch *batch, uint8_t link, struct rte_mbuf *mbuf)
{
    struct engine *engine = batch->engine;
    const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    enum input_next next = ether_input(engine, link, mbuf);
    struct binding *binding = rx_demux(batch, next, mbuf);

    if (!binding)
        return;
    if (next == INPUT_UDP)
        flow_cache_store(&engine->flows[link], engine->shared, batch->generation, frame, mbuf,
                         binding);
    rx_accept(batch, binding, &mbuf, 1);
}

/* Consumes frames of any kind. The flow cache has matched the first `known`, and not the next. */
static FLATTEN NOINLINE void receive_frames(struct rx_batch *batch, uint8_t link,
                                            struct rte_mbuf **frames, unsigned count,
                                            unsigned known)
{
    const struct cached_flow *flow = &batch->engine->flows[link];

    for (;;) {
        if (known > 0)
            rx_accept(batch, flow->binding, frames, known);
        if (known == count)
            return;
        parse_frame(batch, link, frames[known]);
        frames += known + 1;
        count -= known + 1;
        known = flow_cache_match(flow, batch->generation, frames, count);
    }
}

NOINLINE void rx_frame(struct rx_batch *batch, uint8_t link, struct rte_mbuf *frame)
{
    receive_frames(batch, link, &frame, 1,
                   flow_cache_match(&batch->engine->flows[link], batch->generation, &frame, 1));
}

/* The inner frames start again at the top, where a tunnel within a tunnel is dropped. */
static FLATTEN NOINLINE void decapsulate(struct rx_batch *batch, const struct binding *binding,
                                         struct rte_mbuf **mbufs, unsigned count)
{
    struct engine *engine = batch->engine;
    int overlays[BURST];

    for (unsigned i = 0; i < count; i++)
        overlays[i] = vxlan_input(engine, binding->local.port, mbufs[i]);
    for (unsigned first = 0, end; first < count; first = end) {
        int overlay = overlays[first];

        for (end = first + 1; end < count && overlays[end] == overlay;)
            end++;
        if (overlay >= 0)
            receive_frames(batch, (uint8_t)overlay, mbufs + first, end - first,
                           flow_cache_match(&engine->flows[overlay], batch->generation,
                                            mbufs + first, end - first));
    }
}

static void receive_burst(struct engine *engine, uint8_t link, struct rte_mbuf **frames,
                          unsigned count)
{
    const struct cached_flow *flow = &engine->flows[link];
    unsigned known =
        flow_cache_match(flow, load_relaxed(&engine->shared->l4_switch.generation), frames, count);
    struct rx_batch batch;

    /* A burst of one flow is a batch as it stands. */
    if (likely(known == count && !flow->binding->is_tunnel)) {
        engine->pool_spare = 0;
        to_socket(engine, container_of(flow->binding, struct sock, binding), frames, count);
        return;
    }
    rx_begin(&batch, engine);
    receive_frames(&batch, link, frames, count, known);
    rx_flush(&batch);
}

/* Returns how many frames it has received. */
static unsigned poll_ports(struct engine *engine)
{
    struct rte_mbuf *frames[BURST];
    unsigned received = 0;

    for (unsigned port = 0; port < engine->shared->port_count; port++) {
        unsigned count = port_receive(engine, port, frames);

        if (count == 0)
            continue;

        const struct port *device = &engine->shared->ports[port];

        received += count;
        if (likely(!(device->modes & PORT_TEID_IN_SOFTWARE)) ||
            (count = rx_spread(engine, device->interface, frames, count)) > 0)
            receive_burst(engine, device->interface, frames, count);
    }
    return received;
}

static NOINLINE void do_other_work(struct engine *engine)
{
    if (engine->now >= engine->timers_due_at)
        engine_run_timers(engine);
    engine_transmit(engine);
}

static NOINLINE void serve_and_flush(struct engine *engine)
{
    if (engine->classifier)
        classifier_serve(engine);
    engine_flush_ports(engine);
}

FLATTEN NOINLINE unsigned engine_step(struct engine *engine, struct step step)
{
    unsigned received = 0;

    /* All else comes first, so that nothing stands between a packet and its reader. */
    store_relaxed(&engine->polled_at, engine->now);
    if (unlikely(engine->now >= engine->timers_due_at || engine->classifier ||
                 load_relaxed(&engine->pending_summary) || engine_has_backlog(engine)))
        do_other_work(engine);

    engine->handover = step.handover;
    for (bool goes_on = true; goes_on;) {
        unsigned count = poll_ports(engine);

        received += count;
        goes_on = received > 0
                      ? count >= BURST && --step.bursts > 0
                      : step.retries-- > 0 && !engine->wake_bits && !engine_is_wanted(engine);
    }
    engine->handover = NULL;

    if (received > 0) {
        store_relaxed(&engine->traffic_at, engine->now);
        /* Replies, what an ARP reply has released, and what waits in the slices. */
        if (unlikely(engine->backlogged_ports || engine->classifier))
            serve_and_flush(engine);
    }
    return received;
}
