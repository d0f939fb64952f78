/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The shared state of an xdp: or packet: port, whose frames pass the rings of kernel sockets. Each
 * process maps those rings for itself; see poller/port/files.h.
 */
#pragma once

#include "poller/base/atomic.h"
#include "wire/gso.h"

#include <linux/if_xdp.h>
#include <rte_mbuf.h>
#include <stdalign.h>

enum {
    MAX_XDP_QUEUES = 256,
    XDP_TX_RING_SIZE = 2048,
    /* The longest IP packet, in a frame, behind a struct virtio_net_hdr. */
    LONG_FRAME_ROOM = UINT16_MAX + 128,
    /* In the first byte of `long_frame`. No struct virtio_net_hdr begins so. */
    NO_LONG_FRAME = 0xff,
};

/* One engine's share. It belongs to the holder of that engine's lock. */
struct ring_cursor {
    alignas(RTE_CACHE_LINE_SIZE) unsigned next_queue; /* of AF_XDP, to be looked at next */
    unsigned busy_queue;                              /* that had the last frame */
    unsigned next_slot;                               /* in the packet socket's ring */
    _Atomic uint64_t handing;                         /* see xdp_io.c */
    size_t cut_at; /* unless zero, `gso` is the next slot's frame, and its rest begins here */
    _Atomic uint64_t missed; /* these two last from one attachment to the next */
    _Atomic uint64_t refused;
    struct gso_frame gso;                /* its `data` is valid only within one call */
    uint8_t long_frame[LONG_FRAME_ROOM]; /* the next slot's frame, if it does not fit the slot */
};

/* Changed only while the port is detached, but for `is_bound`. */
struct port_rings {
    struct rte_mempool *pool;
    unsigned engines; /* engine N sends on queue N, and receives on every so-manieth from there */
    _Atomic uint32_t generation; /* of the attachment */

    /* The attachment's files, in this order. */
    unsigned xdp_count;    /* an AF_XDP socket for each queue of the interface */
    unsigned packet_count; /* a packet socket for each engine, or none */
    unsigned set_count;    /* an epoll set for each engine that has several AF_XDP sockets */

    char *umem;         /* from which the kernel counts the addresses of buffers */
    unsigned rx_size;   /* of each queue's RX ring */
    unsigned fill_size; /* each queue has this many buffers to receive into */
    unsigned longest;   /* the longest frame that AF_XDP can send */
    bool sends_as_is;   /* no frame has several chunks, or lacks its checksum */

    /* The first queues receive into the pool. Each other has a UMEM of its own; see xdp_plan.h. */
    unsigned pool_queues;
    unsigned whole_queues; /* the first ones, if their frames are single buffers of the pool */
    char *staging;
    size_t staging_size; /* of one queue's */

    struct xdp_mmap_offsets offsets;
    _Atomic bool is_bound; /* until the AF_XDP sockets are, the packet sockets send */

    unsigned slot_size;
    unsigned slot_count;

    struct ring_cursor cursors[];
};

/* The kernel tells late what it has taken from a fill ring, so that has room for twice its buffers.
 */
static inline unsigned xdp_fill_ring_size(const struct port_rings *rings)
{
    return rte_align32pow2(2 * rings->fill_size);
}

static inline unsigned port_file_count(const struct port_rings *rings)
{
    return rings->xdp_count + rings->packet_count + rings->set_count;
}
