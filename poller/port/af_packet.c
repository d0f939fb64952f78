/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/af_packet.h"

#include "poller/packet.h"
#include "poller/port/kernel.h"

#include <linux/if_packet.h>
#include <rte_ether.h>

enum {
    SLOT_OVERHEAD = 128, /* the slot's header and Ethernet's */
    SLOT_UNIT = 256,
    SLOTS_PER_BLOCK = 16, /* with SLOT_UNIT, makes a block a whole number of pages */
    /* In each direction. The rings are locked in memory, and the usual limit for that is 8 MiB. */
    RING_BYTES = 2 << 20,
    OVERSIZE_QUEUE_BYTES = 4 << 20,
    MAX_SEGMENTS = UINT16_MAX / RTE_MBUF_DEFAULT_DATAROOM + 2,
};

int af_packet_prepare(struct device *device, struct problem *problem)
{
    int result = kernel_link_prepare(device, AF_PACKET, MAX_MTU, problem);

    if (result < 0)
        return result;

    unsigned slot = RTE_MAX(RTE_ALIGN_CEIL(device->kernel.mtu + SLOT_OVERHEAD, SLOT_UNIT),
                            (unsigned)RTE_MBUF_DEFAULT_DATAROOM);
    unsigned block = slot * SLOTS_PER_BLOCK;
    char name[DEVICE_TEXT_SIZE];

    if (device->target)
        snprintf(name, sizeof(name), "net_af_packet_udpdk%u,iface=%s", device->index,
                 device->kernel.name);
    else
        snprintf(name, sizeof(name), "%s", device->settings->device);
    /* The driver takes the last of repeated arguments, so these hold for a user's string too. */
    snprintf(device->devargs, sizeof(device->devargs),
             "%s,framesz=%u,blocksz=%u,framecnt=%u,qpairs=%u", name, slot, block,
             RING_BYTES / block * SLOTS_PER_BLOCK, device->settings->queues);
    device->frame_room = (uint16_t)slot;
    return 0;
}

int af_packet_started(struct device *device, struct problem *problem)
{
    int result = kernel_link_started(device, problem);

    if (result < 0)
        return result;

    for (unsigned i = 0; i < device->kernel.socket_count; i++) {
        int socket = device->kernel.sockets[i];
        int bytes = OVERSIZE_QUEUE_BYTES;

        setsockopt(socket, SOL_PACKET, PACKET_COPY_THRESH, &(int){1}, sizeof(int));
        if (setsockopt(socket, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes)) < 0)
            setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes));
    }
    /* Any frame that was cut is longer than this. The driver may have put a VLAN tag back in. */
    device->port->clip_over = (uint16_t)(device->frame_room - SLOT_OVERHEAD);
    return 0;
}

/* The length of the socket's next packet if `frame` is its beginning, else zero. */
static size_t queued_length(int socket, const struct rte_mbuf *frame)
{
    /* Only past the Ethernet header, where the tag may differ. This covers IP's id and length. */
    char head[64];
    size_t tag = frame->ol_flags & RTE_MBUF_F_RX_VLAN ? RTE_VLAN_HLEN : 0;
    ssize_t length = recv(socket, head, sizeof(head), MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
    const char *ours = rte_pktmbuf_mtod_offset(frame, const char *, RTE_ETHER_HDR_LEN + tag);

    if (length < (ssize_t)sizeof(head) ||
        memcmp(head + RTE_ETHER_HDR_LEN, ours, sizeof(head) - RTE_ETHER_HDR_LEN) != 0)
        return 0;
    return (size_t)length;
}

SLOW_PATH void af_packet_restore(int socket, struct rte_mbuf *frame)
{
    size_t length = queued_length(socket, frame);

    if (length == 0)
        return;
    /* The socket's copy overwrites the frame, and lacks the tag that the driver has put back. */
    if (frame->ol_flags & RTE_MBUF_F_RX_VLAN) {
        frame->ol_flags |= RTE_MBUF_F_RX_VLAN_STRIPPED;
        packet_truncate(frame, frame->pkt_len - RTE_VLAN_HLEN);
    }

    struct iovec parts[MAX_SEGMENTS] = {{rte_pktmbuf_mtod(frame, void *), frame->data_len}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 1};
    struct rte_mbuf *last = frame;

    while (frame->pkt_len < length && message.msg_iovlen < MAX_SEGMENTS &&
           (last->next = rte_pktmbuf_alloc(frame->pool)) != NULL) {
        last = last->next;
        last->data_len = (uint16_t)RTE_MIN(length - frame->pkt_len, rte_pktmbuf_tailroom(last));
        frame->pkt_len += last->data_len;
        frame->nb_segs++;
        parts[message.msg_iovlen++] =
            (struct iovec){rte_pktmbuf_mtod(last, void *), last->data_len};
    }
    if (recvmsg(socket, &message, MSG_DONTWAIT) < (ssize_t)frame->pkt_len)
        packet_truncate(frame, frame->data_len);
}
