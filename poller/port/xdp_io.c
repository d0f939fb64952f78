/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A process may be killed at any instruction here. One store of a ring's index passes buffers to
 * the kernel or takes them back, and their marks change just before it. So xdp_repair() can put
 * the marks right: it finds the buffers that were being taken still in their ring, and those that
 * were being given by the cursor's `handing`, which names the ring and where they end in it.
 */
#include "poller/port/xdp_io.h"

#include "poller/port/xdp_uapi.h"
#include "poller/shm/holder.h"
#include "poller/shm/packet.h"
#include "poller/shm/pool.h"

#include <rte_ip.h>
#include <rte_udp.h>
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

/* A buffer's UMEM address is that of its mempool header. */
static char *start_of(const struct rte_mbuf *mbuf)
{
    return (char *)mbuf - RTE_CACHE_LINE_SIZE;
}

static uint64_t address_of(const struct port_rings *rings, const struct rte_mbuf *mbuf)
{
    return (uint64_t)(start_of(mbuf) - rings->umem);
}

static struct rte_mbuf *mbuf_at(const struct port_rings *rings, uint64_t address)
{
    return (void *)(rings->umem + (address & XSK_UNALIGNED_BUF_ADDR_MASK) + RTE_CACHE_LINE_SIZE);
}

/* An address's high bits have the data's offset from the buffer's start. */
static uint32_t offset_in(uint64_t address)
{
    return (uint32_t)(address >> XSK_UNALIGNED_BUF_OFFSET_SHIFT);
}

static uint32_t data_offset(const struct rte_mbuf *frame)
{
    return POOL_HEADER_ROOM - RTE_PKTMBUF_HEADROOM + frame->data_off;
}

/* For buffers whose entries have been written behind the ring's producer index, up to `end`. */
static void hand_to_kernel(const struct port *port, unsigned engine, uint64_t which,
                           const struct xdp_ring *ring, uint32_t end, struct rte_mbuf *const *mbufs,
                           unsigned count)
{
    uint16_t mark = xdp_mark(port);

    store_release(&port->rings->cursors[engine].handing, which << 32 | end);
    crash_barrier();
    for (unsigned i = 0; i < count; i++)
        mbufs[i]->port = mark;
    store_release(ring->producer, end);
}

/* ---- Receiving ---- */

int xdp_refill(const struct port *port, unsigned queue, unsigned count)
{
    const struct port_rings *rings = port->rings;
    const struct xdp_ring *fill = &files_of(port)->queues[queue].fill;
    struct rte_mbuf *fresh[BURST];

    for (unsigned part; count > 0; count -= part) {
        uint32_t first = load_relaxed(fill->producer);

        part = RTE_MIN(count, (unsigned)BURST);
        if (unlikely(packet_alloc_burst(rings->pool, fresh, part) < 0))
            return -ENOMEM;
        for (unsigned i = 0; i < part; i++)
            *address_at(fill, first + i) = address_of(rings, fresh[i]);
        hand_to_kernel(port, likely(queue < rings->engines) ? queue : queue % rings->engines,
                       HANDING_FILL + queue, fill, first + part, fresh, part);
    }
    return 0;
}

void xdp_fill_staging(const struct port *port, unsigned queue)
{
    const struct port_rings *rings = port->rings;
    const struct xdp_ring *fill = &files_of(port)->queues[queue].fill;

    for (unsigned i = 0; i < rings->rx_size; i++)
        *address_at(fill, i) = i * (rings->staging_size / rings->rx_size);
    store_release(fill->producer, rings->rx_size);
}

/*
 * Returns how many descriptors wait. What the last poll took is replaced only now, so that its
 * frames did not wait for that.
 */
static uint32_t refill_and_look(const struct port *port, unsigned number)
{
    const struct xdp_queue *queue = &files_of(port)->queues[number];
    uint32_t first = load_relaxed(queue->rx.consumer);
    uint32_t lacking = first + port->rings->fill_size - load_relaxed(queue->fill.producer);

    if (lacking > 0 && unlikely(xdp_refill(port, number, lacking) < 0))
        return 0;
    return load_acquire(queue->rx.producer) - first;
}

/* Takes the next descriptors' buffers, which are the pool's. */
static void take_buffers(const struct port_rings *rings, const struct xdp_ring *rx,
                         struct rte_mbuf **mbufs, unsigned count)
{
    uint32_t first = load_relaxed(rx->consumer);

    for (unsigned i = 0; i < count; i++) {
        const struct xdp_desc *entry = descriptor_at(rx, first + i);
        struct rte_mbuf *mbuf = mbufs[i] = mbuf_at(rings, entry->addr);

        mbuf->port = RTE_MBUF_PORT_INVALID;
        mbuf->data_off =
            (uint16_t)(offset_in(entry->addr) - POOL_HEADER_ROOM + RTE_PKTMBUF_HEADROOM);
        mbuf->pkt_len = mbuf->data_len = (uint16_t)entry->len;
    }
    store_release(rx->consumer, first + count);
    crash_barrier();
}

/* How many descriptors the next frame has. The kernel shows all of them at once. */
static unsigned count_chunks(const struct xdp_ring *rx)
{
    uint32_t first = load_relaxed(rx->consumer);
    unsigned count = 1;

    while (count < BURST && (descriptor_at(rx, first + count - 1)->options & XSK_DESC_CONTINUES))
        count++;
    return count;
}

/* A buffer is as long as the MTU, so the first has room for the others. NULL if buffers are short.
 */
static struct rte_mbuf *join_chunks(const struct port_rings *rings, const struct xdp_ring *rx)
{
    unsigned count = count_chunks(rx);
    struct rte_mbuf *chunks[BURST];
    int result = 0;

    take_buffers(rings, rx, chunks, count);
    for (unsigned i = 1; i < count && result == 0; i++)
        result = packet_append(chunks[0], rte_pktmbuf_mtod(chunks[i], void *), chunks[i]->data_len);
    packet_free_burst(chunks + (result == 0), count - (result == 0));
    return result == 0 ? chunks[0] : NULL;
}

/* The fill ring's index follows from the RX ring's, so a death between the two does no harm. */
static void return_staging(const struct port_rings *rings, const struct xdp_queue *queue)
{
    uint32_t end = load_relaxed(queue->rx.consumer) + rings->rx_size;

    if (load_relaxed(queue->fill.producer) != end)
        store_release(queue->fill.producer, end);
}

/* NULL if buffers are short. */
static struct rte_mbuf *copy_from_staging(const struct port *port, unsigned number)
{
    const struct port_rings *rings = port->rings;
    const struct xdp_queue *queue = &files_of(port)->queues[number];
    const uint8_t *area = (uint8_t *)xdp_staging_of(rings, number);
    uint32_t first = load_relaxed(queue->rx.consumer);
    uint32_t end = first + count_chunks(&queue->rx);
    struct rte_mbuf *frame = packet_alloc(rings->pool);

    for (uint32_t i = first; i != end; i++) {
        const struct xdp_desc *entry = descriptor_at(&queue->rx, i);

        if (frame && packet_append(frame, area + entry->addr, entry->len) < 0) {
            packet_free(frame);
            frame = NULL;
        }
        *address_at(&queue->fill, i + rings->rx_size) = entry->addr;
    }
    store_release(queue->rx.consumer, end);
    return frame;
}

/* For a queue with a staging area, or whose frames may have several buffers. */
static NOINLINE unsigned receive_singly(const struct port *port, unsigned number,
                                        struct drop_counters *drops, struct rte_mbuf **frames,
                                        unsigned room)
{
    const struct port_rings *rings = port->rings;
    const struct xdp_queue *queue = &files_of(port)->queues[number];
    bool is_staged = number >= rings->pool_queues;
    unsigned count = 0;

    if (!is_staged && refill_and_look(port, number) == 0)
        return 0;
    for (unsigned i = 0; i < room && xdp_ring_length(&queue->rx) > 0; i++) {
        frames[count] =
            is_staged ? copy_from_staging(port, number) : join_chunks(rings, &queue->rx);
        if (likely(frames[count]))
            count++;
        else
            drop(drops, DROP_NO_BUFFER, NULL);
    }
    if (is_staged)
        return_staging(rings, queue);
    return count;
}

static unsigned receive_from(const struct port *port, unsigned number, struct drop_counters *drops,
                             struct rte_mbuf **frames, unsigned room)
{
    if (unlikely(number >= port->rings->whole_queues))
        return receive_singly(port, number, drops, frames, room);

    unsigned count = RTE_MIN(refill_and_look(port, number), room);

    if (count > 0)
        take_buffers(port->rings, &files_of(port)->queues[number].rx, frames, count);
    return count;
}

unsigned xdp_receive(const struct port *port, unsigned engine, struct drop_counters *drops,
                     struct rte_mbuf **frames, unsigned room)
{
    struct port_rings *rings = port->rings;
    struct ring_cursor *cursor = &rings->cursors[engine];
    unsigned *next = &cursor->next_queue;
    unsigned first = *next;
    unsigned count = 0;

    do {
        unsigned more = receive_from(port, *next, drops, frames + count, room - count);

        if (more > 0)
            cursor->busy_queue = *next;
        count += more;
        *next = *next + rings->engines < rings->xdp_count ? *next + rings->engines : engine;
    } while (*next != first && count < room);

    /* Runs the driver's receive routine now, and not when the NIC sees fit to interrupt. */
    if (count == 0 && (port->modes & PORT_BUSY_POLL)) {
        syscall(SYS_recvfrom, files_of(port)->fds[cursor->busy_queue], NULL, 0L, MSG_DONTWAIT, NULL,
                NULL);
        count = receive_from(port, cursor->busy_queue, drops, frames, room);
    }
    return count;
}

/* ---- Sending ---- */

/* Where the chunk ends that `offset` lies in, or else the frame. */
static uint32_t end_of_part(const struct rte_mbuf *frame, uint32_t offset)
{
    return RTE_MIN((offset | (XDP_CHUNK_SIZE - 1)) + 1, data_offset(frame) + frame->data_len);
}

void xdp_complete(const struct port *port, unsigned engine)
{
    const struct xdp_ring *done = &files_of(port)->queues[engine].completion;
    struct rte_mbuf *frames[BURST];

    for (unsigned count; (count = xdp_ring_length(done)) > 0;) {
        uint32_t first = load_relaxed(done->consumer);
        uint32_t end = first + RTE_MIN(count, (unsigned)BURST);

        count = 0;
        for (uint32_t i = first; i != end; i++) {
            uint64_t address = *address_at(done, i);
            struct rte_mbuf *frame = mbuf_at(port->rings, address);

            if (unlikely(port->modes & PORT_MULTI_BUFFER) &&
                end_of_part(frame, offset_in(address)) < data_offset(frame) + frame->data_len)
                continue;
            frame->port = RTE_MBUF_PORT_INVALID;
            frames[count++] = frame;
        }
        store_release(done->consumer, end);
        crash_barrier();
        packet_free_burst(frames, count);
    }
}

static struct xdp_desc describe(const struct port_rings *rings, const struct rte_mbuf *frame,
                                uint64_t offset, uint32_t length)
{
    return (struct xdp_desc){
        .addr = address_of(rings, frame) | offset << XSK_UNALIGNED_BUF_OFFSET_SHIFT, .len = length};
}

/* Puts the pseudo-header's sum into the checksum's field. Returns where the UDP header is. */
static uint16_t seed_checksum(struct rte_mbuf *frame)
{
    const void *ip = rte_pktmbuf_mtod_offset(frame, void *, frame->l2_len);
    uint16_t start = frame->l2_len + frame->l3_len;

    rte_pktmbuf_mtod_offset(frame, struct rte_udp_hdr *, start)->dgram_cksum =
        frame->ol_flags & RTE_MBUF_F_TX_IPV4 ? rte_ipv4_phdr_cksum(ip, 0)
                                             : rte_ipv6_phdr_cksum(ip, 0);
    return start;
}

void xdp_finish_checksum(struct rte_mbuf *frame)
{
    if (frame->ol_flags & RTE_MBUF_F_TX_UDP_CKSUM)
        gso_finish_checksum(rte_pktmbuf_mtod(frame, void *), frame->data_len, seed_checksum(frame),
                            offsetof(struct rte_udp_hdr, dgram_cksum));
    frame->ol_flags &= ~RTE_MBUF_F_TX_UDP_CKSUM;
}

/* Returns the options for the frame's descriptor. */
static uint32_t request_checksum(const struct port *port, struct rte_mbuf *frame)
{
    if (!(frame->ol_flags & RTE_MBUF_F_TX_UDP_CKSUM) || !(port->modes & PORT_TX_CHECKSUM) ||
        frame->data_off < sizeof(struct xsk_metadata)) {
        xdp_finish_checksum(frame);
        return 0;
    }

    struct xsk_metadata request = {XSK_METADATA_CHECKSUM, seed_checksum(frame),
                                   .checksum_offset = offsetof(struct rte_udp_hdr, dgram_cksum)};

    memcpy(rte_pktmbuf_mtod(frame, char *) - sizeof(request), &request, sizeof(request));
    return XSK_DESC_HAS_METADATA;
}

/* Writes a descriptor for each chunk that the frame lies in, from `at` on. Returns their end. */
static uint32_t describe_chunks(const struct port *port, const struct xdp_ring *tx, uint32_t at,
                                struct rte_mbuf *frame)
{
    /* The application may have put a short frame anywhere in a long buffer. */
    if (!(port->modes & PORT_MULTI_BUFFER) &&
        data_offset(frame) + frame->data_len > XDP_CHUNK_SIZE) {
        memmove((char *)frame->buf_addr + RTE_PKTMBUF_HEADROOM, rte_pktmbuf_mtod(frame, void *),
                frame->data_len);
        frame->data_off = RTE_PKTMBUF_HEADROOM;
    }

    uint32_t options = request_checksum(port, frame);
    uint32_t frame_end = data_offset(frame) + frame->data_len;

    for (uint32_t offset = data_offset(frame), end; offset < frame_end; offset = end, at++) {
        end = end_of_part(frame, offset);
        *descriptor_at(tx, at) = describe(port->rings, frame, offset, end - offset);
        descriptor_at(tx, at)->options = options | (end < frame_end ? XSK_DESC_CONTINUES : 0);
    }
    return at;
}

static NOINLINE unsigned enqueue_singly(const struct port *port, unsigned engine,
                                        struct rte_mbuf *const *frames, unsigned count)
{
    enum { MOST_CHUNKS = MAX_MTU / XDP_CHUNK_SIZE + 2 };
    const struct xdp_ring *tx = &files_of(port)->queues[engine].tx;
    uint32_t oldest = load_acquire(tx->consumer);
    uint32_t end = load_relaxed(tx->producer);
    unsigned taken = 0;

    while (taken < count && frames[taken]->data_len <= port->rings->longest &&
           end - oldest + MOST_CHUNKS <= XDP_TX_RING_SIZE)
        end = describe_chunks(port, tx, end, frames[taken++]);
    hand_to_kernel(port, engine, HANDING_TX, tx, end, frames, taken);
    return taken;
}

unsigned xdp_enqueue(const struct port *port, unsigned engine, struct rte_mbuf *const *frames,
                     unsigned count)
{
    const struct xdp_ring *tx = &files_of(port)->queues[engine].tx;
    uint32_t first = load_relaxed(tx->producer);

    if (unlikely(!port->rings->sends_as_is))
        return enqueue_singly(port, engine, frames, count);
    count = RTE_MIN(count, XDP_TX_RING_SIZE - xdp_ring_length(tx));
    for (unsigned i = 0; i < count; i++)
        *descriptor_at(tx, first + i) =
            describe(port->rings, frames[i], data_offset(frames[i]), frames[i]->pkt_len);
    hand_to_kernel(port, engine, HANDING_TX, tx, first + count, frames, count);
    return count;
}

static int send_ring(const struct port *port, unsigned engine)
{
    return (int)syscall(SYS_sendto, files_of(port)->fds[engine], NULL, 0L, MSG_DONTWAIT, NULL, 0);
}

unsigned xdp_kick(const struct port *port, unsigned engine)
{
    const struct xdp_ring *tx = &files_of(port)->queues[engine].tx;
    uint32_t left = xdp_ring_length(tx);

    /*
     * The driver goes on by itself, once it has been woken and has room for its completions. With
     * busy polling the call does not wake it, but runs it once, unless it is running already.
     */
    if (port->modes & PORT_ZERO_COPY) {
        xdp_complete(port, engine);
        if (left == 0 || (send_ring(port, engine) == 0 && !(port->modes & PORT_BUSY_POLL)))
            return 0;
        return xdp_ring_length(tx);
    }
    /* In copy mode the system call itself sends, and only some frames each time. */
    for (uint32_t before = 0; left != 0 && left != before; left = xdp_ring_length(tx)) {
        before = left;
        if (send_ring(port, engine) < 0 && errno == EBUSY)
            atomic_fetch_add(&port->rings->cursors[engine].refused, 1);
        xdp_complete(port, engine);
    }
    return left;
}

/* In zero-copy mode the NIC reads our buffers, until their completion. */
unsigned xdp_unsent(const struct port *port, unsigned engine)
{
    const struct xdp_queue *queue = &files_of(port)->queues[engine];

    return load_relaxed(queue->tx.producer) - load_acquire(port->modes & PORT_ZERO_COPY
                                                               ? queue->completion.producer
                                                               : queue->tx.consumer);
}

/* ---- After a death ---- */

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
    for (unsigned i = engine; i < port->rings->pool_queues; i += port->rings->engines)
        mark_contents(port, &queues[i].rx, sizeof(struct xdp_desc));
    mark_contents(port, &queues[engine].completion, sizeof(uint64_t));
}
