/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's state, and each engine's queue on it. */
#pragma once

#include "poller/base/limits.h"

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

struct port {
    uint16_t id;       /* DPDK's */
    uint8_t interface; /* the first, if it has several VLANs */
    enum link_state link;
    bool attached;      /* the driver's queues may be touched */
    bool sums_ip;       /* the device makes IP header checksums */
    bool needs_prepare; /* some offload is on, so frames must pass rte_eth_tx_prepare() */
    bool reaps_on_send; /* these three: see struct driver */
    bool rx_may_cancel;
    bool tx_may_cancel;
    bool has_backpressure; /* a full receive ring holds the peer back */
    enum port_signal signal;
    int signal_fds[MAX_ENGINES]; /* in the application's process */
    struct xdp_port *xdp;        /* there too. If it is set, DPDK knows nothing of the port. */
    struct tpacket *tpacket;     /* the same, for packet: */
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
    uint32_t head; /* frames from `head` to `tail`, both modulo the size, wait for the device */
    uint32_t tail;
    struct rte_mbuf *backlog[PORT_BACKLOG_SIZE];
};

static inline unsigned port_backlog(const struct port_queue *queue)
{
    return queue->tail - queue->head;
}
