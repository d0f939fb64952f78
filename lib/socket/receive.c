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
static SLOW_PATH ssize_t peek(struct socket *socket, const struct request *request)
{
    pthread_mutex_lock(&socket->rx.lock);

    struct rte_mbuf *mbuf = queue_peek(&socket->channel->rx);
    ssize_t result = mbuf ? copy_out(request, mbuf) : -EAGAIN;

    pthread_mutex_unlock(&socket->rx.lock);
    return result;
}

/* The same. `mbuf` is a datagram that was handed over, or NULL. */
static ssize_t take(const struct call *call, const struct request *request, struct rte_mbuf *mbuf)
{
    struct socket *socket = call->socket;

    if (!mbuf) {
        pthread_mutex_lock(&socket->rx.lock);
        mbuf = queue_pop(&socket->channel->rx);
        pthread_mutex_unlock(&socket->rx.lock);
    }
    if (unlikely(!mbuf))
        return -EAGAIN;

    ssize_t result = copy_out(request, mbuf);

    caller_free(call->self, mbuf);
    return result;
}

/* Overload must show in our queues, where it is counted, and not as the device's blind drops. */
static void keep_port_polled(struct engine *engine, uint64_t now)
{
    if (likely(within_us(now, load_relaxed(&engine->polled_at), BUSY_POLL_US)))
        return;
    store_relaxed(&engine->caller_polled_at, now);
    if (engine_try_step(engine, now, (struct step){.bursts = BUSY_POLL_BURSTS}) >= BURST) {
        /* Count from its end, or under a flood one step would follow the other. */
        now = clock_now();
        store_relaxed(&engine->polled_at, now);
        store_relaxed(&engine->caller_polled_at, now);
    }
}

static bool has_datagram(const struct wait *wait)
{
    return wait->handover->datagram || queue_length(wait->queue) > 0;
}

static ssize_t receive(const struct call *call, const struct request *request)
{
    struct socket *socket = call->socket;
    bool peeks = request->flags & MSG_PEEK;
    struct handover handover = {.channel = peeks ? NULL : socket->channel};
    struct wait wait = {
        .call = call,
        .queue = &socket->channel->rx,
        .handover = &handover,
        .timeout_us = wait_timeout(socket, &socket->rx, request->flags),
    };
    uint64_t now = clock_now();
    ssize_t result;

    if (unlikely(request->flags & MSG_ERRQUEUE))
        return -EAGAIN; /* no error is ever queued */
    store_relaxed(&socket->channel->read_at, now);
    do {
        if (queue_length(wait.queue) > 0) {
            keep_port_polled(socket->engine, now);
        } else {
            call->self->sends_in_a_row = 0; /* the answer to what comes must not be held back */
            result = wait_until(&wait, has_datagram, now);
            if (result < 0)
                break;
        }
        result = unlikely(peeks) ? peek(socket, request) : take(call, request, handover.datagram);
    } while (unlikely(result == -EAGAIN));
    return result;
}

FAST_PATH ssize_t udpdk_recvfrom(int sockfd, void *buf, size_t len, int flags,
                                 struct sockaddr *src_addr, socklen_t *addrlen)
{
    struct call call;
    int result = call_begin(&call, sockfd);

    if (unlikely(result < 0))
        return public_result(result);
    return call_end(&call, receive(&call, &(struct request){buf, len, flags, src_addr, addrlen}));
}
