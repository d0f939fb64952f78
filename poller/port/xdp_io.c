/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A process may be killed at any instruction here. One store of a ring's index passes buffers to
 * the kernel or takes them back, and their marks change just before it. So xdp_repair() can put
 * the marks right: it finds the buffers that were being taken still in their ring, and those that
 * were being given by the cursor's `handing`, which names the ring and where they end in it.
 */
#include "poller/port/xdp_io.h"

#include "poller/shm/holder.h"
#include "poller/shm/packet.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* In the high half of `handing`: this, or HANDING_FILL and the queue's number added. */
enum { HANDING_TX = 1, HANDING_FILL };

static uint64_t *address_at(const struct xdp_ring *ring, uint32_t index)
{
    return (uint64_t *)ring->entries + (index & ring->mask);
}

static struct xdp_desc *descriptor_at(const struct xdp_ring *ring, uint32_t index)
{
    return (struct xdp_desc *)ring->entries + (index & ring->mask);
}

/* A buffer's UMEM address is its mbuf's offset. The high bits have the data's offset from there. */
static uint64_t address_of(const struct port_rings *rings, const struct rte_mbuf *mbuf)
{
    return (uint64_t)((const char *)mbuf - rings->umem);
}

static struct rte_mbuf *mbuf_at(const struct port_rings *rings, uint64_t address)
{
    return (struct rte_mbuf *)(rings->umem + (address & XSK_UNALIGNED_BUF_ADDR_MASK));
}

/* For buffers whose entries have been written behind the ring's producer index. */
static void hand_to_kernel(const struct port *port, unsigned engine, uint64_t which,
                           const struct xdp_ring *ring, struct rte_mbuf *const *mbufs,
                           unsigned count)
{
    uint32_t end = load_relaxed(ring->producer) + count;
    uint16_t mark = xdp_mark(port);

    store_release(&port->rings->cursors[engine].handing, which << 32 | end);
    crash_barrier();
    for (unsigned i = 0; i < count; i++)
        mbufs[i]->port = mark;
    store_release(ring->producer, end);
}

int xdp_refill(const struct port *port, unsigned queue, unsigned count)
{
    const struct port_rings *rings = port->rings;
    const struct xdp_ring *fill = &files_of(port)->queues[queue].fill;
    uint32_t first = load_relaxed(fill->producer); /* it has room for twice the buffers */
    struct rte_mbuf *fresh[BURST];

    if (unlikely(packet_alloc_burst(rings->pool, fresh, count) < 0))
        return -ENOMEM;
    for (unsigned i = 0; i < count; i++)
        *address_at(fill, first + i) = address_of(rings, fresh[i]);
    hand_to_kernel(port, likely(queue < rings->engines) ? queue : queue % rings->engines,
                   HANDING_FILL + queue, fill, fresh, count);
    return 0;
}

static unsigned receive_from(const struct port *port, unsigned number, struct rte_mbuf **frames,
                             unsigned room)
{
    const struct port_rings *rings = port->rings;
    const struct xdp_queue *queue = &files_of(port)->queues[number];
    uint32_t first = load_relaxed(queue->rx.consumer);
    uint32_t lacking = first + rings->rx_size - load_relaxed(queue->fill.producer);

    /* What the last poll took is replaced only now, so that its frames did not wait for that. */
    if (lacking > 0 && unlikely(xdp_refill(port, number, RTE_MIN(lacking, (uint32_t)BURST)) < 0))
        return 0;

    uint32_t count = load_acquire(queue->rx.producer) - first;

    if (count == 0)
        return 0;
    count = RTE_MIN(count, room);
    for (unsigned i = 0; i < count; i++) {
        const struct xdp_desc *entry = descriptor_at(&queue->rx, first + i);
        struct rte_mbuf *frame = frames[i] = mbuf_at(rings, entry->addr);

        frame->port = RTE_MBUF_PORT_INVALID;
        frame->data_off =
            (uint16_t)((char *)frame + (entry->addr >> XSK_UNALIGNED_BUF_OFFSET_SHIFT) -
                       (char *)frame->buf_addr);
        frame->pkt_len = frame->data_len = (uint16_t)entry->len;
    }
    store_release(queue->rx.consumer, first + count);
    crash_barrier();
    return count;
}

unsigned xdp_receive(const struct port *port, unsigned engine, struct rte_mbuf **frames,
                     unsigned room)
{
    struct port_rings *rings = port->rings;
    unsigned *next = &rings->cursors[engine].next_queue;
    unsigned first = *next;
    unsigned count = 0;

    do {
        count += receive_from(port, *next, frames + count, room - count);
        *next = *next + rings->engines < rings->xdp_count ? *next + rings->engines : engine;
    } while (*next != first && count < room);
    return count;
}

void xdp_complete(const struct port *port, unsigned engine)
{
    const struct xdp_ring *done = &files_of(port)->queues[engine].completion;
    struct rte_mbuf *frames[BURST];

    for (unsigned count; (count = xdp_ring_length(done)) > 0;) {
        uint32_t first = load_relaxed(done->consumer);

        count = RTE_MIN(count, (unsigned)BURST);
        for (unsigned i = 0; i < count; i++) {
            frames[i] = mbuf_at(port->rings, *address_at(done, first + i));
            frames[i]->port = RTE_MBUF_PORT_INVALID;
        }
        store_release(done->consumer, first + count);
        crash_barrier();
        packet_free_burst(frames, count);
    }
}

unsigned xdp_enqueue(const struct port *port, unsigned engine, struct rte_mbuf *const *frames,
                     unsigned count)
{
    const struct xdp_ring *tx = &files_of(port)->queues[engine].tx;
    uint32_t first = load_relaxed(tx->producer);

    count = RTE_MIN(count, XDP_TX_RING_SIZE - xdp_ring_length(tx));
    for (unsigned i = 0; i < count; i++) {
        uint64_t offset = (uint64_t)(rte_pktmbuf_mtod(frames[i], char *) - (char *)frames[i]);

        *descriptor_at(tx, first + i) = (struct xdp_desc){
            .addr = address_of(port->rings, frames[i]) | offset << XSK_UNALIGNED_BUF_OFFSET_SHIFT,
            .len = frames[i]->pkt_len};
    }
    hand_to_kernel(port, engine, HANDING_TX, tx, frames, count);
    return count;
}

/* In copy mode the system call itself sends, and only some frames each time. */
unsigned xdp_kick(const struct port *port, unsigned engine)
{
    const struct port_files *files = files_of(port);
    const struct xdp_ring *tx = &files->queues[engine].tx;
    uint32_t left = xdp_ring_length(tx);

    for (uint32_t before = 0; left != 0 && left != before; left = xdp_ring_length(tx)) {
        before = left;
        if (syscall(SYS_sendto, files->fds[engine], NULL, 0L, MSG_DONTWAIT, NULL, 0) < 0 &&
            errno == EBUSY)
            atomic_fetch_add(&port->rings->cursors[engine].refused, 1);
        xdp_complete(port, engine);
    }
    return left;
}

/* Each entry of a ring begins with its buffer's address. */
static void set_marks(const struct port *port, const struct xdp_ring *ring, size_t entry_size,
                      uint32_t first, uint32_t end, uint16_t mark)
{
    for (uint32_t i = first; i != end && end - first <= ring->mask + 1; i++) {
        const uint64_t *address = (void *)((char *)ring->entries + (i & ring->mask) * entry_size);

        mbuf_at(port->rings, *address)->port = mark;
    }
}

static void mark_contents(const struct port *port, const struct xdp_ring *ring, size_t entry_size)
{
    set_marks(port, ring, entry_size, load_relaxed(ring->consumer), load_acquire(ring->producer),
              xdp_mark(port));
}

void xdp_repair(const struct port *port, unsigned engine)
{
    const struct xdp_queue *queues = files_of(port)->queues;
    struct ring_cursor *cursor = &port->rings->cursors[engine];
    uint64_t handing = load_relaxed(&cursor->handing);
    uint32_t which = (uint32_t)(handing >> 32);

    if (which != 0) {
        const struct xdp_ring *ring =
            which == HANDING_TX ? &queues[engine].tx : &queues[which - HANDING_FILL].fill;

        set_marks(port, ring, which == HANDING_TX ? sizeof(struct xdp_desc) : sizeof(uint64_t),
                  load_relaxed(ring->producer), (uint32_t)handing, RTE_MBUF_PORT_INVALID);
    }
    store_relaxed(&cursor->handing, 0);
    for (unsigned i = engine; i < port->rings->xdp_count; i += port->rings->engines)
        mark_contents(port, &queues[i].rx, sizeof(struct xdp_desc));
    mark_contents(port, &queues[engine].completion, sizeof(uint64_t));
}
