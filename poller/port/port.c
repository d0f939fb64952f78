/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/port.h"

#include "poller/engine.h"
#include "poller/port/af_packet.h"

#include <rte_ethdev.h>

unsigned port_receive(struct engine *engine, unsigned port, struct rte_mbuf *frames[BURST])
{
    const struct port *device = &engine->shared->ports[port];
    struct port_counters *counters = &engine->ports[port].counters;

    if (unlikely(!device->attached))
        return 0;

    unsigned count = rte_eth_rx_burst(device->id, engine->queue, frames, BURST);

    for (unsigned i = 0; i < count; i++) {
        if (unlikely(device->clip_over && frames[i]->pkt_len > device->clip_over))
            af_packet_restore(device->signal_fd, frames[i]);
        counters->rx_packets++;
        counters->rx_bytes += frames[i]->pkt_len;
    }
    return count;
}

void port_send(struct engine *engine, unsigned port, struct rte_mbuf *frame)
{
    const struct port *device = &engine->shared->ports[port];
    struct port_queue *queue = &engine->ports[port];

    if (unlikely(port_backlog(queue) == PORT_BACKLOG_SIZE))
        drop(&engine->drops, DROP_PORT_FULL, frame);
    else if (device->needs_prepare && rte_eth_tx_prepare(device->id, engine->queue, &frame, 1) != 1)
        drop(&engine->drops, DROP_PORT_REFUSED, frame);
    else
        queue->backlog[queue->tail++ % PORT_BACKLOG_SIZE] = frame;
}

static uint64_t bytes_in(struct rte_mbuf *const *frames, unsigned count)
{
    uint64_t bytes = 0;

    for (unsigned i = 0; i < count; i++)
        bytes += frames[i]->pkt_len;
    return bytes;
}

/* False if the device is full. */
static bool send_one_burst(struct engine *engine, uint16_t id, struct port_queue *queue)
{
    unsigned first = queue->head % PORT_BACKLOG_SIZE;
    unsigned count =
        RTE_MIN(RTE_MIN(port_backlog(queue), PORT_BACKLOG_SIZE - first), (unsigned)BURST);
    struct rte_mbuf **frames = &queue->backlog[first];
    uint64_t bytes = bytes_in(frames, count); /* while the frames are still ours */
    unsigned sent = rte_eth_tx_burst(id, engine->queue, frames, (uint16_t)count);

    queue->head += sent;
    queue->counters.tx_packets += sent;
    queue->counters.tx_bytes += bytes - bytes_in(frames + sent, count - sent);
    return sent == count;
}

void port_flush(struct engine *engine, unsigned port)
{
    const struct port *device = &engine->shared->ports[port];
    struct port_queue *queue = &engine->ports[port];

    while (port_backlog(queue) > 0) {
        if (unlikely(!device->attached || device->link == LINK_DOWN))
            drop(&engine->drops, DROP_LINK_DOWN, queue->backlog[queue->head++ % PORT_BACKLOG_SIZE]);
        else if (!send_one_burst(engine, device->id, queue))
            return;
    }
    queue->head = queue->tail = 0; /* keeps to the same few cache lines */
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

    if (device->attached && device->reaps_on_send)
        rte_eth_tx_burst(device->id, engine->queue, engine->ports[port].backlog, 0);
}
