/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/deliver.h"
#include "poller/net/neighbour.h"
#include "poller/net/output.h"
#include "poller/port/port.h"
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
    LANE_RESERVE = SCHED_QUEUE_BUFFERS / 4,
};

static uint64_t bit_of(const struct engine *engine, const struct sched_queue *sched_queue)
{
    return UINT64_C(1) << (sched_queue - engine->classifier->sched_queues);
}

static struct lane_counters *counters_of(struct engine *engine, enum direction direction,
                                         struct rte_mbuf *mbuf)
{
    return &engine->classifier->counters[tag_of(mbuf)->slice][direction][tag_of(mbuf)->lane];
}

static struct rte_mbuf *take_next(struct engine *engine, struct sched_queue *sched_queue,
                                  enum direction direction)
{
    struct rte_mbuf *mbuf = scheduler_next(&sched_queue->scheduler, engine->shared->policy.slices,
                                           direction, engine->now);

    if (mbuf) {
        counters_of(engine, direction, mbuf)->packets++;
        counters_of(engine, direction, mbuf)->bytes += tagged_bytes(mbuf);
    }
    return mbuf;
}

static bool may_grow(struct engine *engine, const struct sched_queue *sched_queue)
{
    unsigned held = sched_queue->scheduler.buffers;

    if (held >= SCHED_QUEUE_BUFFERS)
        return false;
    if (sched_queue->sock)
        return deliver_is_within_share(engine, sched_queue->sock, held);
    return held <= MOST_DEPTH + MOST_DEPTH ||
           pool_allows(pool_spare(engine->shared->pool), held, POOL_FLOOR_BACKLOG);
}

static void pass_on(struct engine *engine, const struct sched_queue *sched_queue,
                    struct rte_mbuf *mbuf)
{
    counters_of(engine, INBOUND, mbuf)->overflowed++;
    overflow_send(engine, sched_queue->sock, mbuf);
}

static void add(struct engine *engine, struct sched_queue *sched_queue, struct rte_mbuf *mbuf,
                bool pushes_out)
{
    unsigned most =
        pushes_out && !may_grow(engine, sched_queue) ? sched_queue->scheduler.buffers : UINT_MAX;

    scheduler_add(&sched_queue->scheduler, mbuf);
    engine->classifier->busy_sched_queues |= bit_of(engine, sched_queue);
    while (unlikely(sched_queue->scheduler.buffers > most)) {
        mbuf = scheduler_evict(&sched_queue->scheduler, engine->shared->policy.slices,
                               sched_queue->sock ? INBOUND : OUTBOUND, engine->now);
        if (!sched_queue->sock) {
            counters_of(engine, OUTBOUND, mbuf)->dropped++;
            output_drop(engine, DROP_SLICE_FULL, mbuf);
        } else if (overflow_takes(&engine->shared->policy, mbuf)) {
            pass_on(engine, sched_queue, mbuf);
        } else {
            counters_of(engine, INBOUND, mbuf)->dropped++;
            deliver_refuse(engine, sched_queue->sock, DROP_SLICE_FULL, mbuf);
        }
    }
}

/* An unused one, or else one that is idle. NULL if all are at work. */
static NOINLINE struct sched_queue *open_sched_queue(struct engine *engine, struct sock *sock)
{
    struct sched_queue *sched_queues = engine->classifier->sched_queues;
    unsigned chosen = 0;

    for (unsigned i = MAX_PORTS; i < MAX_SCHED_QUEUES && (!chosen || sched_queues[chosen].sock);
         i++)
        if (!sched_queues[i].sock ||
            (!chosen && !sched_queues[i].scheduler.waiting && !sched_queues[i].overflow.share))
            chosen = i;
    if (!chosen)
        return NULL;
    if (sched_queues[chosen].sock)
        sched_queue_close(engine, sched_queues[chosen].sock);
    sock_rx(sock, engine->queue)->sched_queue = (uint8_t)chosen;
    sched_queues[chosen].sock = sock;
    sched_queues[chosen].depth = LEAST_DEPTH;
    sched_queues[chosen].measured_at = 0;
    return &sched_queues[chosen];
}

static bool keeps_slices(const struct engine *engine)
{
    return engine->shared->policy.has_slices || policy_has_overflow(&engine->shared->policy);
}

void sched_queue_to_socket(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    unsigned index = sock_rx(sock, engine->queue)->sched_queue;
    struct sched_queue *sched_queue = index ? &engine->classifier->sched_queues[index] : NULL;

    /* After the last slice has gone, nothing may pass what still waits. */
    if (!keeps_slices(engine) && (!sched_queue || !sched_queue->scheduler.waiting))
        sched_queue = NULL;
    else if (unlikely(!sched_queue))
        sched_queue = open_sched_queue(engine, sock);
    if (!sched_queue)
        deliver(engine, sock, &mbuf, 1);
    else if (overflow_takes(&engine->shared->policy, mbuf) &&
             overflow_diverts(&sched_queue->overflow, mbuf,
                              sched_queue->scheduler.shares[tag_of(mbuf)->slice].buffers))
        pass_on(engine, sched_queue, mbuf);
    else
        add(engine, sched_queue, mbuf, true);
}

bool sched_queue_has_room(const struct engine *engine, const struct sock *sock)
{
    return keeps_slices(engine) || queue_has_room(sock_rx(sock, engine->queue));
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
    return neighbour_check_room(engine, neighbour) == 0 ? PLAIN_BACKLOG : 0;
}

bool sched_queue_port_admits(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct sched_queue *sched_queue = &engine->classifier->sched_queues[port_of(engine, mbuf)];
    const struct scheduler *scheduler = &sched_queue->scheduler;

    if (scheduler->buffers >= PLAIN_BACKLOG)
        sched_queue_serve(engine, sched_queue);

    int allowance = allowance_while_starting(engine, mbuf);
    unsigned in_lane = scheduler->lanes[tag_of(mbuf)->slice][tag_of(mbuf)->lane].count;

    if (!engine->shared->policy.has_slices)
        return allowance != 0 && scheduler->buffers < PLAIN_BACKLOG;
    if (unlikely(allowance >= 0))
        return in_lane < (unsigned)allowance;
    return in_lane == 0 || may_grow(engine, sched_queue) ||
           (in_lane < LANE_RESERVE &&
            pool_allows(pool_spare(engine->shared->pool), in_lane, POOL_FLOOR_BACKLOG));
}

void sched_queue_add_for_port(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out)
{
    tag_of(mbuf)->lane = engine->shared->policy.has_slices ? tag_of(mbuf)->lane : 0;
    add(engine, &engine->classifier->sched_queues[port_of(engine, mbuf)], mbuf, pushes_out);
}

int sched_queue_to_port(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct policy *policy = &engine->shared->policy;
    unsigned port = port_of(engine, mbuf);

    if (!policy->has_slices && !policy->port_paces[port].cost &&
        !engine->classifier->sched_queues[port].scheduler.waiting)
        return ip_output(engine, mbuf);
    if (!sched_queue_port_admits(engine, mbuf))
        return -EAGAIN;
    sched_queue_add_for_port(engine, mbuf, false);
    return 0;
}

static void serve_port(struct engine *engine, struct sched_queue *sched_queue, unsigned port)
{
    struct pace *pace = &engine->shared->policy.port_paces[port];

    for (struct rte_mbuf *mbuf; pace_is_due(pace, engine->now) && port_make_room(engine, port) &&
                                (mbuf = take_next(engine, sched_queue, OUTBOUND)) != NULL;) {
        const struct packet *packet = packet_of(mbuf);
        uint32_t frames = (tagged_bytes(mbuf) + packet->mtu - 1) / packet->mtu;

        pace_charge(pace, tagged_bytes(mbuf) + frames * ETHERNET_OVERHEAD, engine->now);
        output_admitted(engine, mbuf);
    }
}

static void measure_reader(struct sched_queue *sched_queue, const struct queue *queue, uint64_t now)
{
    uint64_t taken = load_relaxed(&queue->out.datagrams);
    uint64_t depth = (taken - sched_queue->taken_then) * ticks_from_us(DEPTH_US) /
                     (now - sched_queue->measured_at);

    sched_queue->depth = (unsigned)RTE_MIN(depth + LEAST_DEPTH, (uint64_t)MOST_DEPTH);
    sched_queue->taken_then = taken;
    sched_queue->measured_at = now;
}

/* A reader that finds its ring empty runs the engine, unless it is a client or waits in the kernel.
 */
static bool serve_socket(struct engine *engine, struct sched_queue *sched_queue)
{
    struct sock *sock = sched_queue->sock;
    const struct queue *queue = sock_rx(sock, engine->queue);
    int64_t room = (int64_t)load_relaxed(&queue->limit) - (int64_t)queue_charge(queue);
    uint64_t length = queue_length(queue);
    struct rte_mbuf *burst[MOST_DEPTH];
    unsigned count = 0;

    if (!within_us(engine->now, sched_queue->measured_at, MEASURE_US))
        measure_reader(sched_queue, queue, engine->now);
    for (; length + count < sched_queue->depth && room > 0 &&
           (burst[count] = take_next(engine, sched_queue, INBOUND)) != NULL;
         count++)
        room -= burst[count]->pkt_len + QUEUE_BUFFER_CHARGE;
    deliver_admitted(engine, sock, burst, count);
    return (length + count < sched_queue->depth && room > 0) || sock->client ||
           load_relaxed(&sock->readyfds) > 0;
}

FLATTEN NOINLINE bool sched_queue_serve(struct engine *engine, struct sched_queue *sched_queue)
{
    bool needs_poller = true;

    if (sched_queue->sock)
        needs_poller = serve_socket(engine, sched_queue);
    else
        serve_port(engine, sched_queue, (unsigned)(sched_queue - engine->classifier->sched_queues));
    if (sched_queue->scheduler.waiting)
        return needs_poller;
    engine->classifier->busy_sched_queues &= ~bit_of(engine, sched_queue);
    return false;
}

struct packet_list sched_queue_close(struct engine *engine, struct sock *sock)
{
    struct queue *queue = sock_rx(sock, engine->queue);
    struct sched_queue *sched_queue = &engine->classifier->sched_queues[queue->sched_queue];

    if (!queue->sched_queue)
        return (struct packet_list){0};
    queue->sched_queue = 0;
    sched_queue->sock = NULL;
    sched_queue->overflow = (struct overflow){0};
    engine->classifier->busy_sched_queues &= ~bit_of(engine, sched_queue);
    return scheduler_empty(&sched_queue->scheduler);
}
