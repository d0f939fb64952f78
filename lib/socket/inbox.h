/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A socket's receive queues as one. It has one for each engine, and takes from them in turn. A flow
 * comes by one engine, so it stays in order.
 */
#pragma once

#include "lib/socket/socket.h"

/* With the socket's `rx.lock` held: the queue that the next datagram comes from. Whoever takes from
 * it adds one to `rx_cursor`. */
static inline struct queue *inbox_next(struct socket *socket)
{
    struct sock *sock = socket->sock;

    if (likely(sock->rx_count <= 1))
        return &sock->rx;
    for (unsigned left = sock->rx_count; left > 0; left--) {
        socket->rx_cursor %= sock->rx_count;
        if (queue_length(sock_rx(sock, socket->rx_cursor)) > 0)
            return sock_rx(sock, socket->rx_cursor);
        socket->rx_cursor++;
    }
    /* Not just any: a datagram that comes now may be peeked at, and must then be the next. */
    return sock_rx(sock, socket->rx_cursor % sock->rx_count);
}

/* NULL if the next datagram is not in a ring. */
static inline struct rte_mbuf *inbox_pop_ring(struct socket *socket)
{
    struct rte_mbuf *mbuf = queue_pop(inbox_next(socket));

    socket->rx_cursor += mbuf != NULL;
    return mbuf;
}

/* Wherever it is. Not for a client. */
static inline struct rte_mbuf *inbox_pop(struct socket *socket)
{
    return inbox_pop_ring(socket) ?: spill_pop(inbox_next(socket), socket->engine->shared->pool);
}

/* Sets `*next` to the next datagram, which may be `view`'s. Returns as spill_peek() does. */
static inline int inbox_peek(struct socket *socket, struct spill_view *view, struct rte_mbuf **next)
{
    struct queue *queue = inbox_next(socket);

    *next = queue_peek(queue) ?: &view->head;
    return *next == &view->head ? spill_peek(queue, view) : 0;
}
