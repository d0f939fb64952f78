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

void socket_outdate_ways(struct socket *socket)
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
    socket_outdate_ways(socket);
    engine_unlock(socket->engine);
    pthread_mutex_unlock(&socket->lock);
}

void sockets_changed_on_port(struct shared *shared, unsigned place)
{
    steering_follow_port(shared, place);
    spreads_follow_port(shared, place);
}

static int size_queue(struct socket *socket, struct socket_end *end, struct queue *queue,
                      uint32_t limit)
{
    struct rte_ring *ring =
        queue_ring_create(end == &socket->rx ? RTE_MIN(limit, (uint32_t)MOST_IN_RX_RING) : limit);
    int result = -ENETDOWN;

    if (!ring)
        return -ENOBUFS;
    pthread_mutex_lock(&end->lock);
    if (engine_lock(socket->engine)) {
        ring = queue_adopt_ring(queue, ring);
        store_relaxed(&queue->limit, limit);
        socket->engine->wake_bits |= queue->wake_bit; /* a blocked sender may have room now */
        if (end == &socket->tx)
            notify_sent(socket->engine, socket->channel);
        engine_unlock(socket->engine);
        result = 0;
    }
    pthread_mutex_unlock(&end->lock);
    heap_free(ring);
    return result;
}

int socket_size_queue(struct socket *socket, struct queue *queue, uint32_t limit)
{
    const struct channel *channel = socket->channel;
    int result = 0;

    if (queue == &channel->tx)
        return size_queue(socket, &socket->tx, queue, limit);
    for (unsigned i = channel->rx_count; i-- > 0 && result == 0;)
        result = size_queue(socket, &socket->rx, channel_rx(channel, i), limit);
    return result;
}

int socket_make_rings(struct socket *socket)
{
    struct channel *channel = socket->channel;
    int result = socket_size_queue(socket, &channel->rx, load_relaxed(&channel->rx.limit));

    if (result == 0 && !channel->tx.ring)
        result = socket_size_queue(socket, &channel->tx, load_relaxed(&channel->tx.limit));
    if (result == -ENOBUFS)
        log_warning("DPDK has no memory left for another socket; reserve more hugepages");
    return result;
}

/* One with nothing queued always is: no event would tell it of buffers that others give back. */
static bool is_writable(const struct shared *shared, const struct channel *channel)
{
    uint64_t held = queue_buffers(&channel->tx);

    return held == 0 || (queue_charge(&channel->tx) < load_relaxed(&channel->tx.limit) / 2 &&
                         pool_allows(pool_spare(shared->pool), held, POOL_FLOOR_BACKLOG));
}

uint32_t socket_events(const struct shared *shared, struct socket *socket, uint32_t wanted)
{
    const uint32_t readable = POLLIN | POLLRDNORM;
    const struct channel *channel = &shared->channels[socket_slot(socket)];
    struct twin *twin = &socket->twin;
    uint32_t flags = load_relaxed(&channel->flags);
    uint32_t events = channel_rx_length(channel) > 0 ? readable : 0;

    if ((wanted & EVENTS_WRITABLE) && is_writable(shared, channel) && !load_relaxed(&twin->is_full))
        events |= EVENTS_WRITABLE;
    if (load_relaxed(&channel->error) > 0 || load_relaxed(&channel->error_count) ||
        load_relaxed(&shared->failed))
        events |= POLLERR;
    if (unlikely(latch_is_set(&twin->has_data) || latch_is_set(&twin->has_errors))) {
        uint32_t twins = twin_events(twin);

        events |= twins | (twins & POLLIN ? readable : 0);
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

SLOW_PATH void socket_settle_beacon(struct socket *socket)
{
    pthread_mutex_lock(&socket->lock);
    beacon_settle(&socket->channel->beacon, needs_reading, socket);
    pthread_mutex_unlock(&socket->lock);
}

int socket_set_pollable(struct socket *socket, int fd, bool on)
{
    struct channel *channel = socket->channel;
    int result = 0;

    pthread_mutex_lock(&socket->lock);
    if (on != load_relaxed(&socket->is_pollable)) {
        if (on) {
            atomic_fetch_add(&channel->beacons, 1);
            result = beacon_start(socket->engine, &channel->beacon,
                                  BELL_OF_FIRST_SOCKET + socket_slot(socket), descriptor_hide(fd));
        }
        if (!on || result < 0) {
            beacon_stop(socket->engine, &channel->beacon);
            atomic_fetch_sub(&channel->beacons, 1);
        }
        atomic_store(&socket->is_pollable, on && result == 0);
    }
    pthread_mutex_unlock(&socket->lock);
    return result;
}

int socket_watch(struct socket *socket, struct watch *watch)
{
    if (is_tenant())
        return ask_only(&(struct tenant_request){ASK_WATCH, socket_slot(socket), .pointer = watch});
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    LIST_INSERT_HEAD(&socket->channel->watches, watch, in_channel);
    if (watch->set->beacon.bell)
        atomic_fetch_add(&socket->channel->beacons, 1);
    engine_unlock(socket->engine);
    return 0;
}

void socket_unwatch(struct socket *socket, struct watch *watch)
{
    if (is_tenant() &&
        ask_only(&(struct tenant_request){ASK_UNWATCH, socket_slot(socket), .pointer = watch}) == 0)
        return;

    bool locked = engine_lock(socket->engine); /* a failed engine looks at no list again */

    LIST_REMOVE(watch, in_channel);
    if (watch->set->beacon.bell)
        atomic_fetch_sub(&socket->channel->beacons, 1);
    if (locked)
        engine_unlock(socket->engine);
}

void socket_note_too_long(struct socket *socket, struct endpoint to, unsigned mtu)
{
    if (is_tenant()) {
        struct tenant_request request = {ASK_NOTE_TOO_LONG, socket_slot(socket), .first = (int)mtu};

        memcpy(request.bytes, &to, sizeof(to));
        ask_only(&request);
    } else if (engine_lock(socket->engine)) {
        if (ip_is_v4(&to.address))
            to.port = socket->channel->binding.remote.port; /* as Linux reports it */
        errors_note_too_long(socket->engine, socket->channel, &to, mtu);
        engine_unlock(socket->engine);
    }
}

int socket_take_queued_error(struct socket *socket, struct rte_mbuf **entry)
{
    if (is_tenant()) {
        struct tenant_answer answer;

        ask(&(struct tenant_request){ASK_TAKE_ERROR, .slot = socket_slot(socket)}, &answer, NULL);
        *entry = answer.pointer;
        return answer.result;
    }
    if (!load_relaxed(&socket->channel->error_count))
        wait_step_all(socket->engine->shared);
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    *entry = errors_take(socket->engine, socket->channel);
    engine_unlock(socket->engine);
    return *entry ? 0 : -EAGAIN;
}
