/* SPDX-License-Identifier: BSD-3-Clause */
/* A socket's rings and readiness, and the commands that the datapath and epoll give. */
#include "lib/fd/doorbells.h"
#include "lib/socket/control.h"
#include "poller/base/heap.h"
#include "poller/base/log.h"
#include "poller/engine/datapath.h"

#include <sys/syscall.h>
#include <unistd.h>

/* The pool lets no socket keep more buffers than this is charged for. The rest is spilled. */
enum { MOST_IN_RX_RING = 8000 * QUEUE_BUFFER_CHARGE };

void socket_invalidate_dsts(struct socket *socket)
{
    store_release(&socket->sock->version,
                  atomic_fetch_add(&socket->engine->shared->sock_versions, 1));
}

/* A container may not see the sysctls, so a socket is asked. No call here can be cancelled. */
static uint32_t granted(int request)
{
    int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int size = 0;

    if (fd < 0)
        return 0;
    if (request)
        syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVBUF, &request, sizeof(request));
    syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_RCVBUF, &size, &(socklen_t){sizeof(size)});
    syscall(SYS_close, fd);
    return (uint32_t)size;
}

uint32_t kernel_default_receive_buffer(void)
{
    static _Atomic uint32_t size;

    if (!load_relaxed(&size))
        store_relaxed(&size, RTE_MAX(granted(0), (uint32_t)QUEUE_DEFAULT_LIMIT));
    return load_relaxed(&size);
}

uint32_t kernel_largest_receive_buffer(void)
{
    return granted(INT_MAX) / 2;
}

static int size_queue(struct socket *socket, struct socket_end *end, struct queue *queue,
                      uint32_t limit)
{
    /* A stand-in queues nothing. Beyond a shared RX ring, datagrams are spilled. */
    if (owner_is_gone || (end == &socket->rx && queue->is_shared && queue->ring)) {
        store_relaxed(&queue->limit, limit);
        return 0;
    }

    struct rte_ring *ring =
        queue_ring_create(end == &socket->rx ? RTE_MIN(limit, (uint32_t)MOST_IN_RX_RING) : limit);
    int result = -ENETDOWN;

    if (!ring)
        return -ENOBUFS;
    biased_lock(&end->lock);
    if (engine_lock(socket->engine) == 0) {
        ring = queue_adopt_ring(queue, ring);
        store_relaxed(&queue->limit, limit);
        socket->engine->wake_bits |= queue->wake_bit; /* a blocked sender may have room now */
        if (end == &socket->tx)
            notify_sent(socket->engine, socket->sock);
        engine_unlock(socket->engine);
        result = 0;
    }
    biased_unlock(&end->lock);
    heap_free(ring);
    return result;
}

int socket_size_queue(struct socket *socket, struct queue *queue, uint32_t limit)
{
    const struct sock *sock = socket->sock;
    int result = 0;

    if (queue == &sock->tx)
        return size_queue(socket, &socket->tx, queue, limit);
    for (unsigned i = sock->rx_count; i-- > 0 && result == 0;)
        result = size_queue(socket, &socket->rx, sock_rx(sock, i), limit);
    return result;
}

int socket_make_rings(struct socket *socket)
{
    struct sock *sock = socket->sock;
    int result = socket_size_queue(socket, &sock->rx, load_relaxed(&sock->rx.limit));

    if (result == 0 && !sock->tx.ring)
        result = socket_size_queue(socket, &sock->tx, load_relaxed(&sock->tx.limit));
    if (result == -ENOBUFS)
        log_warning("DPDK has no memory left for another socket; reserve more hugepages");
    return result;
}

/* One with nothing queued always is: no event would tell it of buffers that others give back. */
static bool is_writable(const struct shared *shared, const struct sock *sock)
{
    uint64_t held = queue_buffers(&sock->tx) + inbox_read(&sock->inbox).count;

    return held == 0 ||
           (queue_charge(&sock->tx) < load_relaxed(&sock->tx.limit) / 2 && sock_tx_has_room(sock) &&
            pool_allows(pool_spare(shared->pool), held, POOL_FLOOR_BACKLOG));
}

uint32_t socket_events(const struct shared *shared, struct socket *socket, uint32_t wanted)
{
    const uint32_t readable = POLLIN | POLLRDNORM;
    const struct sock *sock = &shared->socks[socket_slot(socket)];
    uint32_t flags = load_relaxed(&sock->flags);
    uint32_t events =
        sock_rx_length(sock) > 0 || ((wanted & readable) && socket_has_peers_datagram(socket))
            ? readable
            : 0;

    if ((wanted & EVENTS_WRITABLE) && is_writable(shared, sock) && !ksock_is_full(socket))
        events |= EVENTS_WRITABLE;
    if (load_acquire(&sock->error) || load_relaxed(&sock->error_count) ||
        load_relaxed(&shared->failed) || socket->object.is_down)
        events |= POLLERR;
    if (unlikely(load_relaxed(&socket->ksock.pending) & (KSOCK_DATA | KSOCK_POLLERR))) {
        uint32_t kernels = ksock_ops(socket)->poll(socket);

        events |= kernels | (kernels & POLLIN ? readable : 0);
    }
    if ((events & POLLERR) && (flags & FLAG_SELECT_ERR_QUEUE))
        events |= POLLPRI;
    if (flags & FLAG_SHUT_READ)
        events |= readable | POLLRDHUP | (flags & FLAG_SHUT_WRITE ? POLLHUP : 0);
    return events & wanted;
}

static bool needs_reading(void *owner)
{
    struct socket *socket = owner;

    return socket_events(socket->engine->shared, socket, POLLIN | POLLERR);
}

bool socket_settle_own_readyfd(struct socket *socket)
{
    return readyfd_settle(&socket->sock->readyfd, needs_reading, socket);
}

NOINLINE void socket_settle_readyfd(struct socket *socket)
{
    pthread_mutex_lock(&socket->lock);
    ksock_ops(socket)->settle(socket);
    pthread_mutex_unlock(&socket->lock);
}

int socket_set_pollable(struct socket *socket, int fd, bool on)
{
    struct sock *sock = socket->sock;
    int result = 0;

    if (on == load_relaxed(&socket->is_pollable))
        return 0;
    if (on) {
        atomic_fetch_add(&sock->readyfds, 1);
        result = instance_ops->start_readyfd(socket->engine, &sock->readyfd,
                                             DOORBELL_OF_FIRST_SOCKET + socket_slot(socket),
                                             descriptor_hide(fd))
                     ?: ksock_ops(socket)->watch(socket, true);
    }
    if (!on || result < 0) {
        ksock_ops(socket)->watch(socket, false);
        instance_ops->stop_readyfd(socket->engine, &sock->readyfd);
        atomic_fetch_sub(&sock->readyfds, 1);
    }
    atomic_store(&socket->is_pollable, on && result == 0);
    return result;
}

NOINLINE int socket_fetch_error(struct socket *socket)
{
    bool asks_kernel = atomic_fetch_and(&socket->ksock.pending, ~KSOCK_ERROR) & KSOCK_ERROR;
    int error = atomic_exchange(&socket->sock->error, 0);

    return error || !asks_kernel ? -error : ksock_ops(socket)->take_error(socket);
}

int socket_prepare_to_send(struct socket *socket)
{
    if ((socket->sock->tx.ring || owner_is_gone) &&
        (socket->sock->binding.local.port != 0 || ksock_is_released(socket)))
        return 0;
    socket_invalidate_dsts(socket);
    return ksock_ops(socket)->reserve_port(socket)
               ?: socket_command(socket, (struct socket_command){.op = SOCKET_PREPARE_TO_SEND});
}

int socket_loop_back(struct socket *socket, struct rte_mbuf *mbuf, int flags)
{
    return socket_command(socket, (struct socket_command){SOCKET_LOOP_BACK, flags, .object = mbuf});
}

void socket_report_too_long(struct socket *socket, struct endpoint to, unsigned mtu)
{
    socket_command(socket, (struct socket_command){SOCKET_REPORT_TOO_LONG, (int)mtu, .data = &to,
                                                   .size = sizeof(to)});
}

int socket_dequeue_error(struct socket *socket, struct rte_mbuf **entry)
{
    struct socket_command command = {.op = SOCKET_DEQUEUE_ERROR};
    int result = instance_ops->control_socket(socket, &command);

    *entry = command.object;
    return result;
}

int socket_add_epitem(struct socket *socket, struct epitem *epitem)
{
    return socket_command(socket, (struct socket_command){SOCKET_ADD_EPITEM, .object = epitem});
}

void socket_remove_epitem(struct socket *socket, struct epitem *epitem)
{
    /* Only a failed instance refuses its owner, and its engines never read the list again. */
    if (socket_command(socket, (struct socket_command){SOCKET_REMOVE_EPITEM, .object = epitem}) <
            0 &&
        !holder_is_client(this_holder))
        sock_remove_epitem(socket->sock, epitem);
}
