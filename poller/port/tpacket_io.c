/* SPDX-License-Identifier: BSD-3-Clause */
/* Each frame follows a struct virtio_net_hdr. */
#include "poller/port/tpacket_io.h"

#include "poller/shm/holder.h"
#include "poller/shm/packet.h"

#include <linux/if_packet.h>
#include <linux/virtio_net.h>
#include <rte_sctp.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_truncated(const struct tpacket2_hdr *slot)
{
    return unlikely(slot->tp_snaplen < slot->tp_len);
}

static uint8_t *frame_data(struct ring_cursor *cursor, struct tpacket2_hdr *slot)
{
    return is_truncated(slot) ? cursor->long_frame + sizeof(struct virtio_net_hdr)
                              : (uint8_t *)slot + slot->tp_mac;
}

/*
 * The slot has only the frame's beginning. The kernel has queued all of it on the socket too, if
 * there was room. False if there was not.
 */
static NOINLINE bool read_long_frame(struct ring_cursor *cursor, int socket,
                                     const struct tpacket2_hdr *slot)
{
    if (!(slot->tp_status & TP_STATUS_COPY))
        return false;
    if (cursor->long_frame[0] != NO_LONG_FRAME)
        return true; /* a process has read it, and died */

    ssize_t length;

    /* After the interface was down, the socket returns ENETDOWN once in place of the frame. */
    do
        length = syscall(SYS_recvfrom, socket, cursor->long_frame, (size_t)LONG_FRAME_ROOM,
                         MSG_DONTWAIT, NULL, NULL);
    while (length < 0 && errno == ENETDOWN);
    return length >= 0;
}

/* SCTP's checksum is known only by its offset. It is a CRC (RFC 9260, appendix A) over a zero
 * field. */
static int finish_checksum(uint8_t *data, uint32_t length, const struct virtio_net_hdr *offloads)
{
    if (likely(offloads->csum_offset != offsetof(struct rte_sctp_hdr, cksum)))
        return gso_finish_checksum(data, length, offloads->csum_start, offloads->csum_offset)
                   ? 0
                   : -EPROTO;
    if (offloads->csum_start + sizeof(struct rte_sctp_hdr) > length)
        return -EPROTO;

    uint8_t *sctp = data + offloads->csum_start;
    rte_le32_t crc = rte_cpu_to_le_32(checksum_crc32c(sctp, length - offloads->csum_start));

    memcpy(sctp + offloads->csum_offset, &crc, sizeof(crc));
    return 0;
}

static int cut_segment(struct ring_cursor *cursor, struct tpacket2_hdr *slot, size_t at,
                       struct rte_mbuf *frame)
{
    struct gso_frame *gso = &cursor->gso;

    gso->data = frame_data(cursor, slot); /* another process may have cut the last */

    size_t size =
        gso_write_headers(gso, at, rte_pktmbuf_append(frame, (uint16_t)gso->header_length));

    cursor->cut_at = at + size;
    frame->ol_flags = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
    return packet_append(frame, gso->data + at, size);
}

/*
 * Fills `frame` with the slot's, or with the first segment of that. -EOVERFLOW: the kernel had no
 * room for it. -EPROTO: its offloads cannot be finished.
 */
static int take_frame(struct ring_cursor *cursor, int socket, struct tpacket2_hdr *slot,
                      struct rte_mbuf *frame)
{
    uint8_t *data = frame_data(cursor, slot);
    struct virtio_net_hdr offloads;

    memcpy(&offloads, (uint8_t *)slot + slot->tp_mac - sizeof(offloads), sizeof(offloads));
    if (is_truncated(slot)) {
        if (!read_long_frame(cursor, socket, slot))
            return -EOVERFLOW;
        if (slot->tp_len > LONG_FRAME_ROOM - sizeof(offloads))
            return -EPROTO;
    }
    if (unlikely(offloads.gso_type != VIRTIO_NET_HDR_GSO_NONE)) {
        if (!gso_parse(data, slot->tp_len, offloads.csum_start, offloads.gso_size, &cursor->gso))
            return -EPROTO;
        return cut_segment(cursor, slot, cursor->gso.header_length, frame);
    }
    if (offloads.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM) {
        if (finish_checksum(data, slot->tp_len, &offloads) < 0)
            return -EPROTO;
        frame->ol_flags = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
    }
    return packet_append(frame, data, slot->tp_len);
}

static NOINLINE void drop_frame(struct ring_cursor *cursor, struct drop_counters *drops, int error,
                                struct rte_mbuf *frame)
{
    packet_free(frame);
    if (error == -EOVERFLOW)
        atomic_fetch_add(&cursor->missed, 1);
    else
        drop(drops, error == -ENOBUFS ? DROP_NO_BUFFER : DROP_FRAME_OFFLOAD, NULL);
}

static struct tpacket2_hdr *slot_at(const struct port *port, unsigned engine, unsigned index)
{
    return (void *)(files_of(port)->packet_rings[engine] + (size_t)index * port->rings->slot_size);
}

static uint32_t status_of(const struct tpacket2_hdr *slot)
{
    return __atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE);
}

/* No frame has a length of zero. So by that tpacket_repair() knows a slot that is half released. */
static void release_slot(const struct port_rings *rings, struct ring_cursor *cursor,
                         struct tpacket2_hdr *slot)
{
    slot->tp_len = 0;
    crash_barrier();
    cursor->cut_at = 0;
    cursor->long_frame[0] = NO_LONG_FRAME;
    crash_barrier();
    cursor->next_slot = cursor->next_slot + 1 < rings->slot_count ? cursor->next_slot + 1 : 0;
    __atomic_store_n(&slot->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
}

/* Keeping a GSO frame's slot until its last segment keeps the socket readable. */
static bool is_used_up(const struct ring_cursor *cursor)
{
    return likely(cursor->cut_at == 0) || cursor->cut_at >= cursor->gso.length;
}

unsigned tpacket_receive(const struct port *port, unsigned engine, struct drop_counters *drops,
                         struct rte_mbuf **frames, unsigned room)
{
    struct port_rings *rings = port->rings;
    struct ring_cursor *cursor = &rings->cursors[engine];
    unsigned count = 0;

    for (unsigned tries = 0; tries < room; tries++) {
        struct tpacket2_hdr *slot = slot_at(port, engine, cursor->next_slot);
        uint32_t status = status_of(slot);
        struct rte_mbuf *frame = status & TP_STATUS_USER ? packet_alloc(rings->pool) : NULL;

        if (!frame)
            break;

        int result = unlikely(cursor->cut_at)
                         ? cut_segment(cursor, slot, cursor->cut_at, frame)
                         : take_frame(cursor, packet_socket_of(port, engine), slot, frame);

        if (unlikely(status & TP_STATUS_VLAN_VALID)) {
            frame->ol_flags |= RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
            frame->vlan_tci = slot->tp_vlan_tci;
        }
        if (likely(result == 0))
            frames[count++] = frame;
        else
            drop_frame(cursor, drops, result, frame);
        if (is_used_up(cursor))
            release_slot(rings, cursor, slot);
    }
    return count;
}

void tpacket_repair(const struct port *port, unsigned engine)
{
    struct port_rings *rings = port->rings;
    struct ring_cursor *cursor = &rings->cursors[engine];
    struct tpacket2_hdr *next = slot_at(port, engine, cursor->next_slot);
    struct tpacket2_hdr *last =
        slot_at(port, engine, (cursor->next_slot + rings->slot_count - 1) % rings->slot_count);

    if ((status_of(last) & TP_STATUS_USER) && last->tp_len == 0)
        __atomic_store_n(&last->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
    if ((status_of(next) & TP_STATUS_USER) &&
        (next->tp_len == 0 || (cursor->cut_at != 0 && is_used_up(cursor))))
        release_slot(rings, cursor, next);
}

unsigned tpacket_send(const struct port *port, unsigned engine, struct rte_mbuf **frames,
                      unsigned count)
{
    static const struct virtio_net_hdr no_offloads;
    int socket = packet_socket_of(port, engine);
    struct mmsghdr messages[BURST];
    struct iovec parts[BURST][2];

    count = RTE_MIN(count, (unsigned)BURST);
    for (unsigned i = 0; i < count; i++) {
        parts[i][0] = (struct iovec){(void *)&no_offloads, sizeof(no_offloads)};
        parts[i][1] = (struct iovec){rte_pktmbuf_mtod(frames[i], void *), frames[i]->data_len};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = parts[i], .msg_iovlen = 2};
    }

    int sent = (int)syscall(SYS_sendmmsg, socket, messages, count, MSG_DONTWAIT);

    /* After the interface was down, the socket returns ENETDOWN once, even if it is up again. */
    if (unlikely(sent < 0) && errno == ENETDOWN)
        sent = (int)syscall(SYS_sendmmsg, socket, messages, count, MSG_DONTWAIT);
    if (unlikely(sent < 0)) {
        if (errno == EAGAIN)
            return 0;
        atomic_fetch_add(&port->rings->cursors[engine].refused, 1);
        sent = 1;
    }
    packet_free_burst(frames, (unsigned)sent);
    return (unsigned)sent;
}
