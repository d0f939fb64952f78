/* SPDX-License-Identifier: BSD-3-Clause */
/* Binding a socket, and making its rings. */
#include "lib/socket/address.h"
#include "lib/socket/socket.h"

#include <rte_malloc.h>
#include <sys/random.h>
#include <udpdk/udpdk.h>

int socket_size_queue(struct socket *socket, struct queue *queue, uint32_t limit)
{
    struct socket_end *end = queue == &socket->channel->rx ? &socket->rx : &socket->tx;
    struct rte_ring *ring = queue_ring_create(limit);
    int result = -ENETDOWN;

    if (!ring)
        return -ENOBUFS;
    pthread_mutex_lock(&end->lock);
    if (engine_lock(socket->engine)) {
        ring = queue_adopt_ring(queue, ring);
        store_relaxed(&queue->limit, limit);
        socket->engine->wake_bits |= queue->wake_bit; /* a blocked sender may have room now */
        engine_unlock(socket->engine);
        result = 0;
    }
    pthread_mutex_unlock(&end->lock);
    rte_free(ring);
    return result;
}

int socket_bind(struct socket *socket, const struct endpoint *local)
{
    struct channel *channel = socket->channel;
    uint32_t random = 0;

    if (load_acquire(&socket->bound))
        return -EINVAL;
    /* Ports should be hard to guess (RFC 6056). */
    if (local->port == 0 && getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
        random = (uint32_t)clock_now();

    int result = socket_size_queue(socket, &channel->rx, load_relaxed(&channel->rx.limit));

    if (result < 0)
        return result;
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    result = load_relaxed(&socket->bound)
                 ? -EINVAL
                 : switch_bind(&socket->shared->l4_switch, &channel->binding, local, random);
    if (result == 0)
        store_release(&socket->bound, true);
    engine_unlock(socket->engine);
    return result;
}

static int bind_to_user_address(struct socket *socket, const struct sockaddr *address,
                                socklen_t size)
{
    struct endpoint local;
    int result = endpoint_from_user(address, size, &local);

    if (result < 0)
        return result;
    if (!ip_is_any(&local.address)) {
        if (address->sa_family != AF_INET)
            return -EAFNOSUPPORT;
        if (route_classify(&socket->shared->interfaces, &local.address) == DESTINATION_REMOTE)
            return -EADDRNOTAVAIL;
    }
    return socket_bind(socket, &local);
}

int udpdk_bind(int sockfd, const struct sockaddr *addr, socklen_t addrlen)
{
    struct call call;
    int result = call_begin(&call, sockfd);

    if (result < 0)
        return (int)public_result(result);
    return (int)call_end(&call, bind_to_user_address(call.socket, addr, addrlen));
}
