/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/port.h"

#include "poller/port/tpacket.h"
#include "poller/port/xdp.h"
#include "poller/shm/engine.h"
#include "poller/shm/tap.h"

#include <pthread.h>
#include <rte_ethdev.h>

/* For a driver that calls a cancellation point, which must not end the lock's holder. */
static NOINLINE unsigned burst_uncancelled(__typeof__(rte_eth_rx_burst) *burst, uint16_t port,
                                           uint16_t queue, struct rte_mbuf **frames, unsigned count)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    count = burst(port, queue, frames, (uint16_t)count);
    pthread_setcancelstate(cancel_state, NULL);
    return count;
}

static unsigned receive_burst(struct engine *engine, const struct port *device,
                              struct rte_mbuf *frames[BURST])
{
    if (device->xdp)
        return xdp_receive(device->xdp, engine->queue, &engine->drops, frames);
    if (device->tpacket)
        return tpacket_receive(device->tpacket, engine->queue, &engine->drops, frames, BURST);
    if (device->rx_may_cancel)
        return burst_uncancelled(rte_eth_rx_burst, device->id, engine->queue, frames, BURST);
    return rte_eth_rx_burst(device->id, engine->queue, frames, BURST);
}

static unsigned transmit_burst(const struct engine *engine, const struct port *device,
                               struct rte_mbuf **frames, unsigned count)
{
    if (device->xdp)
        return queues_send(&device->xdp->queues, engine->queue, frames, count);
    if (device->tpacket)
        return tpacket_send(device->tpacket, engine->queue, frames, count);
    if (device->tx_may_cancel)
        return burst_uncancelled(rte_eth_tx_burst, device->id, engine->queue, frames, count);
    return rte_eth_tx_burst(device->id, engine->queue, frames, (uint16_t)count);
}

unsigned port_receive(struct engine *engine, unsigned port, struct rte_mbuf *frames[BURST])
{
    const struct port *device = &engine->shared->ports[port];
    struct port_counters *counters = &engine->ports[port].counters;

    if (unlikely(!device->attached))
        return 0;

    unsigned count = receive_burst(engine, device, frames);

    if (count == 0)
        return 0;

    uint64_t bytes = 0;

    for (unsigned i = 0; i < count; i++)
        bytes += frames[i]->pkt_len;
    if (unlikely(engine->tap))
        tap_frames(engine->tap, port, TAP_IN, frames, count);
    counters->rx_packets += count;
    counters->rx_bytes += bytes;
    return count;
}

NOINLINE void port_drop(struct engine *engine, unsigned port, enum drop_reason reason,
                        struct rte_mbuf *frame)
{
    if (engine->tap)
        tap_mark(engine->tap, port, TAP_OUT, frame);
    drop(&engine->drops, reason, frame);
}

static bool prepare(const struct engine *engine, const struct port *device, struct rte_mbuf *frame)
{
    return rte_eth_tx_prepare(device->id, engine->queue, &frame, 1) == 1;
}

void port_send(struct engine *engine, unsigned port, struct rte_mbuf *frame)
{
    const struct port *device = &engine->shared->ports[port];
    struct port_queue *queue = &engine->ports[port];

    if (unlikely(port_backlog(queue) == PORT_BACKLOG_SIZE)) {
        port_drop(engine, port, DROP_PORT_FULL, frame);
    } else if (device->needs_prepare && !prepare(engine, device, frame)) {
        port_drop(engine, port, DROP_PORT_REFUSED, frame);
    } else {
        if (unlikely(engine->tap))
            tap_frames(engine->tap, port, TAP_OUT, &(struct rte_mbuf *){frame}, 1);
        queue->counters.tx_packets++;
        queue->counters.tx_bytes += frame->pkt_len;
        queue->backlog[queue->tail++ % PORT_BACKLOG_SIZE] = frame;
        engine->backlogged_ports |= 1U << port;
    }
}

void port_send_burst(struct engine *engine, unsigned port, struct rte_mbuf **frames, unsigned count)
{
    struct port_queue *queue = &engine->ports[port];
    uint32_t tail = queue->tail;
    uint64_t bytes = 0;

    if (engine->shared->ports[port].needs_prepare || unlikely(engine->tap)) {
        for (unsigned i = 0; i < count; i++)
            port_send(engine, port, frames[i]);
        return;
    }
    for (unsigned i = 0; i < count; i++) {
        bytes += frames[i]->pkt_len;
        queue->backlog[tail++ % PORT_BACKLOG_SIZE] = frames[i];
    }
    queue->tail = tail;
    queue->counters.tx_packets += count;
    queue->counters.tx_bytes += bytes;
    engine->backlogged_ports |= 1U << port;
}

static NOINLINE void drop_backlog(struct engine *engine, unsigned port)
{
    struct port_queue *queue = &engine->ports[port];

    while (port_backlog(queue) > 0) {
        struct rte_mbuf *frame = queue->backlog[queue->head++ % PORT_BACKLOG_SIZE];

        queue->counters.tx_packets--;
        queue->counters.tx_bytes -= frame->pkt_len;
        port_drop(engine, port, DROP_LINK_DOWN, frame);
    }
}

void port_flush(struct engine *engine, unsigned port)
{
    const struct port *device = &engine->shared->ports[port];
    struct port_queue *queue = &engine->ports[port];

    if (unlikely(!device->attached || device->link == LINK_DOWN))
        drop_backlog(engine, port);
    while (port_backlog(queue) > 0) {
        unsigned first = queue->head % PORT_BACKLOG_SIZE;
        unsigned count = RTE_MIN(port_backlog(queue), PORT_BACKLOG_SIZE - first);
        unsigned sent = transmit_burst(engine, device, &queue->backlog[first], count);

        if (sent == 0)
            break;
        queue->head += sent;
    }
    if ((device->xdp && device->attached && !queues_push(&device->xdp->queues, engine->queue) &&
         device->link != LINK_DOWN) ||
        port_backlog(queue) > 0)
        return;
    queue->head = queue->tail = 0; /* keeps to the same few cache lines */
    engine->backlogged_ports &= ~(1U << port);
}

bool port_make_room(struct engine *engine, unsigned port)
{
    if (unlikely(engine->shared->ports[port].link == LINK_STARTING))
        return false;
    if (likely(port_backlog(&engine->ports[port]) < BURST))
        return true;
    port_flush(engine, port);
    return port_backlog(&engine->ports[port]) < BURST;
}

void port_reap(struct engine *engine, unsigned port)
{
    const struct port *device = &engine->shared->ports[port];

    if (!device->attached)
        return;
    if (device->xdp)
        queues_reap(&device->xdp->queues, engine->queue);
    else if (device->reaps_on_send)
        transmit_burst(engine, device, engine->ports[port].backlog, 0);
}
