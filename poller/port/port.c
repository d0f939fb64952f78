/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/port.h"

#include "poller/base/dpdk.h"
#include "poller/bpf/rules.h"
#include "poller/port/tpacket_io.h"
#include "poller/port/xdp_io.h"
#include "poller/shm/tap.h"

#include <pthread.h>

/* Cancellation must not end the holder of the engine's lock. */
static unsigned burst_uncancelled(__typeof__(rte_eth_rx_burst) *burst, uint16_t port,
                                  uint16_t queue, struct rte_mbuf **frames, unsigned count)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    count = burst(port, queue, frames, (uint16_t)count);
    pthread_setcancelstate(cancel_state, NULL);
    return count;
}

/* See struct xdp_port for what comes by the packet sockets. */
static unsigned receive_beside_xdp(struct engine *engine, const struct port *device,
                                   struct rte_mbuf *frames[BURST])
{
    const struct mac_address *mac = &engine->shared->interfaces.entries[device->interface].mac;
    /* Half of the burst is kept for the AF_XDP queues, unless they stay empty. */
    bool has_all = (device->modes & PORT_GENERIC_XDP) || !load_relaxed(&device->rings->is_bound);
    unsigned count =
        tpacket_receive(device, engine->queue, &engine->drops, frames, has_all ? BURST : BURST / 2);

    for (unsigned i = 0; i < count; i++)
        if (is_diverted(rte_pktmbuf_mtod(frames[i], __u8 *)))
            memcpy(rte_pktmbuf_mtod(frames[i], void *), mac, sizeof(*mac));
    return count;
}

static NOINLINE FLATTEN unsigned rx_burst(struct engine *engine, struct port *device,
                                          struct rte_mbuf *frames[BURST])
{
    enum port_io io = load_relaxed(&device->io);

    if (io == PORT_IO_XDP) {
        unsigned count =
            device->rings->packet_count ? receive_beside_xdp(engine, device, frames) : 0;

        return count +
               xdp_receive(device, engine->queue, &engine->drops, frames + count, BURST - count);
    }
    if (io == PORT_IO_PACKET)
        return tpacket_receive(device, engine->queue, &engine->drops, frames, BURST);

    unsigned count =
        burst_uncancelled(dpdk.rte_eth_rx_burst, device->id, engine->queue, frames, BURST);

    if (count > 0 && io == PORT_IO_CANCELLABLE_UNTIL_RX)
        store_relaxed(&device->io, PORT_IO_ETHDEV);
    return count;
}

unsigned port_receive(struct engine *engine, unsigned port, struct rte_mbuf *frames[BURST])
{
    struct port *device = &engine->shared->ports[port];

    if (unlikely(!device->attached))
        return 0;

    unsigned count = load_relaxed(&device->io) == PORT_IO_ETHDEV
                         ? dpdk.rte_eth_rx_burst(device->id, engine->queue, frames, BURST)
                         : rx_burst(engine, device, frames);

    if (count == 0)
        return 0;

    struct port_counters *counters = &engine->ports[port].counters;
    uint64_t bytes = 0;

    for (unsigned i = 0; i < count; i++)
        bytes += frames[i]->pkt_len;
    /* The link may be back before the control thread knows. Replies then wait for its verdict. */
    if (unlikely(device->link == LINK_DOWN) && !device->rings)
        __atomic_store_n(&device->link, LINK_STARTING, __ATOMIC_RELAXED);
    stat_add(&counters->rx_packets, count);
    stat_add(&counters->rx_bytes, bytes);
    if (unlikely(engine->tap))
        tap_frames(engine->tap, port, TAP_IN, frames, count);
    return count;
}

NOINLINE void port_drop(struct engine *engine, unsigned port, enum drop_reason reason,
                        struct rte_mbuf *frame)
{
    if (engine->tap)
        tap_mark(engine->tap, port, TAP_OUT, frame);
    drop(&engine->drops, reason, frame);
}

static void add_to_backlog(struct engine *engine, unsigned port, struct rte_mbuf *const *frames,
                           unsigned count)
{
    struct port_queue *queue = &engine->ports[port];
    struct rte_mbuf **end = queue->backlog + queue->length;
    uint64_t bytes = 0;

    for (unsigned i = 0; i < count; i++) {
        bytes += frames[i]->pkt_len;
        end[i] = frames[i];
    }
    crash_barrier();
    queue->length += count;
    stat_add(&queue->counters.tx_packets, count);
    stat_add(&queue->counters.tx_bytes, bytes);
    engine->backlogged_ports |= 1U << port;
}

NOINLINE void port_send(struct engine *engine, unsigned port, struct rte_mbuf *frame)
{
    const struct port *device = &engine->shared->ports[port];

    if (unlikely(port_backlog(&engine->ports[port]) == PORT_BACKLOG_SIZE)) {
        port_drop(engine, port, DROP_PORT_FULL, frame);
    } else if (device->needs_prepare && device->attached &&
               dpdk.rte_eth_tx_prepare(device->id, engine->queue, &frame, 1) == 0) {
        port_drop(engine, port, DROP_PORT_REFUSED, frame);
    } else {
        if (unlikely(engine->tap))
            tap_frames(engine->tap, port, TAP_OUT, &frame, 1);
        add_to_backlog(engine, port, &frame, 1);
    }
}

void port_send_burst(struct engine *engine, unsigned port, struct rte_mbuf **frames, unsigned count)
{
    if (likely(!engine->shared->ports[port].needs_prepare && !engine->tap)) {
        add_to_backlog(engine, port, frames, count);
        return;
    }
    for (unsigned i = 0; i < count; i++)
        port_send(engine, port, frames[i]);
}

/* By the packet socket: while AF_XDP has no queue, or a frame that is too long for it. */
static NOINLINE unsigned send_beside_xdp(const struct engine *engine, const struct port *device,
                                         struct rte_mbuf **frames, unsigned count)
{
    if (xdp_kick(device, engine->queue) > 0)
        return 0; /* earlier frames go first */
    for (unsigned i = 0; i < count; i++)
        xdp_finish_checksum(frames[i]);
    return tpacket_send(device, engine->queue, frames, count);
}

static unsigned tx_burst(const struct engine *engine, const struct port *device,
                         struct rte_mbuf **frames, unsigned count)
{
    switch (load_relaxed(&device->io)) {
    case PORT_IO_ETHDEV:
        return dpdk.rte_eth_tx_burst(device->id, engine->queue, frames, (uint16_t)count);
    case PORT_IO_XDP:
        if (likely(load_acquire(&device->rings->is_bound) &&
                   frames[0]->data_len <= device->rings->longest))
            return xdp_enqueue(device, engine->queue, frames, count);
        return send_beside_xdp(engine, device, frames, count);
    case PORT_IO_PACKET:
        return tpacket_send(device, engine->queue, frames, count);
    default:
        return burst_uncancelled(dpdk.rte_eth_tx_burst, device->id, engine->queue, frames, count);
    }
}

static void set_flushing(struct port_queue *queue, bool is_flushing)
{
    crash_barrier();
    queue->is_flushing = is_flushing;
    crash_barrier();
}

static NOINLINE void drop_backlog(struct engine *engine, unsigned port)
{
    struct port_queue *queue = &engine->ports[port];

    for (unsigned i = 0; i < queue->length; i++) {
        stat_add(&queue->counters.tx_packets, -UINT64_C(1));
        stat_add(&queue->counters.tx_bytes, -(uint64_t)queue->backlog[i]->pkt_len);
        port_drop(engine, port, DROP_LINK_DOWN, queue->backlog[i]);
    }
    queue->length = 0;
}

/* Goes on after the backlog's first `sent` frames, for as long as the device takes any. */
static NOINLINE FLATTEN void flush_rest(struct engine *engine, unsigned port, unsigned sent)
{
    const struct port *device = &engine->shared->ports[port];
    struct port_queue *queue = &engine->ports[port];
    bool is_down = device->link == LINK_DOWN;

    set_flushing(queue, true);
    if (unlikely(!device->attached || is_down))
        drop_backlog(engine, port);
    for (unsigned more = 1; sent < queue->length && more > 0; sent += more)
        more = tx_burst(engine, device, queue->backlog + sent, queue->length - sent);
    queue->length -= sent;
    if (unlikely(queue->length > 0 && sent > 0))
        memmove(queue->backlog, queue->backlog + sent, queue->length * sizeof(void *));
    set_flushing(queue, false);

    bool needs_kick =
        device->xdp && device->attached && xdp_kick(device, engine->queue) > 0 && !is_down;

    if (queue->length == 0 && !needs_kick)
        engine->backlogged_ports &= ~(1U << port);
}

void port_flush(struct engine *engine, unsigned port)
{
    const struct port *device = &engine->shared->ports[port];
    struct port_queue *queue = &engine->ports[port];
    unsigned sent = 0;

    if (load_relaxed(&device->io) == PORT_IO_ETHDEV &&
        likely(device->attached && device->link != LINK_DOWN && queue->length > 0)) {
        set_flushing(queue, true);
        sent = dpdk.rte_eth_tx_burst(device->id, engine->queue, queue->backlog,
                                     (uint16_t)queue->length);
        if (likely(sent == queue->length)) {
            queue->length = 0;
            set_flushing(queue, false);
            engine->backlogged_ports &= ~(1U << port);
            return;
        }
    }
    flush_rest(engine, port, sent);
}

bool port_make_room(struct engine *engine, unsigned port)
{
    if (unlikely(engine->shared->ports[port].link == LINK_STARTING))
        return false;
    if (likely(port_backlog(&engine->ports[port]) < BURST))
        return true;
    flush_rest(engine, port, 0);
    return port_backlog(&engine->ports[port]) < BURST;
}

void port_reap(struct engine *engine, unsigned port)
{
    const struct port *device = &engine->shared->ports[port];

    if (!device->attached)
        return;
    if (device->xdp)
        xdp_complete(device, engine->queue);
    else if (device->reaps_on_send)
        tx_burst(engine, device, engine->ports[port].backlog, 0);
}

bool port_has_sent_all(struct engine *engine, unsigned port)
{
    const struct port *device = &engine->shared->ports[port];

    if (!(device->modes & PORT_ZERO_COPY) || !device->attached || device->link == LINK_DOWN)
        return true;
    xdp_kick(device, engine->queue);
    return xdp_unsent(device, engine->queue) == 0;
}

void port_repair(struct engine *engine, unsigned port)
{
    struct port *device = &engine->shared->ports[port];
    struct port_queue *queue = &engine->ports[port];

    if (device->is_on_pci) {
        device->attached = false;
        device->needs_restart = true;
    }
    if (device->attached && device->rings && device->rings->xdp_count > 0)
        xdp_repair(device, engine->queue);
    if (device->attached && device->rings && device->rings->packet_count > 0)
        tpacket_repair(device, engine->queue);
    if (queue->is_flushing) {
        stat_add(&engine->drops.count[DROP_PROCESS_DIED], queue->length);
        queue->length = 0;
        set_flushing(queue, false);
    }
    engine->backlogged_ports |= 1U << port;
}
