/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/cork.h"

#include "wire/ipv6.h"

#include <stdlib.h>

/* It lies outside the pool, since the application may leave it unfinished for ever. */
struct cork {
    struct dst dst; /* the first send's */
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

static int begin(struct socket *socket, const struct outgoing *message)
{
    struct dst dst;
    int result = dst_find(socket, message, &dst);

    if (result < 0)
        return result;
    if (dst.is_borrowed) {
        ksock_begin_cork(socket);
        return FOR_KSOCK;
    }
    /* Room is asked for now, as in Linux, since whoever finishes it may not be able to wait. */
    if (dst.leaves && !queue_has_room(&socket->sock->tx))
        return NO_ROOM;
    socket->cork = malloc(sizeof(*socket->cork));
    if (!socket->cork)
        return -ENOBUFS;
    socket->cork->dst = dst;
    socket->cork->length = 0;
    socket_invalidate_dsts(socket); /* so that every send comes here */
    return 0;
}

static int extend(const struct call *call, struct cork *cork, const struct outgoing *message,
                  bool is_begun)
{
    bool is_last = !more_follows(call->socket, message->flags);
    struct outgoing whole = *message;
    struct dst dst = cork->dst;
    char *end = cork->payload + cork->length;

    whole.length += cork->length;
    dst.segment_size = is_last || whole.length > dst.max_payload ? dst.segment_size : 0;

    int result = datagram_admit(call, &dst, &whole, is_begun);

    if (result < 0)
        return result;
    for (size_t i = 0; i < message->part_count; i++)
        if (message->parts[i].iov_len > 0)
            end = mempcpy(end, message->parts[i].iov_base, message->parts[i].iov_len);
    if (!is_last) {
        cork->length = whole.length;
        return 0;
    }
    whole.parts = &(struct iovec){cork->payload, whole.length};
    whole.part_count = 1;
    if (ip_is_v4(&dst.meta.destination)) /* as in Linux, after a disconnect has changed it */
        dst.source_port = call->socket->sock->binding.local.port;
    result = datagram_send(call, &dst, &whole);
    if (result == NO_ROOM)
        datagram_send_anyway(call, &dst, &whole);
    cork_discard(call->socket);
    return RTE_MIN(result, 0);
}

int cork_send(const struct call *call, const struct outgoing *message)
{
    struct socket *socket = call->socket;
    bool is_begun = socket->cork != NULL;

    if (ksock_is_corked(socket))
        return FOR_KSOCK;

    int result =
        is_begun ? dst_check_sequel(socket, &socket->cork->dst, message) : begin(socket, message);

    if (result != 0)
        return result;
    result = extend(call, socket->cork, message, is_begun);
    if (result < 0)
        cork_discard(socket);
    return result;
}

void cork_flush(const struct call *call)
{
    if (call->socket->cork)
        cork_send(call, &(struct outgoing){0});
}
