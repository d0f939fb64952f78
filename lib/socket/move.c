/* SPDX-License-Identifier: BSD-3-Clause */
/* Moving a client's socket from one instance to another, with its addresses and options. */
#include "lib/fd/doorbells.h"
#include "lib/socket/control.h"
#include "lib/socket/cork.h"
#include "lib/socket/kernel_calls.h"
#include "lib/socket/leftovers.h"

#include <signal.h>

/* The mark is the open file's signal for O_ASYNC, set to the one that it would send anyway. */
static bool is_marked_released(const struct socket *socket)
{
    return socket->identity && ksock_exists(socket) &&
           KERNEL_CALL(fcntl, socket->ksock.fd, F_GETSIG) > 0;
}

void socket_mark_released(const struct socket *socket)
{
    if (socket->identity && ksock_exists(socket) && ksock_is_in_step(socket) &&
        !is_marked_released(socket))
        KERNEL_CALL(fcntl, socket->ksock.fd, F_SETSIG, SIGIO);
}

void socket_leave_instance(struct socket *socket)
{
    unsigned doorbell = socket->sock->readyfd.doorbell;

    if (load_relaxed(&socket->is_pollable) && doorbell)
        socket->kept_eventfd = descriptor_hide(doorbells.numbered[doorbell]);
    socket_set_pollable(socket, -1, false);
    socket->is_lost |= !LIST_EMPTY(&socket->sock->memberships);
    cork_discard(socket);
    if (ksock_exists(socket))
        leftovers_collect(socket);
}

static void copy_options(struct sock *to, const struct sock *from)
{
    /* A sibling may have made the rings already. */
    for (unsigned i = 0; i < to->rx_count && !to->tx.ring; i++)
        store_relaxed(&sock_rx(to, i)->limit, load_relaxed(&from->rx.limit));
    if (!to->tx.ring)
        store_relaxed(&to->tx.limit, load_relaxed(&from->tx.limit));
    store_relaxed(&to->flags, load_relaxed(&from->flags));
    store_relaxed(&to->status_flags, load_relaxed(&from->status_flags));
    store_relaxed(&to->rx_timeout_ns, load_relaxed(&from->rx_timeout_ns));
    store_relaxed(&to->tx_timeout_ns, load_relaxed(&from->tx_timeout_ns));
    store_relaxed(&to->rx_dropped, load_relaxed(&from->rx_dropped));
    store_relaxed(&to->kernel.is_in_step, load_relaxed(&from->kernel.is_in_step));
    store_relaxed(&to->kernel.is_corked, load_relaxed(&from->kernel.is_corked));
    if (load_relaxed(&from->kernel.is_released))
        store_relaxed(&to->kernel.is_released, true);
    memcpy(to->sources, from->sources, sizeof(to->sources));
    to->keeps_address = from->keeps_address;
    to->keeps_port = from->keeps_port;
    to->settings = from->settings;
}

static bool kernel_can_carry(const struct socket *socket)
{
    const struct ip_address *address = &socket->sock->binding.local.address;

    return ksock_exists(socket) && ksock_is_in_step(socket) &&
           (ip_is_loopback(address) ||
            interface_by_address(&socket->engine->shared->interfaces, address) < 0);
}

int socket_enter_instance(struct socket *socket, struct shared *shared)
{
    const struct sock *old = socket->sock;
    struct binding binding = old->binding;
    int result = socket_reopen(socket, shared);

    if (result < 0)
        return result;
    copy_options(socket->sock, old);
    store_relaxed(&socket->ksock.next_at, 0);
    pthread_mutex_lock(&socket->lock);
    if (!socket->is_lost)
        result = socket_command(
            socket, (struct socket_command){SOCKET_RESTORE, .data = &binding, sizeof(binding)});
    /* A sibling may have restored it already. */
    if (result == 0 && socket->identity && !owner_is_gone &&
        (ksock_is_released(socket) || is_marked_released(socket)))
        socket_command(socket, (struct socket_command){.op = SOCKET_RELEASE});
    /* Another member has taken its port meanwhile. */
    if (result < 0 && kernel_can_carry(socket))
        store_relaxed(&socket->sock->kernel.is_released, true);
    else if (result < 0)
        socket->is_lost = true;
    socket->object.is_down = socket->is_lost || (owner_is_gone && !kernel_can_carry(socket));
    if (socket->kept_eventfd >= 0) {
        doorbell_drain(socket->kept_eventfd);
        if (socket_set_pollable(socket, socket->kept_eventfd, true) == 0)
            descriptor_close_hidden(&socket->kept_eventfd);
        ksock_ops(socket)->settle(socket);
    }
    socket_invalidate_dsts(socket);
    pthread_mutex_unlock(&socket->lock);
    return 0;
}
