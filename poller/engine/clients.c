/* SPDX-License-Identifier: BSD-3-Clause */
/* What the owner does to the engines and the socks as clients come and go. */
#include "poller/engine/instance.h"

#include "poller/shm/shared_queue.h"

void engines_set_stepper(struct shared *shared, unsigned holder)
{
    if (holder == shared->stepper || engine_lock(shared->engines[0]) < 0)
        return;
    shared->stepper = (uint16_t)holder;
    for (unsigned i = 0; i < shared->engine_count; i++)
        engine_update_stepper(shared->engines[i]);

    /* The poller leaves the ports to a watcher, which may be stopped. */
    uint32_t watcher = atomic_exchange(&shared->sleepers.watcher, 0);

    engine_unlock(shared->engines[0]);
    if (watcher && watcher < DOORBELL_OF_FIRST_SOCKET)
        doorbell_ring_numbered(watcher);
    for (unsigned i = 0; i < shared->engine_count; i++)
        doorbell_ring(doorbells.pollers[i]);
}

void sock_share(struct sock *sock)
{
    for (unsigned i = 0; i < sock->rx_count; i++)
        shared_queue_begin(sock_rx(sock, i));
    sock->tx.is_shared = true;
    sock->readyfd.is_shared = true;
}

void sock_unshare_rx(struct sock *sock)
{
    for (unsigned i = 0; i < sock->rx_count; i++)
        shared_queue_end(sock_rx(sock, i));
}

/* Undoes an operation that was begun and not finished. Returns how many datagrams it holds. */
static unsigned take_over(struct rte_ring *ring)
{
    if (!ring)
        return 0;
    ring->prod.head = ring->prod.tail;
    ring->cons.head = ring->cons.tail;
    return rte_ring_count(ring);
}

void client_vacate(struct engine *engine, struct sock *sock)
{
    struct queue *tx = &sock->tx;

    sock_unshare_rx(sock);
    for (unsigned i = 0; i < sock->rx_count; i++)
        take_over(sock_rx(sock, i)->ring);
    store_relaxed(&tx->in.datagrams, load_relaxed(&tx->out.datagrams) + take_over(tx->ring));
    engine_mark_pending(engine, sock);
    store_relaxed(&sock->rx.sleepers, 0);
    store_relaxed(&tx->sleepers, 0);
    store_relaxed(&sock->readyfds, 0);
    sock->is_clients = false;
}
