/* SPDX-License-Identifier: BSD-3-Clause */
/* Sockets as the application's threads see them. */
#pragma once

#include "lib/fd/biased_lock.h"
#include "lib/fd/wait.h"
#include "lib/socket/ksock.h"
#include "lib/socket/peer.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>

/* The application's end of one of a sock's queues. */
struct socket_end {
    /* Makes one of several threads the ring's single producer or consumer. Never held to wait. */
    alignas(RTE_CACHE_LINE_SIZE) struct biased_lock lock;
};

/* The process that has a socket, and its descriptor there. */
struct socket_owner {
    pid_t pid;
    int fd;
};

struct socket {
    struct object object;
    struct engine *engine; /* that sends for it */
    struct sock *sock;
    _Atomic unsigned slot; /* of `sock` in the instance */
    _Atomic bool is_pollable;
    bool is_ipv6;
    uint8_t raw_protocol;      /* zero: it is a UDP socket */
    struct socket_owner owner; /* of a proxy: the owner's copy of a client's socket */
    void (*_Atomic leave_sets)(
        struct socket *socket); /* set once an epoll set has it; run at close */
    LIST_HEAD(, item) items;    /* in this process's epoll sets; under the table's lock */
    _Atomic uint32_t set_bits;  /* the wake bits of all that it has been in */

    /* For moves to another instance; see move.c. */
    uint64_t identity; /* by which the processes that share it since a fork know it, or zero */
    int kept_eventfd;  /* of a pollable one, during a move; else -1 */
    bool is_lost;      /* it stays down */

    struct ksock ksock;
    struct socket_end rx;
    unsigned rx_cursor; /* under `rx.lock`: the engine whose queue is next */
    struct socket_end tx;

    /* Guards what follows and the readiness descriptor. With it, the binding and the settings can
     * be read. */
    alignas(RTE_CACHE_LINE_SIZE) pthread_mutex_t lock;
    struct cork *cork; /* the datagram that MSG_MORE or UDP_CORK has begun */
};

static inline unsigned socket_slot(const struct socket *socket)
{
    return load_relaxed(&socket->slot);
}

/* For the owner. */
struct socket *socket_in_slot(unsigned slot);

/* With the table's lock held: this process's next socket after `previous`, or after NULL its first.
 */
struct socket *socket_next(const struct socket *previous);

/* Calls `visit` for each open socket, with its lock held. None is opened or closed meanwhile. */
typedef void socket_visitor(const struct socket *socket, struct socket_owner owner, void *context);
void sockets_visit(socket_visitor *visit, void *context);

/* Makes the threads forget their cached routes. With the socket's lock held. */
void socket_invalidate_dsts(struct socket *socket);

/* Which of poll()'s events hold. It may be racing with a close. */
uint32_t socket_events(const struct shared *shared, struct socket *socket, uint32_t wanted);

/* For UDPDK_POLLABLE: leaves the descriptor readable just if the socket is. */
void socket_settle_readyfd(struct socket *socket);

/* The same by what udpdk knows, with the socket's lock held. Returns whether it is readable. */
bool socket_settle_own_readyfd(struct socket *socket);

/* ---- The instance does these, for an owner and a client alike. ---- */

/* Gives the socket a port and its rings, unless it has them. With its lock held. */
int socket_prepare_to_send(struct socket *socket);

enum loop_back_flag {
    LOOP_HAS_LEFT = 1 << 0, /* by a port too */
    LOOP_IF_OURS = 1 << 1,  /* -ENOENT if the kernel should deliver it */
};

/* Delivers a datagram to the instance's own sockets, and consumes it. */
int socket_loop_back(struct socket *socket, struct rte_mbuf *mbuf, int flags);

/* The error queue. The second sets `*entry`, or returns a negative errno. */
void socket_report_too_long(struct socket *socket, struct endpoint to, unsigned mtu);
int socket_dequeue_error(struct socket *socket, struct rte_mbuf **entry);

/* Has the engine mark an epoll item ready when the socket changes, and no longer. */
struct epitem;
int socket_add_epitem(struct socket *socket, struct epitem *epitem);
void socket_remove_epitem(struct socket *socket, struct epitem *epitem);

/* ---- The datapath's view of the kernel socket; see ksock.h. ---- */

static inline const struct ksock_ops *ksock_ops(const struct socket *socket)
{
    return load_acquire(&socket->ksock.ops); /* and with them, the kernel socket */
}

static inline bool ksock_exists(const struct socket *socket)
{
    return load_relaxed(&socket->ksock.fd) >= 0;
}

/* Whether it has the socket's true addresses, options and errors. */
static inline bool ksock_is_in_step(const struct socket *socket)
{
    return load_relaxed(&socket->sock->kernel.is_in_step);
}

static inline bool ksock_is_released(const struct socket *socket)
{
    return load_relaxed(&socket->sock->kernel.is_released);
}

/* Whether it may hold a datagram or an error for a receiver. */
static inline bool ksock_has_news(const struct socket *socket)
{
    return load_acquire(&socket->ksock.pending) & (KSOCK_DATA | KSOCK_ERROR);
}

/* Whether a datagram in it would come before those in the RX rings. */
static inline bool ksock_goes_first(const struct socket *socket)
{
    return sock_rx_length(socket->sock) == 0 ||
           sock_rx_taken(socket->sock) >= load_relaxed(&socket->ksock.next_at);
}

/* Whether the next datagram should come from ksock_receive(). The flag publishes `next_at`. */
static inline bool ksock_is_next(const struct socket *socket)
{
    return unlikely(load_acquire(&socket->ksock.pending) & KSOCK_DATA) && ksock_goes_first(socket);
}

/* -EAGAIN if it has nothing. */
static inline ssize_t ksock_receive(struct socket *socket, struct msghdr *message, int flags)
{
    return ksock_ops(socket)->receive(socket, message, flags);
}

/*
 * Decides who carries a datagram, and finds its route if udpdk does. `error` is from reading the
 * address and the control messages: the kernel may accept what udpdk does not. With the lock held.
 */
static inline int ksock_route(const struct socket *socket, struct dst_request *request, int error,
                              int flags, struct route *route, struct ksock_verdict *verdict)
{
    *verdict = (struct ksock_verdict){0};
    return ksock_ops(socket)->route(socket, request, error, flags, route, verdict);
}

/* -EAGAIN if it is full. `reason` is for the log, or NULL for the one that ksock_route() found. */
static inline int ksock_send(struct socket *socket, const struct tx_message *message,
                             const char *reason)
{
    return ksock_ops(socket)->send(socket, message, reason);
}

static inline bool ksock_is_full(const struct socket *socket)
{
    return load_relaxed(&socket->ksock.is_full);
}

/* While it is corked, every send must go to ksock_send(), which ends that state. */
static inline bool ksock_is_corked(const struct socket *socket)
{
    return load_relaxed(&socket->sock->kernel.is_corked);
}

static inline void ksock_begin_cork(struct socket *socket)
{
    store_relaxed(&socket->sock->kernel.is_corked, true);
    socket_invalidate_dsts(socket);
}

/* ---- For calls on a socket. ---- */

static inline enum ip_family socket_family(const struct socket *socket)
{
    return socket->is_ipv6 ? FAMILY_IPV6 : FAMILY_IPV4;
}

/* Whether socket_take_error() may find one. */
static inline bool socket_has_error(const struct socket *socket)
{
    return unlikely(load_relaxed(&socket->sock->error) |
                    (load_relaxed(&socket->ksock.pending) & KSOCK_ERROR));
}

int socket_fetch_error(struct socket *socket);

/* Takes the socket's error or else its kernel socket's, as a negative errno. Both are cleared. */
static inline int socket_take_error(struct socket *socket)
{
    return socket_has_error(socket) ? socket_fetch_error(socket) : 0;
}

static inline int64_t socket_timeout(const struct socket *socket, const _Atomic int64_t *timeout_ns,
                                     int flags)
{
    return (load_relaxed(&socket->sock->status_flags) & O_NONBLOCK) || (flags & MSG_DONTWAIT)
               ? 0
               : load_relaxed(timeout_ns);
}

static inline bool socket_has_peers_datagram(struct socket *socket)
{
    const struct peer_ops *peers = peer_ops();

    return unlikely(peers) && peers->is_readable(socket);
}

/* The index of the interface by which a datagram at a socket has come. */
static inline int arrival_interface_index(const struct shared *shared, struct rte_mbuf *mbuf)
{
    unsigned place = packet_of(mbuf)->interface;

    return unlikely(place == INTERFACE_OF_PEER) ? (int)mbuf->hash.usr
                                                : shared->interfaces.entries[place].index;
}

/* NULL if buffers are short. */
static inline struct rte_mbuf *socket_alloc(const struct call *call)
{
    return buffer_alloc(&call->self->buffers, call->socket->engine);
}

static inline void socket_free(const struct call *call, struct rte_mbuf *mbuf)
{
    buffer_free(&call->self->buffers, call->socket->engine, mbuf);
}

static inline bool socket_call_begin(struct call *call, int fd)
{
    return call_begin(call, fd, OBJECT_SOCKET);
}

/* Many calls can take the last thing that made the socket readable. */
static inline ssize_t socket_call_end(const struct call *call, ssize_t result)
{
    if (likely(!call->is_lost) && unlikely(load_relaxed(&call->socket->is_pollable)))
        socket_settle_readyfd(call->socket);
    return call_end(call, result);
}
