/* SPDX-License-Identifier: BSD-3-Clause */
/* The shared state of a socket: what the engine sees of it. */
#pragma once

#include "poller/base/clock.h"
#include "poller/shm/groups.h"
#include "poller/shm/inbox.h"
#include "poller/shm/packet.h"
#include "poller/shm/queue.h"
#include "poller/shm/switch.h"
#include "poller/shm/wake.h"

#include <sys/queue.h>

/* The options that are on or off, and how far the socket is shut down. */
enum socket_flag {
    FLAG_BROADCAST = 1 << 0,
    FLAG_TIMESTAMP = 1 << 1,
    FLAG_TIMESTAMP_NS = 1 << 2,
    FLAG_RXQ_OVFL = 1 << 3,
    FLAG_GRO = 1 << 4,
    FLAG_CORK = 1 << 5,
    FLAG_IP_PKTINFO = 1 << 6,
    FLAG_IP_RECVTOS = 1 << 7,
    FLAG_IP_RECVTTL = 1 << 8,
    FLAG_IP_RECVERR = 1 << 9,
    FLAG_IP_MULTICAST_LOOP = 1 << 10,
    FLAG_IP_MULTICAST_ALL = 1 << 11,
    FLAG_IPV6_RECVPKTINFO = 1 << 12,
    FLAG_IPV6_RECVTCLASS = 1 << 13,
    FLAG_IPV6_RECVHOPLIMIT = 1 << 14,
    FLAG_IPV6_RECVERR = 1 << 15,
    FLAG_IPV6_MULTICAST_LOOP = 1 << 16,
    FLAG_IPV6_MULTICAST_ALL = 1 << 17,
    FLAG_IPV6_DONTFRAG = 1 << 18,
    FLAG_SHUT_READ = 1 << 19,
    FLAG_SHUT_WRITE = 1 << 20,
    FLAG_HDRINCL = 1 << 21,
    FLAG_SELECT_ERR_QUEUE = 1 << 22,
    FLAG_KEEPS_STAMP = 1 << 23, /* SIOCGSTAMP has been asked; set without the engine's lock */

    FLAGS_WITH_TIME = FLAG_TIMESTAMP | FLAG_TIMESTAMP_NS | FLAG_KEEPS_STAMP,
    FLAGS_WITH_PKTINFO = FLAG_IP_PKTINFO | FLAG_IPV6_RECVPKTINFO,
    FLAGS_WITH_CONTROL_MESSAGES = FLAG_TIMESTAMP | FLAG_TIMESTAMP_NS | FLAG_RXQ_OVFL | FLAG_GRO |
                                  FLAG_IP_PKTINFO | FLAG_IP_RECVTOS | FLAG_IP_RECVTTL |
                                  FLAG_IPV6_RECVPKTINFO | FLAG_IPV6_RECVTCLASS |
                                  FLAG_IPV6_RECVHOPLIMIT,
};

enum { DEFAULT_TTL = 64, DEFAULT_MULTICAST_TTL = 1 };

/* The options that are numbers. */
struct socket_settings {
    struct family_settings {
        int ttl;
        int multicast_ttl;
        int tos;
        int mtu_discovery; /* IP_PMTUDISC_..., which IPV6_PMTUDISC_... equal */
        int multicast_device;
    } of[FAMILY_COUNT];
    in_addr_t multicast_source;
    int segment_size;
    int steering;
    int pushes_out;
    int ipv6_mtu;      /* zero: the path's */
    int prefix_length; /* for the next bind; -1: none */
};

/* Beside a time, `stamp_ns` may say that a datagram has been received, or that the kernel socket
 * knows. */
enum { STAMP_UNTIMED = 0, STAMP_NOT_OURS = -1 };

/* What all processes that have a socket must agree on about its kernel socket. */
struct kernel_state {
    _Atomic bool is_in_step;   /* not while the socket is tied to an interface of udpdk's own */
    _Atomic bool is_corked;    /* it holds the start of a datagram */
    _Atomic bool is_released;  /* it carries everything, for good */
    _Atomic bool is_explained; /* some process has logged why it receives everything */
    _Atomic bool has_reason;   /* the owner has been told why it carries some */
    _Atomic bool sends_gso;    /* it has been given long UDP_SEGMENT sends, and so gets all */
    /* Datagrams wait in it, as far as a reader has seen. Last, for sock_reset(). */
    _Atomic bool has_backlog;
};

struct sock {
    struct queue rx; /* the first engine's; it has the sleepers for all */
    struct queue tx;
    struct queue_tally sent;         /* to ports, under its own engine's lock */
    struct queue_tally sent_locally; /* under the first engine's */
    _Atomic uint64_t read_at;        /* when the application last asked for a datagram */
    _Atomic int64_t stamp_ns; /* for SIOCGSTAMP: when the last one that it received had come */

    /* Set under the engine's lock, and read without it. */
    alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t flags;
    _Atomic int error; /* SO_ERROR; whoever reports it exchanges it for zero */
    _Atomic uint32_t error_count;
    _Atomic uint32_t readyfds; /* its own, and those of its epoll sets */
    _Atomic bool owes_room; /* a send has failed with EAGAIN, and it has a readiness descriptor */
    bool is_clients;        /* a client has it, or has had it */
    _Atomic bool
        has_one_reader;    /* only one process has it still, which may unshare its RX queues */
    _Atomic uint8_t indir; /* its indirection table's index plus one, or zero */
    LIST_HEAD(, epitem) epitems;
    struct inbox inbox;
    unsigned rx_count;     /* these two never change */
    struct queue *more_rx; /* the other engines' */

    /* The application's. They lie here because parent and child share them after a fork. */
    _Atomic int status_flags;      /* O_NONBLOCK and the like */
    _Atomic uint64_t version;      /* of all that a struct dst depends on; never the same for two */
    _Atomic int64_t rx_timeout_ns; /* these two are as in struct wait */
    _Atomic int64_t tx_timeout_ns;
    struct ip_address sources[FAMILY_COUNT]; /* for each family; unspecified: the route's */
    bool keeps_address;                      /* these two were given to bind() */
    bool keeps_port;
    struct kernel_state kernel;

    /* Under the engine's lock. The first two change only with the socket's own lock held too. */
    struct binding binding;
    struct socket_settings settings;
    struct membership_list memberships;
    struct packet_list errors;
    struct readyfd readyfd;
    STAILQ_ENTRY(sock) next_sender;
    bool is_sender; /* on the engine's list of socks with datagrams to send */
    _Atomic uint64_t rx_dropped;

    /* The application's, for what passes no engine; see lib/peer. */
    struct queue_tally to_peers;
    struct queue_tally from_peers;
};

STAILQ_HEAD(sock_list, sock);

static inline bool sock_has(const struct sock *sock, uint32_t any_of_flags)
{
    return load_relaxed(&sock->flags) & any_of_flags;
}

static inline struct queue *sock_rx(const struct sock *sock, unsigned engine)
{
    return likely(engine == 0) ? (struct queue *)&sock->rx : &sock->more_rx[engine - 1];
}

/* The datagrams that wait to be sent. The inbox first, since they move from there to the ring. */
static inline uint64_t sock_tx_length(const struct sock *sock)
{
    uint64_t in_inbox = inbox_read(&sock->inbox).count;

    return in_inbox + queue_length(&sock->tx);
}

static inline bool sock_tx_has_room(const struct sock *sock)
{
    return sock->tx.is_shared ? inbox_has_room(&sock->inbox, &sock->tx) : queue_has_room(&sock->tx);
}

/* Over all of its receive queues. Any thread may call these without a lock. */

static inline uint64_t sock_rx_length(const struct sock *sock)
{
    uint64_t length = queue_length(&sock->rx);

    for (unsigned i = 1; unlikely(i < sock->rx_count); i++)
        length += queue_length(sock_rx(sock, i));
    return length;
}

static inline uint64_t sock_rx_taken(const struct sock *sock)
{
    uint64_t taken = 0;

    for (unsigned i = 0; i < sock->rx_count; i++)
        taken += load_relaxed(&sock_rx(sock, i)->out.datagrams);
    return taken;
}

/* For a reader that asks for more, and so is done with what it has taken. Steering waits for that.
 */
static inline void sock_mark_finished(struct sock *sock)
{
    for (unsigned i = 0; unlikely(load_relaxed(&sock->indir)) && i < sock->rx_count; i++)
        store_release(&sock_rx(sock, i)->out.finished,
                      load_relaxed(&sock_rx(sock, i)->out.datagrams));
}

/* The time of day, if the socket asks for timestamps. Else zero. */
static inline uint64_t sock_stamp(const struct sock *sock)
{
    return unlikely(sock_has(sock, FLAGS_WITH_TIME)) ? clock_real_ns() : 0;
}
