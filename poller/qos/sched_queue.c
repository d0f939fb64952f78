/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/deliver.h"
#include "poller/net/output.h"
#include "poller/qos/classifier.h"
#include "poller/shm/pool.h"

enum {
    LEAST_DEPTH = 2,
    MOST_DEPTH = 2 * BURST,
    DEPTH_US = 16,   /* the ring holds what its reader takes in this time */
    MEASURE_US = 64, /* at least */
    /* Header, frame check sequence, preamble and gap. */
    ETHERNET_OVERHEAD = 38,
    /* Without slices nothing is to pass, and a sender is held back once this many wait. */
    PLAIN_BACKLOG = BURST,
    /* What a lane may hold in front of a port, however full the others are. */
    LANE_RESERVE = OUTLET_BUFFERS / 4,
};

static uint64_t bit_of(const struct engine *engine, const struct outlet *outlet)
{
    return UINT64_C(1) << (outlet - engine->sorter->outlets);
}

static struct lane_counters *counters_of(struct engine *engine, enum direction direction,
                                         struct rte_mbuf *mbuf)
{
    return &engine->sorter->counters[tag_of(mbuf)->slice][direction][tag_of(mbuf)->lane];
}

static struct rte_mbuf *take_next(struct engine *engine, struct outlet *outlet,
                                  enum direction direction)
{
    struct rte_mbuf *mbuf =
        scheduler_next(&outlet->scheduler, engine->shared->policy.slices, direction, engine->now);

    if (mbuf) {
        counters_of(engine, direction, mbuf)->packets++;
        counters_of(engine, direction, mbuf)->bytes += tagged_bytes(mbuf);
    }
    return mbuf;
}

static bool may_grow(struct engine *engine, const struct outlet *outlet)
{
    unsigned held = outlet->scheduler.buffers;

    if (held >= OUTLET_BUFFERS)
        return false;
    if (outlet->channel)
        return deliver_is_within_share(engine, outlet->channel, held);
    return held <= MOST_DEPTH + MOST_DEPTH ||
           pool_allows(pool_spare(engine->shared->pool), held, POOL_FLOOR_BACKLOG);
}

static void pass_on(struct engine *engine, const struct outlet *outlet, struct rte_mbuf *mbuf)
{
    counters_of(engine, INBOUND, mbuf)->overflowed++;
    overflow_send(engine, outlet->channel, mbuf);
}

static void add(struct engine *engine, struct outlet *outlet, struct rte_mbuf *mbuf,
                bool pushes_out)
{
    unsigned most = pushes_out && !may_grow(engine, outlet) ? outlet->scheduler.buffers : UINT_MAX;

    scheduler_add(&outlet->scheduler, mbuf);
    engine->sorter->busy_outlets |= bit_of(engine, outlet);
    while (unlikely(outlet->scheduler.buffers > most)) {
        mbuf = scheduler_evict(&outlet->scheduler, engine->shared->policy.slices,
                               outlet->channel ? INBOUND : OUTBOUND, engine->now);
        if (!outlet->channel) {
            counters_of(engine, OUTBOUND, mbuf)->dropped++;
            output_drop(engine, DROP_SLICE_FULL, mbuf);
        } else if (overflow_takes(&engine->shared->policy, mbuf)) {
            pass_on(engine, outlet, mbuf);
        } else {
            counters_of(engine, INBOUND, mbuf)->dropped++;
            deliver_refuse(engine, outlet->channel, DROP_SLICE_FULL, mbuf);
        }
    }
}

/* An unused one, or else one that is idle. NULL if all are at work. */
static SLOW_PATH struct outlet *open_outlet(struct engine *engine, struct channel *channel)
{
    struct outlet *outlets = engine->sorter->outlets;
    unsigned chosen = 0;

    for (unsigned i = MAX_PORTS; i < MAX_OUTLETS && (!chosen || outlets[chosen].channel); i++)
        if (!outlets[i].channel ||
            (!chosen && !outlets[i].scheduler.waiting && !outlets[i].overflow.share))
            chosen = i;
    if (!chosen)
        return NULL;
    if (outlets[chosen].channel)
        outlet_close(engine, outlets[chosen].channel);
    channel_rx(channel, engine->queue)->outlet = (uint8_t)chosen;
    outlets[chosen].channel = channel;
    outlets[chosen].depth = LEAST_DEPTH;
    outlets[chosen].measured_at = 0;
    return &outlets[chosen];
}

static bool keeps_slices(const struct engine *engine)
{
    return engine->shared->policy.has_slices || policy_has_overflow(&engine->shared->policy);
}

void outlet_to_socket(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    unsigned index = channel_rx(channel, engine->queue)->outlet;
    struct outlet *outlet = index ? &engine->sorter->outlets[index] : NULL;

    /* After the last slice has gone, nothing may pass what still waits. */
    if (!keeps_slices(engine) && (!outlet || !outlet->scheduler.waiting))
        outlet = NULL;
    else if (unlikely(!outlet))
        outlet = open_outlet(engine, channel);
    if (!outlet)
        deliver_payload(engine, channel, mbuf);
    else if (overflow_takes(&engine->shared->policy, mbuf) &&
             overflow_diverts(&outlet->overflow, mbuf,
                              outlet->scheduler.shares[tag_of(mbuf)->slice].buffers))
        pass_on(engine, outlet, mbuf);
    else
        add(engine, outlet, mbuf, true);
}

bool outlet_has_room(const struct engine *engine, const struct channel *channel)
{
    return keeps_slices(engine) || queue_has_room(channel_rx(channel, engine->queue));
}

static unsigned port_of(const struct engine *engine, struct rte_mbuf *mbuf)
{
    return engine->shared->interfaces.entries[packet_of(mbuf)->interface].port;
}

/* How many may wait in its lane while its link or its next hop is about to come up. Else -1. */
static int allowance_while_starting(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *interface = &engine->shared->interfaces.entries[packet->interface];

    if (engine->shared->ports[interface->port].link == LINK_STARTING)
        return PLAIN_BACKLOG;
    if (engine->shared->ports[interface->port].link == LINK_DOWN || interface->is_shared ||
        interface->next_hop_fixed || packet->kind != DESTINATION_REMOTE)
        return -1;

    const struct neighbour *neighbour = neighbour_use(engine, packet->interface, &packet->next_hop);

    if (!neighbour || neighbour->resolved || !neighbour_may_answer(engine, neighbour))
        return -1;
    return neighbour_may_hold(engine, neighbour) == HOLD_NOW ? PLAIN_BACKLOG : 0;
}

bool outlet_port_admits(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct outlet *outlet = &engine->sorter->outlets[port_of(engine, mbuf)];
    const struct scheduler *scheduler = &outlet->scheduler;

    if (scheduler->buffers >= PLAIN_BACKLOG)
        outlet_serve(engine, outlet);

    int allowance = allowance_while_starting(engine, mbuf);
    unsigned in_lane = scheduler->lanes[tag_of(mbuf)->slice][tag_of(mbuf)->lane].count;

    if (!engine->shared->policy.has_slices)
        return allowance != 0 && scheduler->buffers < PLAIN_BACKLOG;
    if (unlikely(allowance >= 0))
        return in_lane < (unsigned)allowance;
    return in_lane == 0 || may_grow(engine, outlet) ||
           (in_lane < LANE_RESERVE &&
            pool_allows(pool_spare(engine->shared->pool), in_lane, POOL_FLOOR_BACKLOG));
}

void outlet_add_for_port(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out)
{
    tag_of(mbuf)->lane = engine->shared->policy.has_slices ? tag_of(mbuf)->lane : 0;
    add(engine, &engine->sorter->outlets[port_of(engine, mbuf)], mbuf, pushes_out);
}

bool outlet_to_port(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct policy *policy = &engine->shared->policy;
    unsigned port = port_of(engine, mbuf);

    if (!policy->has_slices && !policy->port_paces[port].cost &&
        !engine->sorter->outlets[port].scheduler.waiting)
        return output_datagram(engine, mbuf);
    if (!outlet_port_admits(engine, mbuf))
        return false;
    outlet_add_for_port(engine, mbuf, false);
    return true;
}

static void serve_port(struct engine *engine, struct outlet *outlet, unsigned port)
{
    struct pace *pace = &engine->shared->policy.port_paces[port];

    for (struct rte_mbuf *mbuf; pace_is_due(pace, engine->now) && port_make_room(engine, port) &&
                                (mbuf = take_next(engine, outlet, OUTBOUND)) != NULL;) {
        const struct packet *packet = packet_of(mbuf);
        uint32_t frames = (tagged_bytes(mbuf) + packet->mtu - 1) / packet->mtu;

        pace_charge(pace, tagged_bytes(mbuf) + frames * ETHERNET_OVERHEAD, engine->now);
        output_admitted(engine, mbuf);
    }
}

static void measure_reader(struct outlet *outlet, const struct queue *queue, uint64_t now)
{
    uint64_t taken = load_relaxed(&queue->out.datagrams);
    uint64_t depth =
        (taken - outlet->taken_then) * ticks_from_us(DEPTH_US) / (now - outlet->measured_at);

    outlet->depth = (unsigned)RTE_MIN(depth + LEAST_DEPTH, (uint64_t)MOST_DEPTH);
    outlet->taken_then = taken;
    outlet->measured_at = now;
}

/* A reader that finds its ring empty runs the engine, unless it is a tenant or waits in the kernel.
 */
static bool serve_socket(struct engine *engine, struct outlet *outlet)
{
    struct channel *channel = outlet->channel;
    const struct queue *queue = channel_rx(channel, engine->queue);
    int64_t room = (int64_t)load_relaxed(&queue->limit) - (int64_t)queue_charge(queue);
    uint64_t length = queue_length(queue);
    struct rte_mbuf *burst[MOST_DEPTH];
    unsigned count = 0;

    if (!within_us(engine->now, outlet->measured_at, MEASURE_US))
        measure_reader(outlet, queue, engine->now);
    for (; length + count < outlet->depth && room > 0 &&
           (burst[count] = take_next(engine, outlet, INBOUND)) != NULL;
         count++)
        room -= burst[count]->pkt_len + QUEUE_BUFFER_CHARGE;
    deliver_admitted(engine, channel, burst, count);
    return (length + count < outlet->depth && room > 0) || channel->tenant ||
           load_relaxed(&channel->beacons) > 0;
}

FAST_PATH SLOW_PATH bool outlet_serve(struct engine *engine, struct outlet *outlet)
{
    bool needs_poller = true;

    if (outlet->channel)
        needs_poller = serve_socket(engine, outlet);
    else
        serve_port(engine, outlet, (unsigned)(outlet - engine->sorter->outlets));
    if (outlet->scheduler.waiting)
        return needs_poller;
    engine->sorter->busy_outlets &= ~bit_of(engine, outlet);
    return false;
}

struct packet_list outlet_close(struct engine *engine, struct channel *channel)
{
    struct queue *queue = channel_rx(channel, engine->queue);
    struct outlet *outlet = &engine->sorter->outlets[queue->outlet];

    if (!queue->outlet)
        return (struct packet_list){0};
    queue->outlet = 0;
    outlet->channel = NULL;
    outlet->overflow = (struct overflow){0};
    engine->sorter->busy_outlets &= ~bit_of(engine, outlet);
    return scheduler_empty(&outlet->scheduler);
}
