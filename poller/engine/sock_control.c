/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/sock_control.h"

#include "poller/base/heap.h"
#include "poller/engine/instance.h"
#include "poller/engine/policy.h"
#include "poller/port/xdp_steering.h"
#include "poller/qos/classifier.h"
#include "poller/qos/indir.h"

void sock_reset(const struct shared *shared, struct sock *sock)
{
    const struct family_settings defaults = {DEFAULT_TTL, DEFAULT_MULTICAST_TTL, 0,
                                             IP_PMTUDISC_WANT, 0};

    if (sock->rx_count == 0) /* a stand-in's, whose pages stay untouched until they are needed */
        sock->rx_count = 1;
    for (unsigned i = 0; i < sock->rx_count; i++)
        queue_reset(sock_rx(sock, i), wake_bit_for_receiver((unsigned)(sock - shared->socks)));
    queue_reset(&sock->tx, WAKE_BIT_SENDERS);
    sock->readyfd.is_shared = false;
    queue_tally_reset(&sock->sent);
    queue_tally_reset(&sock->sent_locally);
    queue_tally_reset(&sock->to_peers);
    queue_tally_reset(&sock->from_peers);
    store_relaxed(&sock->read_at, 0);
    store_relaxed(&sock->stamp_ns, STAMP_NOT_OURS);
    store_relaxed(&sock->rx_dropped, 0);
    store_relaxed(&sock->error, 0);
    store_relaxed(&sock->owes_room, false);
    store_relaxed(&sock->flags, FLAG_IP_MULTICAST_LOOP | FLAG_IP_MULTICAST_ALL |
                                    FLAG_IPV6_MULTICAST_LOOP | FLAG_IPV6_MULTICAST_ALL);
    sock->binding = (struct binding){0};
    /* A poll() that races with the close may clear the last member too. */
    memset(&sock->kernel, 0, offsetof(struct kernel_state, has_backlog));
    store_relaxed(&sock->kernel.has_backlog, false);
    sock->settings = (struct socket_settings){.of = {defaults, defaults}, .prefix_length = -1};
}

void socks_changed_on_port(struct shared *shared, unsigned place)
{
    steering_follow_port(shared, place);
    indirs_follow_port(shared, place);
    for (struct binding *group = shared->l4_switch.ports[place]; group; group = group->next_group)
        if (group->reuse_port && group->has_ksock)
            atomic_fetch_add(&shared->l4_switch.group_changes, 1);
}

void sock_unbind(struct shared *shared, struct sock *sock)
{
    unsigned place = binding_place(&sock->binding);

    switch_unbind(&shared->l4_switch, &sock->binding);
    socks_changed_on_port(shared, place);
}

int sock_set_steering(struct engine *engine, struct sock *sock, int by)
{
    int result = by ? classifiers_provide(engine->shared) : 0;

    if (result < 0)
        return result;
    if (engine_lock(engine) < 0)
        return -ENETDOWN;
    result = indirs_admit(engine->shared, sock, by);
    if (result == 0)
        sock->settings.steering = by;
    indirs_follow_port(engine->shared, binding_place(&sock->binding));
    engine_unlock(engine);
    return result;
}

void sock_close(struct engine *engine, struct sock *sock)
{
    struct rte_ring *rings[MAX_ENGINES] = {0};

    if (engine_lock(engine) < 0)
        return;
    if (sock->is_clients)
        client_vacate(engine, sock);
    classifiers_forget_sock(engine->shared, sock);
    sock_unbind(engine->shared, sock);
    for (unsigned i = 0; i < sock->rx_count; i++) {
        struct queue *queue = sock_rx(sock, i);

        queue_purge(queue, &engine->drops);
        rings[i] = queue->ring;
        queue->ring = NULL;
    }
    errors_purge(engine, sock);
    engine_transmit(engine);
    engine_unlock(engine);
    for (unsigned i = 0; i < sock->rx_count; i++)
        heap_free(rings[i]);
}

int sock_reclaim(struct engine *engine, struct sock *sock)
{
    struct rte_ring *ring = sock->tx.ring;

    if (sock_tx_length(sock) > 0)
        return -EBUSY;
    if (engine_lock(engine) < 0)
        return -ENETDOWN;
    engine_forget_sock(engine, sock);
    sock_reset(engine->shared, sock);
    engine_unlock(engine);
    heap_free(ring);
    return 0;
}
