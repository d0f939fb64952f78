/* SPDX-License-Identifier: BSD-3-Clause */
/* Moving frames through the packet sockets. Each frame follows a struct virtio_net_hdr. */
#include "poller/port/tpacket.h"
#include "poller/shm/packet.h"

#include <linux/if_packet.h>
#include <linux/virtio_net.h>
#include <rte_hash_crc.h>
#include <rte_sctp.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Adds to a frame, with further buffers if need be. */
static int append(struct rte_mbuf *frame, const uint8_t *data, size_t length)
{
    for (struct rte_mbuf *last = rte_pktmbuf_lastseg(frame);; last = last->next) {
        size_t part = RTE_MIN(length, (size_t)rte_pktmbuf_tailroom(last));

        memcpy(rte_pktmbuf_mtod_offset(last, void *, last->data_len), data, part);
        last->data_len += (uint16_t)part;
        frame->pkt_len += (uint32_t)part;
        data += part;
        length -= part;
        if (likely(length == 0))
            return 0;
        last->next = rte_pktmbuf_alloc(frame->pool);
        if (!last->next)
            return -ENOBUFS;
        frame->nb_segs++;
    }
}

/*
 * The slot has only the frame's beginning. The kernel has queued all of it on the socket too, if
 * there was room. NULL if there was not.
 */
static NOINLINE uint8_t *read_long_frame(struct tpacket_queue *queue,
                                         const struct tpacket2_hdr *slot)
{
    if (!(slot->tp_status & TP_STATUS_COPY))
        return NULL;

    ssize_t length;

    /* After the interface was down, the socket returns ENETDOWN once in place of the frame. */
    do
        length = syscall(SYS_recvfrom, queue->socket, queue->long_frame,
                         (size_t)TPACKET_LONG_FRAME_ROOM, MSG_DONTWAIT, NULL, NULL);
    while (length < 0 && errno == ENETDOWN);
    return length < 0 ? NULL : queue->long_frame + sizeof(struct virtio_net_hdr);
}

/* rte_hash_crc() loads whole words, so it gets the data from where they are aligned. */
static uint32_t crc32c(const uint8_t *data, uint32_t length)
{
    uint32_t crc = UINT32_MAX;

    for (; length > 0 && !rte_is_aligned(data, sizeof(uint64_t)); length--)
        crc = rte_hash_crc_1byte(*data++, crc);
    return ~rte_hash_crc(data, length, crc);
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
    rte_le32_t crc = rte_cpu_to_le_32(crc32c(sctp, length - offloads->csum_start));

    memcpy(sctp + offloads->csum_offset, &crc, sizeof(crc));
    return 0;
}

static int cut_segment(struct tpacket_queue *queue, struct rte_mbuf *frame)
{
    const struct gso_frame *gso = &queue->gso;
    size_t size = gso_write_headers(gso, queue->cut_at,
                                    rte_pktmbuf_append(frame, (uint16_t)gso->header_length));
    const uint8_t *payload = gso->data + queue->cut_at;

    queue->cut_at = queue->cut_at + size < gso->length ? queue->cut_at + size : 0;
    frame->ol_flags = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
    return append(frame, payload, size);
}

/*
 * Fills `frame` with the slot's, or with the first segment of that. -EOVERFLOW: the kernel had no
 * room for it. -EPROTO: its offloads cannot be finished.
 */
static int take_frame(struct tpacket_queue *queue, struct tpacket2_hdr *slot,
                      struct rte_mbuf *frame)
{
    uint8_t *data = (uint8_t *)slot + slot->tp_mac;
    struct virtio_net_hdr offloads;

    memcpy(&offloads, data - sizeof(offloads), sizeof(offloads));
    if (unlikely(slot->tp_snaplen < slot->tp_len)) {
        data = read_long_frame(queue, slot);
        if (!data)
            return -EOVERFLOW;
        if (slot->tp_len > TPACKET_LONG_FRAME_ROOM - sizeof(offloads))
            return -EPROTO;
    }
    if (unlikely(offloads.gso_type != VIRTIO_NET_HDR_GSO_NONE)) {
        if (!gso_parse(data, slot->tp_len, offloads.csum_start, offloads.gso_size, &queue->gso))
            return -EPROTO;
        queue->cut_at = queue->gso.header_length;
        return cut_segment(queue, frame);
    }
    if (offloads.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM) {
        if (finish_checksum(data, slot->tp_len, &offloads) < 0)
            return -EPROTO;
        frame->ol_flags = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
    }
    return append(frame, data, slot->tp_len);
}

static NOINLINE void drop_frame(struct tpacket_queue *queue, struct drop_counters *drops, int error,
                                struct rte_mbuf *frame)
{
    rte_pktmbuf_free(frame);
    if (error == -EOVERFLOW)
        atomic_fetch_add(&queue->missed, 1);
    else
        drop(drops, error == -ENOBUFS ? DROP_NO_BUFFER : DROP_FRAME_OFFLOAD, NULL);
}

unsigned tpacket_receive(struct tpacket *tpacket, unsigned engine, struct drop_counters *drops,
                         struct rte_mbuf **frames, unsigned room)
{
    struct tpacket_queue *queue = &tpacket->queues[engine];
    unsigned count = 0;

    for (unsigned tries = 0; tries < room; tries++) {
        struct tpacket2_hdr *slot = (void *)(queue->ring + (size_t)queue->next * queue->slot_size);
        uint32_t status = __atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE);
        struct rte_mbuf *frame = status & TP_STATUS_USER ? rte_pktmbuf_alloc(tpacket->pool) : NULL;

        if (!frame)
            break;

        int result =
            unlikely(queue->cut_at) ? cut_segment(queue, frame) : take_frame(queue, slot, frame);

        if (unlikely(status & TP_STATUS_VLAN_VALID)) {
            frame->ol_flags |= RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
            frame->vlan_tci = slot->tp_vlan_tci;
        }
        if (likely(result == 0))
            frames[count++] = frame;
        else
            drop_frame(queue, drops, result, frame);
        /* Keeping the slot until its last segment keeps the socket readable. */
        if (likely(queue->cut_at == 0)) {
            __atomic_store_n(&slot->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
            queue->next = queue->next + 1 < queue->slot_count ? queue->next + 1 : 0;
        }
    }
    return count;
}

unsigned tpacket_send(struct tpacket *tpacket, unsigned engine, struct rte_mbuf **frames,
                      unsigned count)
{
    static const struct virtio_net_hdr no_offloads;
    struct tpacket_queue *queue = &tpacket->queues[engine];
    struct mmsghdr messages[BURST];
    struct iovec parts[BURST][2];

    count = RTE_MIN(count, (unsigned)BURST);
    for (unsigned i = 0; i < count; i++) {
        parts[i][0] = (struct iovec){(void *)&no_offloads, sizeof(no_offloads)};
        parts[i][1] = (struct iovec){rte_pktmbuf_mtod(frames[i], void *), frames[i]->data_len};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = parts[i], .msg_iovlen = 2};
    }

    int sent = (int)syscall(SYS_sendmmsg, queue->socket, messages, count, MSG_DONTWAIT);

    /* After the interface was down, the socket returns ENETDOWN once, even if it is up again. */
    if (unlikely(sent < 0) && errno == ENETDOWN)
        sent = (int)syscall(SYS_sendmmsg, queue->socket, messages, count, MSG_DONTWAIT);
    if (unlikely(sent < 0)) {
        if (errno == EAGAIN)
            return 0;
        atomic_fetch_add(&queue->refused, 1);
        sent = 1;
    }
    rte_pktmbuf_free_bulk(frames, (unsigned)sent);
    return (unsigned)sent;
}
