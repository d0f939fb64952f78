/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's state, and each engine's queue on it. */
#pragma once

#include "poller/base/limits.h"
#include "poller/shm/port_modes.h"

#include <rte_mbuf.h>
#include <stdbool.h>

enum link_state {
    LINK_STARTING, /* not up yet: datagrams wait in their sockets */
    LINK_UP,
    LINK_DOWN, /* datagrams are dropped, as Linux drops them */
};

/* How a packet's arrival can end a sleep. */
enum port_signal {
    SIGNAL_NONE,
    SIGNAL_SOCKET,    /* the driver's kernel socket becomes readable */
    SIGNAL_INTERRUPT, /* an epoll set does, if the receive interrupt has been enabled */
};

/* Which functions move a port's frames. A pointer to them would be wrong in another process. */
enum port_io {
    PORT_IO_ETHDEV,
    PORT_IO_CANCELLABLE,          /* a DPDK driver that may call a cancellation point of libc's */
    PORT_IO_CANCELLABLE_UNTIL_RX, /* becomes PORT_IO_ETHDEV with the first frame; see memif.h */
    PORT_IO_XDP,
    PORT_IO_PACKET,
};

/* An engine sleeps on up to this many descriptors of a port. */
enum { PORT_SIGNALS = 2 };

struct port {
    uint16_t id;       /* DPDK's */
    uint8_t number;    /* its place among the instance's */
    uint8_t interface; /* the first, if it has several VLANs */
    enum link_state link;
    _Atomic enum port_io io;
    uint16_t modes;        /* enum port_mode. Changed only while it is detached. */
    bool attached;         /* the driver's queues may be touched */
    bool sums_ip;          /* the device makes IP header checksums */
    bool needs_prepare;    /* some offload is on, so frames must pass rte_eth_tx_prepare() */
    bool reaps_on_send;    /* the driver frees sent buffers only in a send, which may be empty */
    bool has_backpressure; /* a full receive ring holds the peer back */
    bool is_on_pci;
    bool keeps_buffers; /* its driver has buffers that only it knows of */
    bool needs_restart; /* a process has died that may have been in that driver */
    bool is_stopped;    /* for that restart, or until a reset has succeeded */
    enum port_signal signal;
    _Atomic uint64_t dropped_by_rules; /* in the NIC */
    struct port_rings *rings;          /* NULL if DPDK's driver moves its frames */
    struct xdp_port *xdp;              /* valid only in the owner's process */
};

enum {
    PORT_BACKLOG_SIZE = 2048,
    /* ARP and its like may go on filling a backlog that no longer takes datagrams. */
    PORT_BACKLOG_FOR_LINK = 256,
};

struct port_counters {
    uint64_t rx_packets;
    uint64_t rx_bytes;
    uint64_t tx_packets; /* with those in the backlog */
    uint64_t tx_bytes;
};

/* One engine's share of a port. */
struct port_queue {
    struct port_counters counters;
    uint32_t length;  /* of the backlog: the frames that wait for the device, oldest first */
    bool is_flushing; /* the device may have taken frames that are still in the backlog */
    struct rte_mbuf *backlog[PORT_BACKLOG_SIZE];
};

static inline unsigned port_backlog(const struct port_queue *queue)
{
    return queue->length;
}
