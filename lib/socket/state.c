/* SPDX-License-Identifier: BSD-3-Clause */
/* Changing a socket's state, and telling how ready it is. */
#include "lib/client/request.h"
#include "lib/fd/doorbells.h"
#include "lib/socket/socket.h"
#include "poller/base/heap.h"
#include "poller/net/errors.h"
#include "poller/port/xdp_steering.h"
#include "poller/qos/indir.h"
#include "poller/shm/notify.h"
#include "poller/shm/pool.h"

/* The pool lets no socket keep more buffers than this is charged for. The rest is spilled. */
enum { MOST_IN_RX_RING = 8000 * QUEUE_BUFFER_CHARGE };

static _Atomic uint64_t versions_made;

void socket_invalidate_dsts(struct socket *socket)
{
    store_release(&socket->version, atomic_fetch_add(&versions_made, 1) + 1);
}

int socket_change_begin(struct socket *socket)
{
    pthread_mutex_lock(&socket->lock);
    if (engine_lock(socket->engine))
        return 0;
    pthread_mutex_unlock(&socket->lock);
    return -ENETDOWN;
}

void socket_change_end(struct socket *socket)
{
    socket_invalidate_dsts(socket);
    engine_unlock(socket->engine);
    pthread_mutex_unlock(&socket->lock);
}

void sockets_changed_on_port(struct shared *shared, unsigned place)
{
    steering_follow_port(shared, place);
    indirs_follow_port(shared, place);
}

static int size_queue(struct socket *socket, struct socket_end *end, struct queue *queue,
                      uint32_t limit)
{
    struct rte_ring *ring =
        queue_ring_create(end == &socket->rx ? RTE_MIN(limit, (uint32_t)MOST_IN_RX_RING) : limit);
    int result = -ENETDOWN;

    if (!ring)
        return -ENOBUFS;
    biased_lock(&end->lock);
    if (engine_lock(socket->engine)) {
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
    uint64_t held = queue_buffers(&sock->tx);

    return held == 0 || (queue_charge(&sock->tx) < load_relaxed(&sock->tx.limit) / 2 &&
                         pool_allows(pool_spare(shared->pool), held, POOL_FLOOR_BACKLOG));
}

uint32_t socket_events(const struct shared *shared, struct socket *socket, uint32_t wanted)
{
    const uint32_t readable = POLLIN | POLLRDNORM;
    const struct sock *sock = &shared->socks[socket_slot(socket)];
    struct ksock *ksock = &socket->ksock;
    uint32_t flags = load_relaxed(&sock->flags);
    uint32_t events = sock_rx_length(sock) > 0 ? readable : 0;

    if ((wanted & EVENTS_WRITABLE) && is_writable(shared, sock) && !load_relaxed(&ksock->is_full))
        events |= EVENTS_WRITABLE;
    if (load_relaxed(&sock->error) > 0 || load_relaxed(&sock->error_count) ||
        load_relaxed(&shared->failed))
        events |= POLLERR;
    if (unlikely(latch_is_set(&ksock->has_data) || latch_is_set(&ksock->has_errors))) {
        uint32_t ksocks = ksock_events(ksock);

        events |= ksocks | (ksocks & POLLIN ? readable : 0);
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

NOINLINE void socket_settle_readyfd(struct socket *socket)
{
    pthread_mutex_lock(&socket->lock);
    readyfd_settle(&socket->sock->readyfd, needs_reading, socket);
    pthread_mutex_unlock(&socket->lock);
}

int socket_set_pollable(struct socket *socket, int fd, bool on)
{
    struct sock *sock = socket->sock;
    int result = 0;

    pthread_mutex_lock(&socket->lock);
    if (on != load_relaxed(&socket->is_pollable)) {
        if (on) {
            atomic_fetch_add(&sock->readyfds, 1);
            result =
                readyfd_start(socket->engine, &sock->readyfd,
                              DOORBELL_OF_FIRST_SOCKET + socket_slot(socket), descriptor_hide(fd));
        }
        if (!on || result < 0) {
            readyfd_stop(socket->engine, &sock->readyfd);
            atomic_fetch_sub(&sock->readyfds, 1);
        }
        atomic_store(&socket->is_pollable, on && result == 0);
    }
    pthread_mutex_unlock(&socket->lock);
    return result;
}

int socket_add_epitem(struct socket *socket, struct epitem *epitem)
{
    if (is_client())
        return client_request_only(
            &(struct client_request){REQUEST_ADD_EPITEM, socket_slot(socket), .pointer = epitem});
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    LIST_INSERT_HEAD(&socket->sock->epitems, epitem, in_sock);
    if (epitem->set->readyfd.doorbell)
        atomic_fetch_add(&socket->sock->readyfds, 1);
    engine_unlock(socket->engine);
    return 0;
}

void socket_remove_epitem(struct socket *socket, struct epitem *epitem)
{
    if (is_client() && client_request_only(&(struct client_request){
                           REQUEST_REMOVE_EPITEM, socket_slot(socket), .pointer = epitem}) == 0)
        return;

    bool locked = engine_lock(socket->engine); /* a failed engine looks at no list again */

    LIST_REMOVE(epitem, in_sock);
    if (epitem->set->readyfd.doorbell)
        atomic_fetch_sub(&socket->sock->readyfds, 1);
    if (locked)
        engine_unlock(socket->engine);
}

void socket_note_too_long(struct socket *socket, struct endpoint to, unsigned mtu)
{
    if (is_client()) {
        struct client_request request = {REQUEST_NOTE_TOO_LONG, socket_slot(socket),
                                         .first = (int)mtu};

        memcpy(request.bytes, &to, sizeof(to));
        client_request_only(&request);
    } else if (engine_lock(socket->engine)) {
        if (ip_is_v4(&to.address))
            to.port = socket->sock->binding.remote.port; /* as Linux reports it */
        errors_note_too_long(socket->engine, socket->sock, &to, mtu);
        engine_unlock(socket->engine);
    }
}

int socket_take_queued_error(struct socket *socket, struct rte_mbuf **entry)
{
    if (is_client()) {
        struct client_answer answer;

        client_request(&(struct client_request){REQUEST_TAKE_ERROR, .slot = socket_slot(socket)},
                       &answer, NULL);
        *entry = answer.pointer;
        return answer.result;
    }
    if (!load_relaxed(&socket->sock->error_count))
        wait_step_all(socket->engine->shared);
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    *entry = errors_take(socket->engine, socket->sock);
    engine_unlock(socket->engine);
    return *entry ? 0 : -EAGAIN;
}
