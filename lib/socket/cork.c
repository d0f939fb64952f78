/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/cork.h"

#include "lib/socket/send.h"

#include <stdlib.h>

/* It lies outside the pool, since the application may leave it unfinished for ever. */
struct cork {
    struct dst dst; /* the first send's; it has no template, which could go stale */
    size_t length;
    char payload[IPV6_MAX_PAYLOAD]; /* a raw socket's longest */
};

static bool more_follows(const struct socket *socket, int flags)
{
    return ((flags & MSG_MORE) && !sock_has(socket->sock, FLAG_HDRINCL)) ||
           sock_has(socket->sock, FLAG_CORK);
}

bool cork_applies(const struct socket *socket, int flags)
{
    return socket->cork || ksock_is_corked(socket) || more_follows(socket, flags);
}

void cork_discard(struct socket *socket)
{
    free(socket->cork);
    socket->cork = NULL;
}

/* Begins a datagram here, or in the kernel socket if the route is the kernel's. */
static int begin(struct socket *socket, const struct tx_message *message)
{
    struct dst dst;
    int result = dst_resolve(socket, message, &dst);

    if (result < 0)
        return result;
    if (dst.kernel_route) {
        ksock_begin_cork(socket);
        return 0;
    }
    /* Room is asked for now, as in Linux, since whoever finishes it may be unable to wait. */
    if ((dst.target == DST_PORT || dst.target == DST_PORT_AND_LOCAL) &&
        !sock_tx_has_room(socket->sock))
        return -EAGAIN;
    socket->cork = malloc(sizeof(*socket->cork));
    if (!socket->cork)
        return -ENOBUFS;
    socket->cork->dst = dst;
    socket->cork->length = 0;
    socket_invalidate_dsts(socket); /* so that every send comes here */
    return 0;
}

static int extend(const struct call *call, const struct tx_message *message, bool is_begun)
{
    struct socket *socket = call->socket;
    struct cork *cork = socket->cork;
    bool is_last = !more_follows(socket, message->flags);
    struct tx_message total = *message;
    struct dst dst = cork->dst;
    char *end = cork->payload + cork->length;

    total.length += cork->length;
    dst.segment_size = is_last || total.length > dst.max_payload ? dst.segment_size : 0;

    int result = send_check(socket, &dst, &total, is_begun);

    for (size_t i = 0; result == 0 && i < message->part_count; i++)
        if (message->parts[i].iov_len > 0)
            end = mempcpy(end, message->parts[i].iov_base, message->parts[i].iov_len);
    cork->length = total.length;
    if (result == 0 && is_last) {
        total.parts = &(struct iovec){cork->payload, total.length};
        total.part_count = 1;
        if (ip_is_v4(&dst.meta.destination)) /* as in Linux, after a disconnect has changed it */
            dst.ports.source_port = socket->sock->binding.local.port;
        result = send_uncorked(call, &dst, &total);
    }
    if (result < 0 || is_last)
        cork_discard(socket);
    return result;
}

int cork_send(const struct call *call, const struct tx_message *message)
{
    struct socket *socket = call->socket;
    int result = 0;

    pthread_mutex_lock(&socket->lock);

    bool is_begun = socket->cork != NULL;

    if (!ksock_is_corked(socket))
        result = is_begun ? dst_request_check_sequel(socket, &socket->cork->dst.meta.destination,
                                                     message)
                          : begin(socket, message);

    bool is_kernels = result == 0 && !socket->cork;

    if (result == 0 && !is_kernels)
        result = extend(call, message, is_begun);
    pthread_mutex_unlock(&socket->lock);
    return is_kernels ? ksock_send(socket, message, NULL) : result;
}

void cork_flush(const struct call *call)
{
    struct socket *socket = call->socket;
    const struct tx_message nothing = {0};

    if (socket->cork &&
        dst_request_check_sequel(socket, &socket->cork->dst.meta.destination, &nothing) == 0)
        extend(call, &nothing, true);
}
