/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_recvfrom(). */
#include "lib/socket/address.h"
#include "lib/socket/wait.h"

#include <udpdk/udpdk.h>

enum {
    /* A receiver that always finds data still polls this often, and this much. */
    BUSY_POLL_US = 25,
    BUSY_POLL_BURSTS = 8,
};

struct request {
    void *data;
    size_t size;
    int flags;
    struct sockaddr *source;
    socklen_t *source_size;
};

static ssize_t copy_out(const struct request *request, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    size_t length = RTE_MIN(request->size, (size_t)mbuf->pkt_len);

    if (unlikely(!request->data && length > 0))
        return -EFAULT;
    packet_read(mbuf, request->data, length);
    if (request->source) {
        int result = endpoint_to_user(&packet->source, packet->source_port, request->source,
                                      request->source_size);

        if (unlikely(result < 0))
            return result;
    }
    return (ssize_t)(request->flags & MSG_TRUNC ? mbuf->pkt_len : length);
}

/* -EAGAIN if the queue is empty. */
static ssize_t take(const struct call *call, const struct request *request)
{
    struct socket *socket = call->socket;
    struct rte_mbuf *mbuf;
    ssize_t result = -EAGAIN;

    pthread_mutex_lock(&socket->rx.lock);
    if (unlikely(request->flags & MSG_PEEK)) {
        mbuf = queue_peek(&socket->channel->rx);
        if (mbuf)
            result = copy_out(request, mbuf);
        pthread_mutex_unlock(&socket->rx.lock);
        return result;
    }
    mbuf = queue_pop(&socket->channel->rx);
    pthread_mutex_unlock(&socket->rx.lock);
    if (likely(mbuf)) {
        result = copy_out(request, mbuf);
        caller_free(call->self, mbuf);
    }
    return result;
}

/* Overload must show in our queues, where it is counted, and not as the device's blind drops. */
static void keep_port_polled(struct engine *engine, uint64_t now)
{
    if (unlikely(!within_us(now, load_relaxed(&engine->polled_at), BUSY_POLL_US))) {
        store_relaxed(&engine->caller_polled_at, now);
        engine_try_step(engine, now, BUSY_POLL_BURSTS);
    }
}

static bool has_datagram(const struct wait *wait)
{
    return queue_length(wait->queue) > 0;
}

static ssize_t wait_and_take(const struct call *call, const struct request *request)
{
    struct socket *socket = call->socket;
    struct wait wait = {
        .call = call,
        .queue = &socket->channel->rx,
        .is_over = has_datagram,
        .timeout_us = wait_timeout(socket, &socket->rx, request->flags),
    };
    ssize_t result;

    call->self->sends_in_a_row = 0; /* the answer to what comes must not be held back */
    do {
        result = wait_until_over(&wait);
        if (result < 0)
            break;
        result = take(call, request);
    } while (result == -EAGAIN);
    return result;
}

static ssize_t receive(const struct call *call, const struct request *request)
{
    struct channel *channel = call->socket->channel;
    uint64_t now = clock_now();

    if (unlikely(request->flags & MSG_ERRQUEUE))
        return -EAGAIN; /* no error is ever queued */
    store_relaxed(&channel->read_at, now);
    if (queue_length(&channel->rx) > 0) {
        ssize_t result = take(call, request);

        keep_port_polled(call->socket->engine, now);
        if (likely(result != -EAGAIN))
            return result;
    }
    return wait_and_take(call, request);
}

ssize_t udpdk_recvfrom(int sockfd, void *buf, size_t len, int flags, struct sockaddr *src_addr,
                       socklen_t *addrlen)
{
    struct call call;
    int result = call_begin(&call, sockfd);

    if (unlikely(result < 0))
        return public_result(result);
    return call_end(&call, receive(&call, &(struct request){buf, len, flags, src_addr, addrlen}));
}
