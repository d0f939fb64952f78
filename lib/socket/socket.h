/* SPDX-License-Identifier: BSD-3-Clause */
/* Sockets as the application's threads see them. */
#pragma once

#include "lib/fd/biased_lock.h"
#include "lib/fd/wait.h"
#include "lib/kernel/ksock.h"

#include <fcntl.h>
#include <pthread.h>

/* The application's end of one of a sock's queues. */
struct socket_end {
    /* Makes one of several threads the ring's single producer or consumer. Never held to wait. */
    alignas(RTE_CACHE_LINE_SIZE) struct biased_lock lock;
    _Atomic int64_t timeout_ns; /* as in struct wait */
};

/* Who has the socket that an owner's stands for. */
struct socket_owner {
    pid_t pid;
    int fd;
};

struct socket_kind {
    int domain;
    uint8_t raw_protocol;
};

struct socket {
    struct object object;
    struct engine *engine; /* that sends for it */
    struct sock *sock;
    _Atomic uint64_t version; /* of all that a struct dst depends on; never the same for two */
    _Atomic int status_flags; /* O_NONBLOCK and the like */
    _Atomic bool is_pollable;
    bool is_ipv6;
    uint8_t raw_protocol; /* zero: it is a UDP socket */
    struct socket_owner owner;

    struct ksock ksock;
    struct socket_end rx;
    unsigned rx_cursor; /* under `rx.lock`: the engine whose queue is next */
    struct socket_end tx;

    /* Guards what follows and the readiness descriptor. With it, the binding and the settings can
     * be read. */
    alignas(RTE_CACHE_LINE_SIZE) pthread_mutex_t lock;
    struct ip_address sources[FAMILY_COUNT]; /* for each family; unspecified: the route's */
    bool keeps_address;                      /* these two were given to bind() */
    bool keeps_port;
    struct cork *cork; /* the datagram that MSG_MORE or UDP_CORK has begun */
};

/* ---- table.c ---- */

unsigned socket_slot(const struct socket *socket);
struct socket *socket_in_slot(unsigned slot);

/* With the table's lock held and no call running. What the sockets have sent stays queued. */
void sockets_stop(void);

/* Calls `visit` for each open socket, with its lock held. None is opened or closed meanwhile. */
typedef void socket_visitor(const struct socket *socket, struct socket_owner owner, void *context);
void sockets_visit(socket_visitor *visit, void *context);

/* An owner's socket, without a descriptor, that stands for a client's. The first returns its
 * slot. */
int proxy_open(struct shared *shared, struct socket_kind kind, unsigned client,
               struct socket_owner owner);
void proxy_close(struct socket *socket);

/* ---- state.c ---- */

/* Around a change to the binding, the settings or the flags. The first returns 0 or -ENETDOWN. */
int socket_change_begin(struct socket *socket);
void socket_change_end(struct socket *socket);

/* Under engine_lock(), when those at a place in the L4 switch have, or their options. */
void sockets_changed_on_port(struct shared *shared, unsigned place);

/* Makes the threads forget their ways. With the socket's lock held. */
void socket_invalidate_dsts(struct socket *socket);

/* Gives a queue a ring that suits `limit`, and then that limit. The sock's `rx` stands for all.
 */
int socket_size_queue(struct socket *socket, struct queue *queue, uint32_t limit);

/* For both directions, before binding, so that no send fails for want of memory. */
int socket_make_rings(struct socket *socket);

/* Which of poll()'s events hold. It may be racing with a close. */
uint32_t socket_events(const struct shared *shared, struct socket *socket, uint32_t wanted);

/* UDPDK_POLLABLE. `fd` is one of the socket's. */
int socket_set_pollable(struct socket *socket, int fd, bool on);
void socket_settle_readyfd(struct socket *socket);

/* Has the engine tell an epoll set of the socket, and no longer. */
struct epitem;
int socket_add_epitem(struct socket *socket, struct epitem *epitem);
void socket_remove_epitem(struct socket *socket, struct epitem *epitem);

/* The error queue. The second sets `*entry`, or returns a negative errno. */
void socket_note_too_long(struct socket *socket, struct endpoint to, unsigned mtu);
int socket_take_queued_error(struct socket *socket, struct rte_mbuf **entry);

/* ---- bind.c ---- */

/* udpdk_bind(), with the socket's lock held. */
int socket_bind_to(struct socket *socket, const struct sockaddr *given, socklen_t size);

/* Gives it a port unless it has one. With the socket's lock held. 0, -EAGAIN or another errno. */
int socket_autobind(struct socket *socket);

/* Whether the socket may have this address. It may change the request's device. */
struct bind_request;
int socket_check_address(const struct socket *socket, const union socket_address *address,
                         socklen_t size, struct bind_request *request);

/* During a change, with the binding out of the switch. */
void socket_forget_address(struct socket *socket);

/* What a bind changes. */
struct bind_request {
    struct endpoint local;
    int device;
    bool v6_only;
};

/* The next two need the socket's lock. For a request that has been checked. */
int socket_bind(struct socket *socket, const struct bind_request *request, bool is_own_address);
void socket_keep_device(struct socket *socket, int device);

/* With the engine's lock held. */
void socket_unbind(struct socket *socket);

/* ---- connect.c: the first without the socket's lock, and the others with it ---- */

/* udpdk_shutdown() and udpdk_connect(). */
int socket_shut_down(struct socket *socket, int how);
int socket_connect_to(struct socket *socket, const struct sockaddr *given, socklen_t size);

int socket_read_peer(const struct socket *socket, const union socket_address *address,
                     socklen_t size, struct dst_request *request);

/* `source` is what the kernel socket has chosen, or NULL to find a route. */
int socket_connect(struct socket *socket, const union socket_address *address, socklen_t size,
                   const struct ip_address *source);

/* ---- multicast.c ---- */

/* With the table's lock held. */
void socket_leave_groups(struct socket *socket);

static inline enum ip_family socket_family(const struct socket *socket)
{
    return socket->is_ipv6 ? FAMILY_IPV6 : FAMILY_IPV4;
}

/* Takes SO_ERROR, as a negative errno. */
static inline int socket_take_error(const struct socket *socket)
{
    if (likely(!load_relaxed(&socket->sock->error)))
        return 0;

    int error = atomic_exchange(&socket->sock->error, 0);

    return error == ERROR_IN_KSOCK ? ksock_take_error(socket) : -error;
}

static inline bool socket_has_ksock(const struct socket *socket)
{
    return load_relaxed(&socket->ksock.fd) >= 0;
}

/* Whether the kernel socket has the true answer about the socket's addresses and options. */
static inline bool socket_follows_ksock(const struct socket *socket)
{
    return socket_has_ksock(socket) && !load_relaxed(&socket->ksock.is_apart);
}

static inline int64_t socket_timeout(const struct socket *socket, const struct socket_end *end,
                                     int flags)
{
    return (load_relaxed(&socket->status_flags) & O_NONBLOCK) || (flags & MSG_DONTWAIT)
               ? 0
               : load_relaxed(&end->timeout_ns);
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
