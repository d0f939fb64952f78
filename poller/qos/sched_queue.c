/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/deliver.h"
#include "poller/net/neighbour.h"
#include "poller/net/output.h"
#include "poller/port/port.h"
#include "poller/qos/classifier.h"
#include "poller/shm/pool.h"
#include "poller/shm/shared_queue.h"

enum {
    MIN_DEPTH = 2,
    MAX_DEPTH = 2 * BURST,
    DEPTH_US = 16,   /* the ring holds what its reader takes in this time */
    MEASURE_US = 64, /* at least */
    /* Header, frame check sequence, preamble and gap. */
    ETHERNET_OVERHEAD = 38,
    /* Without slices no packet overtakes another, so a sender is refused once this many wait. */
    PLAIN_BACKLOG = BURST,
    /* What a lane may hold in front of a port, however full the others are. */
    LANE_RESERVE = SCHED_QUEUE_BUFFERS / 4,
};

static uint64_t bit_of(const struct engine *engine, const struct sched_queue *queue)
{
    return UINT64_C(1) << (queue - engine->classifier->sched_queues);
}

static struct lane_counters *counters_of(struct engine *engine, enum direction direction,
                                         struct rte_mbuf *mbuf)
{
    return &engine->classifier->counters[tag_of(mbuf)->slice][direction][tag_of(mbuf)->lane];
}

static struct rte_mbuf *dequeue(struct engine *engine, struct sched_queue *queue,
                                enum direction direction)
{
    struct rte_mbuf *mbuf =
        scheduler_next(&queue->scheduler, engine->shared->policy.slices, direction, engine->now);

    if (mbuf) {
        counters_of(engine, direction, mbuf)->packets++;
        counters_of(engine, direction, mbuf)->bytes += tagged_bytes(mbuf);
    }
    return mbuf;
}

static bool may_grow(struct engine *engine, const struct sched_queue *queue)
{
    unsigned held = queue->scheduler.buffers;

    if (held >= SCHED_QUEUE_BUFFERS)
        return false;
    if (queue->sock)
        return deliver_is_within_share(engine, queue->sock, held);
    return held <= MAX_DEPTH + MAX_DEPTH ||
           pool_allows(pool_spare(engine->shared->pool), held, POOL_FLOOR_BACKLOG);
}

static void divert(struct engine *engine, const struct sched_queue *queue, struct rte_mbuf *mbuf)
{
    counters_of(engine, INBOUND, mbuf)->overflowed++;
    overflow_send(engine, queue->sock, mbuf);
}

static void enqueue(struct engine *engine, struct sched_queue *queue, struct rte_mbuf *mbuf,
                    bool pushes_out)
{
    unsigned limit = pushes_out && !may_grow(engine, queue) ? queue->scheduler.buffers : UINT_MAX;

    scheduler_add(&queue->scheduler, mbuf);
    engine->classifier->busy_sched_queues |= bit_of(engine, queue);
    while (unlikely(queue->scheduler.buffers > limit)) {
        mbuf = scheduler_evict(&queue->scheduler, engine->shared->policy.slices,
                               queue->sock ? INBOUND : OUTBOUND, engine->now);
        if (!queue->sock) {
            counters_of(engine, OUTBOUND, mbuf)->dropped++;
            output_drop(engine, DROP_SLICE_FULL, mbuf);
        } else if (overflow_is_allowed(&engine->shared->policy, mbuf)) {
            divert(engine, queue, mbuf);
        } else {
            counters_of(engine, INBOUND, mbuf)->dropped++;
            deliver_refuse(engine, queue->sock, DROP_SLICE_FULL, mbuf);
        }
    }
}

/* Gives the socket an unused scheduler queue, or else an idle one. NULL if all are busy. */
static NOINLINE struct sched_queue *assign_queue(struct engine *engine, struct sock *sock)
{
    struct sched_queue *queues = engine->classifier->sched_queues;
    unsigned chosen = 0;

    for (unsigned i = MAX_PORTS; i < MAX_SCHED_QUEUES && (!chosen || queues[chosen].sock); i++)
        if (!queues[i].sock ||
            (!chosen && !queues[i].scheduler.waiting && !queues[i].overflow.threshold))
            chosen = i;
    if (!chosen)
        return NULL;
    if (queues[chosen].sock)
        sched_queue_close(engine, queues[chosen].sock);
    queues[chosen].sock = sock;
    queues[chosen].depth = MIN_DEPTH;
    queues[chosen].measured_at = 0;
    crash_barrier();
    sock_rx(sock, engine->queue)->sched_queue = (uint8_t)chosen;
    return &queues[chosen];
}

static bool schedules_input(const struct engine *engine)
{
    return engine->shared->policy.has_slices || policy_has_overflow(&engine->shared->policy);
}

void sched_queue_to_socket(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    unsigned index = sock_rx(sock, engine->queue)->sched_queue;
    struct sched_queue *queue = index ? &engine->classifier->sched_queues[index] : NULL;

    /* After the last slice is deleted, new packets must not overtake those still queued. */
    if (!schedules_input(engine) && (!queue || !queue->scheduler.waiting))
        queue = NULL;
    else if (unlikely(!queue))
        queue = assign_queue(engine, sock);
    if (!queue)
        deliver(engine, sock, &mbuf, 1);
    else if (overflow_is_allowed(&engine->shared->policy, mbuf) &&
             overflow_diverts(&queue->overflow, mbuf,
                              queue->scheduler.shares[tag_of(mbuf)->slice].buffers))
        divert(engine, queue, mbuf);
    else
        enqueue(engine, queue, mbuf, true);
}

bool sched_queue_has_room(const struct engine *engine, const struct sock *sock)
{
    queue_catch_up(sock_rx(sock, engine->queue));
    return schedules_input(engine) || queue_has_room(sock_rx(sock, engine->queue));
}

static unsigned port_of(const struct engine *engine, struct rte_mbuf *mbuf)
{
    return engine->shared->interfaces.entries[packet_of(mbuf)->interface].port;
}

/* The limit of the packet's lane while its link is starting or its neighbour resolving, else -1. */
static int allowance_while_starting(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *interface = &engine->shared->interfaces.entries[packet->interface];

    if (engine->shared->ports[interface->port].link == LINK_STARTING)
        return PLAIN_BACKLOG;
    if (engine->shared->ports[interface->port].link == LINK_DOWN ||
        !output_needs_neighbour(interface, packet))
        return -1;

    const struct neighbour *neighbour = neighbour_use(engine, packet->interface, &packet->next_hop);

    if (!neighbour || neighbour->resolved || !neighbour_may_answer(engine, neighbour))
        return -1;
    return neighbour_check_room(engine, neighbour) == 0 ? PLAIN_BACKLOG : 0;
}

bool sched_queue_port_is_used(const struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct policy *policy = &engine->shared->policy;
    unsigned port = port_of(engine, mbuf);

    return policy->has_slices || policy->port_paces[port].cost ||
           engine->classifier->sched_queues[port].scheduler.waiting;
}

bool sched_queue_port_admits(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct sched_queue *queue = &engine->classifier->sched_queues[port_of(engine, mbuf)];
    const struct scheduler *scheduler = &queue->scheduler;

    if (scheduler->buffers >= PLAIN_BACKLOG)
        sched_queue_serve(engine, queue);

    int allowance = allowance_while_starting(engine, mbuf);
    unsigned in_lane = scheduler->lanes[tag_of(mbuf)->slice][tag_of(mbuf)->lane].count;

    if (!engine->shared->policy.has_slices)
        return allowance != 0 && scheduler->buffers < PLAIN_BACKLOG;
    if (unlikely(allowance >= 0))
        return in_lane < (unsigned)allowance;
    return in_lane == 0 || may_grow(engine, queue) ||
           (in_lane < LANE_RESERVE &&
            pool_allows(pool_spare(engine->shared->pool), in_lane, POOL_FLOOR_BACKLOG));
}

void sched_queue_to_port(struct engine *engine, struct rte_mbuf *mbuf, bool pushes_out)
{
    if (!engine->shared->policy.has_slices)
        tag_of(mbuf)->lane = 0;
    enqueue(engine, &engine->classifier->sched_queues[port_of(engine, mbuf)], mbuf, pushes_out);
}

static void serve_port(struct engine *engine, struct sched_queue *queue, unsigned port)
{
    struct pace *pace = &engine->shared->policy.port_paces[port];

    for (struct rte_mbuf *mbuf; pace_is_due(pace, engine->now) && port_make_room(engine, port) &&
                                (mbuf = dequeue(engine, queue, OUTBOUND)) != NULL;) {
        const struct packet *packet = packet_of(mbuf);
        uint32_t frames = (tagged_bytes(mbuf) + packet->mtu - 1) / packet->mtu;

        pace_charge(pace, tagged_bytes(mbuf) + frames * ETHERNET_OVERHEAD, engine->now);
        output_admitted(engine, mbuf);
    }
}

static void update_depth(struct sched_queue *queue, const struct queue *ring, uint64_t now)
{
    uint64_t taken = load_relaxed(&ring->out.datagrams);
    uint64_t depth =
        (taken - queue->read_by_then) * ticks_from_us(DEPTH_US) / (now - queue->measured_at);

    queue->depth = (unsigned)RTE_MIN(depth + MIN_DEPTH, (uint64_t)MAX_DEPTH);
    queue->read_by_then = taken;
    queue->measured_at = now;
}

/*
 * Returns whether the poller must refill the ring. A reader that finds its ring empty does that
 * itself, unless it is a client or waits in the kernel.
 */
static bool serve_socket(struct engine *engine, struct sched_queue *queue)
{
    struct sock *sock = queue->sock;
    const struct queue *ring = sock_rx(sock, engine->queue);
    int64_t room = (int64_t)load_relaxed(&ring->limit) - (int64_t)queue_current_charge(ring);
    uint64_t length = queue_length(ring);
    struct rte_mbuf *burst[MAX_DEPTH];
    unsigned count = 0;

    if (!within_us(engine->now, queue->measured_at, MEASURE_US))
        update_depth(queue, ring, engine->now);
    for (; length + count < queue->depth && room > 0 &&
           (burst[count] = dequeue(engine, queue, INBOUND)) != NULL;
         count++)
        room -= burst[count]->pkt_len + QUEUE_BUFFER_CHARGE;
    deliver_admitted(engine, sock, burst, count);
    return (length + count < queue->depth && room > 0) ||
           (sock->is_clients && !engine->shared->stepper) || load_relaxed(&sock->readyfds) > 0;
}

FLATTEN NOINLINE bool sched_queue_serve(struct engine *engine, struct sched_queue *queue)
{
    bool needs_poller = true;

    if (queue->sock)
        needs_poller = serve_socket(engine, queue);
    else
        serve_port(engine, queue, (unsigned)(queue - engine->classifier->sched_queues));
    if (queue->scheduler.waiting)
        return needs_poller;
    engine->classifier->busy_sched_queues &= ~bit_of(engine, queue);
    return false;
}

struct packet_list sched_queue_close(struct engine *engine, struct sock *sock)
{
    struct queue *ring = sock_rx(sock, engine->queue);
    struct sched_queue *queue = &engine->classifier->sched_queues[ring->sched_queue];

    if (!ring->sched_queue)
        return (struct packet_list){0};
    ring->sched_queue = 0;
    crash_barrier();
    queue->sock = NULL;
    queue->overflow = (struct overflow){0};
    engine->classifier->busy_sched_queues &= ~bit_of(engine, queue);
    return scheduler_empty(&queue->scheduler);
}

void sched_queue_repair(struct engine *engine, struct sched_queue *queue)
{
    /* It was changing hands, and so is empty. */
    if (queue->sock && !sock_rx(queue->sock, engine->queue)->sched_queue)
        queue->sock = NULL;
    scheduler_repair(&queue->scheduler);
    engine->classifier->busy_sched_queues &= ~bit_of(engine, queue);
    if (queue->scheduler.waiting)
        engine->classifier->busy_sched_queues |= bit_of(engine, queue);
}
