/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/await.h"

#include "lib/kernel/ksock_monitor.h"

enum { MAX_CLOCKLESS = 7 };

static bool has_news(const struct wait *wait)
{
    const struct sock *sock = container_of(wait->queue, struct sock, rx);

    return wait->handover->datagram || sock_rx_length(sock) > 0 || load_relaxed(&sock->error) ||
           latch_is_set(&wait->call->socket->ksock.has_data) ||
           (sock_has(sock, FLAG_SHUT_READ) && wait->timeout_ns != 0);
}

struct wait wait_to_receive(struct call *call, int flags, struct handover *handover)
{
    struct socket *socket = call->socket;
    int64_t timeout_ns = socket_timeout(socket, &socket->rx, flags);

    *handover = (struct handover){.sock = flags & MSG_PEEK ? NULL : socket->sock};
    return (struct wait){
        .call = call,
        .engine = socket->engine,
        .is_over = has_news,
        .timeout_ns = timeout_ns,
        .bits = socket->sock->rx.wake_bit,
        .restarts = timeout_ns == WAIT_FOREVER,
        .is_brief = load_relaxed(&socket->is_pollable) &&
                    (timeout_ns == 0 || sock_rx_length(socket->sock) > 0),
        .queue = &socket->sock->rx,
        .handover = handover,
    };
}

int await_datagram(struct wait *wait)
{
    struct socket *socket = wait->call->socket;
    uint64_t now = clock_now();

    store_relaxed(&socket->sock->read_at, now);
    sock_note_finished(socket->sock);
    if (wait->timeout_ns == 0 && sock_rx_length(socket->sock) == 0)
        ksock_monitor_catch_up(socket->engine);
    for (bool has_waited = false;; has_waited = true, now = clock_now()) {
        int result = socket_take_error(socket);

        if (unlikely(result < 0))
            return result;
        if (unlikely(latch_is_set(&socket->ksock.has_data)) && ksock_is_next(socket))
            return KSOCK_IS_NEXT;
        if (sock_rx_length(socket->sock) > 0) {
            if (!has_waited)
                wait_keep_port_polled(wait, now);
            /* The clock costs a tenth of a receive. If these take long, the poller steps in. */
            wait->call->self->clockless_receives =
                (unsigned)RTE_MIN(sock_rx_length(socket->sock) - 1, (uint64_t)MAX_CLOCKLESS);
            return HAS_DATAGRAM;
        }
        if (unlikely(sock_has(socket->sock, FLAG_SHUT_READ)) && wait->timeout_ns != 0)
            return IS_SHUT_DOWN;
        wait->call->self->sends_in_a_row = 0; /* the answer to what comes must not be held back */
        result = wait_until(wait, now);
        if (result < 0 || wait->handover->datagram)
            return RTE_MIN(result, (int)HAS_DATAGRAM);
    }
}
