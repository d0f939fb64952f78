/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/send.h"

#include "lib/fd/instance_ops.h"
#include "lib/fd/ksock_poll.h"
#include "lib/host/host.h"
#include "lib/socket/cork.h"
#include "lib/socket/fill.h"
#include "lib/socket/pacing.h"
#include "lib/socket/raw.h"
#include "poller/engine/datapath.h"

#include <stdlib.h>

/* A thread's own. */
struct send_state {
    struct tx_streak streak;
    struct dst_cache dsts;
};

enum tx_mode {
    TX_AT_ONCE,
    TX_MAY_BATCH,  /* with the thread's next sends */
    TX_OVER_LIMIT, /* at once, unpaced, and beyond SO_SNDBUF if need be */
};

/* NULL if memory is short. */
static NOINLINE struct send_state *make_state(struct caller *self)
{
    self->send_state = calloc(1, sizeof(*self->send_state));
    if (self->send_state)
        dst_cache_init(&self->send_state->dsts);
    return self->send_state;
}

int burst_begin(struct tx_burst *burst, const struct call *call, struct rte_mbuf **mbufs)
{
    uint64_t now = clock_now();

    ksock_poll_if_stale(now);
    *burst = (struct tx_burst){
        .call = call,
        .socket = call->socket,
        .state = likely(call->self->send_state) ? call->self->send_state : make_state(call->self),
        .now = now,
        .mbufs = mbufs,
        .has_error = socket_has_error(call->socket),
    };
    return likely(burst->state) ? 0 : -ENOMEM;
}

void burst_route(struct tx_burst *burst, const struct tx_message *message)
{
    struct dst_cache *cache = &burst->state->dsts;

    if (message->mbuf && unlikely(burst->socket->raw_protocol))
        burst->dst = dst_forward(cache, burst->socket, *message, burst->now);
    else if (!burst->dst || !dst_matches(burst->dst, message))
        burst->dst = dst_lookup(cache, burst->socket, message, burst->now);
    burst->is_paced |= burst->dst->is_paced;
}

int burst_add(struct tx_burst *burst, const struct tx_message *message)
{
    struct dst *dst = burst->dst;

    if (unlikely(
            message->length >= dst->plain_limit || burst->has_error ||
            (message->mbuf ? message->offset < dst->headroom : !tx_message_is_readable(message))))
        return -EAGAIN;

    struct rte_mbuf *mbuf = fill_for_port(burst->call, dst, message);

    if (unlikely(!mbuf))
        return -EAGAIN;
    burst->mbufs[burst->count++] = mbuf;
    return 0;
}

/* ---- To a port ---- */

/* The buffers that a TX ring may gain. A stalled port must not take those of receivers and ARP. */
static uint64_t buffer_allowance(const struct socket *socket)
{
    uint64_t held = queue_buffers(&socket->sock->tx) + inbox_read(&socket->sock->inbox).count;
    unsigned spare = pool_spare(socket->engine->shared->pool);

    if (likely(pool_allows(spare, held, POOL_FLOOR_BACKLOG)))
        return (spare - POOL_FLOOR_BACKLOG - held) / 2 + 1;
    return held == 0 && pool_allows(spare, held, POOL_FLOOR_SENDER);
}

/* For datagrams that the engine has not taken. Returns how many the TX ring has room for. */
static NOINLINE unsigned enqueue(struct socket *socket, struct rte_mbuf *const *mbufs,
                                 unsigned count, enum tx_mode mode, uint64_t now)
{
    struct queue *tx = &socket->sock->tx;

    instance_take_ports_if_offered(socket->engine);
    biased_lock(&socket->tx.lock);
    if (mode != TX_OVER_LIMIT)
        count = (unsigned)RTE_MIN((uint64_t)count, buffer_allowance(socket));

    int64_t room = mode == TX_OVER_LIMIT ? INT64_MAX : queue_room(tx);
    unsigned queued =
        tx->is_shared ? inbox_push(&socket->sock->inbox, tx, mbufs, count, room, ip_payload_length)
                      : queue_push(tx, mbufs, count, room, INT64_MAX, ip_payload_length, NULL);

    biased_unlock(&socket->tx.lock);
    if (queued > 0)
        engine_mark_pending(socket->engine, socket->sock);
    if (queued > 0 && mode == TX_MAY_BATCH)
        engine_need_flush(socket->engine, now);
    else
        engine_flush(socket->engine, now);
    return queued;
}

/* Hands a burst to the engine, or else to the socket's TX ring. Returns how many had room. */
static unsigned transmit(const struct tx_burst *burst, enum tx_mode mode)
{
    const struct call *call = burst->call;
    struct tx_streak *streak = &burst->state->streak;
    struct socket *socket = burst->socket;
    uint64_t now = burst->now;

    streak_begin(streak, call->self, now);
    if (unlikely(burst->is_paced))
        now = pace_sender(call, streak, now);

    bool more = mode == TX_MAY_BATCH && streak_may_batch(call, burst->is_paced, now);

    if (more)
        store_relaxed(&socket->engine->deferred_at, now);
    else if (mode == TX_MAY_BATCH)
        mode = TX_AT_ONCE;

    unsigned sent =
        engine_send(socket->engine, socket->sock, burst->mbufs, burst->count, now, more);

    if (unlikely(sent < burst->count))
        sent += enqueue(socket, burst->mbufs + sent, burst->count - sent, mode, now);
    streak_end(streak, call->self, sent, more, burst->is_paced, now);
    return sent;
}

unsigned burst_send(const struct tx_burst *burst)
{
    return burst->count > 0 ? transmit(burst, TX_AT_ONCE) : 0;
}

/* For a burst of one, which is freed if there is no room. */
static int transmit_one(const struct tx_burst *burst, enum tx_mode mode)
{
    if (likely(transmit(burst, mode) == 1))
        return 0;
    socket_free(burst->call, burst->mbufs[0]);
    return -EAGAIN;
}

static int send_to_port(struct tx_burst burst, const struct tx_message *message, enum tx_mode mode)
{
    burst.mbufs = &(struct rte_mbuf *){fill_for_port(burst.call, burst.dst, message)};
    burst.count = 1;
    return burst.mbufs[0] ? transmit_one(&burst, mode) : -EAGAIN;
}

/* ---- To this instance's sockets ---- */

/* A socket with datagrams in its kernel socket does not count: this one must not overtake them. */
static bool has_local_receiver(const struct shared *shared, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    const struct udp_header *udp = rte_pktmbuf_mtod(mbuf, const struct udp_header *);
    struct flow flow = {&packet->destination, &packet->source, udp->destination_port,
                        udp->source_port, shared->interfaces.entries[packet->interface].index};
    const struct binding *binding = switch_lookup(&shared->l4_switch, &flow);

    return binding && !binding->is_tunnel &&
           !load_relaxed(&container_of(binding, const struct sock, binding)->kernel.has_backlog);
}

int send_loop_back_and_unlock(struct socket *socket, struct rte_mbuf *mbuf, int flags)
{
    struct engine *first = socket->engine->shared->engines[0];
    bool is_ours = !(flags & LOOP_IF_OURS) || !mbuf || has_local_receiver(first->shared, mbuf);

    if (is_ours)
        engine_send_local(first, socket->sock, mbuf, flags & LOOP_HAS_LEFT);
    else {
        packet_set_holder(mbuf, HOLDER_NONE);
        packet_free(mbuf);
    }
    engine_unlock(first);
    return is_ours ? 0 : -ENOENT;
}

/* One engine delivers for all senders, so that their datagrams cannot pass each other. */
int send_loop_back(struct socket *socket, struct rte_mbuf *mbuf, int flags)
{
    return engine_lock_one(socket->engine->shared->engines[0])
               ?: send_loop_back_and_unlock(socket, mbuf, flags);
}

/* As in Linux, the datagram is at its socket when the send returns. */
static int send_to_local(const struct call *call, const struct dst *dst,
                         const struct tx_message *message, bool has_left)
{
    struct rte_mbuf *mbuf = fill_for_local(call, dst, message);

    if (!mbuf && !has_left)
        return -EAGAIN;

    /* On an address that the kernel has too, the receiver may be another program. */
    int result =
        socket_loop_back(call->socket, mbuf,
                         (has_left ? LOOP_HAS_LEFT : 0) | (dst->kernel_route ? LOOP_IF_OURS : 0));

    return result == -ENOENT || (result == -ENETDOWN && dst->kernel_route)
               ? ksock_send(call->socket, message, HOST_REASON_LOCAL)
               : result;
}

/* ---- One message, to any target ---- */

static int refuse_length(struct socket *socket, const struct dst *dst, size_t length)
{
    struct endpoint to = {dst->meta.destination, dst->ports.destination_port};
    bool is_ipv4 = ip_is_v4(&to.address);
    uint32_t mtu =
        dst->segment_size && !is_ipv4 ? IPV6_MAX_PAYLOAD + sizeof(struct ipv6_header) : dst->mtu;

    if (!is_ipv4 || length <= UINT16_MAX)
        socket_report_too_long(socket, to, mtu);
    return -EMSGSIZE;
}

int send_check(struct socket *socket, const struct dst *dst, const struct tx_message *message,
               bool is_begun)
{
    size_t headers = ip_header_size(ip_family_of(&dst->meta.destination)) + sizeof(dst->ports);

    if (message->length > dst->max_payload)
        return refuse_length(socket, dst, message->length);

    int result = is_begun ? 0 : socket_take_error(socket);

    if (result < 0 || (dst->is_shut && !is_begun))
        return result < 0 ? result : -EPIPE;
    if (!tx_message_is_readable(message))
        return -EFAULT;
    if (dst->meta.flags & PACKET_RAW)
        return raw_check(&dst->meta, message);
    if (!dst->segment_size)
        return 0;
    if (headers + RTE_MIN(message->length, (size_t)dst->segment_size) > dst->mtu)
        return -EMSGSIZE;
    return message->length > (size_t)dst->segment_size * MAX_PIECES ? -EINVAL : 0;
}

/* Sends on the empty burst's dst. */
static int send_to_target(struct tx_burst burst, enum dst_target target,
                          const struct tx_message *message, enum tx_mode mode)
{
    int result;

    switch (target) {
    case DST_PORT:
        return send_to_port(burst, message, mode);
    case DST_PORT_AND_LOCAL:
        result = send_to_port(burst, message, mode);
        return result < 0 ? result : send_to_local(burst.call, burst.dst, message, true);
    case DST_LOCAL:
        return send_to_local(burst.call, burst.dst, message, false);
    case DST_KERNEL:
        return ksock_send(burst.socket, message, NULL);
    case DST_CORK:
        return cork_send(burst.call, message);
    default:
        return burst.dst->error;
    }
}

int send_uncorked(const struct call *call, struct dst *dst, const struct tx_message *message)
{
    struct tx_burst burst;
    int result = burst_begin(&burst, call, NULL);

    burst.dst = dst;
    if (result == 0)
        result = send_to_target(burst, dst->target, message, TX_OVER_LIMIT);
    if (result == -EAGAIN)
        socket_loop_back(call->socket, NULL, LOOP_HAS_LEFT); /* counts the drop */
    return result == -EAGAIN ? 0 : result;
}

/*
 * The kernel takes a UDP_SEGMENT send to the device in one piece, which AF_XDP cannot. The socket's
 * shorter sends follow it there, to keep their order.
 */
static bool turns_to_kernels_gso(const struct tx_burst *burst, const struct tx_message *message)
{
    enum { FEW_SEGMENTS = 2 };
    const struct dst *dst = burst->dst;
    struct socket *socket = burst->socket;

    if (dst->target != DST_PORT || !dst->kernel_route || !dst->segment_size ||
        message->length <= (size_t)FEW_SEGMENTS * dst->segment_size ||
        load_relaxed(&socket->engine->classifies_output))
        return false;
    engine_flush(socket->engine, burst->now);
    if (sock_tx_length(socket->sock) > 0)
        return false;
    store_relaxed(&socket->sock->kernel.sends_gso, true);
    socket_invalidate_dsts(socket);
    return true;
}

/* For a message that burst_add() has refused. By value, to keep both in registers. */
static NOINLINE int check_and_send(struct tx_burst burst, struct tx_message message)
{
    if (turns_to_kernels_gso(&burst, &message))
        return ksock_send(burst.socket, &message, HOST_REASON_GSO);

    const struct dst *dst = burst.dst;
    bool is_kernels = dst->kernel_route && message.length > dst->max_payload;
    enum dst_target target = is_kernels ? DST_KERNEL : dst->target;
    bool is_routed = target != DST_KERNEL && target != DST_CORK && target != DST_ERROR;
    int result = is_routed ? send_check(burst.socket, dst, &message, false) : 0;

    return result < 0 ? result : send_to_target(burst, target, &message, TX_MAY_BATCH);
}

/* ---- To a same-host peer ---- */

static NOINLINE int send_marked(struct tx_burst burst, struct tx_message message, uint8_t mark)
{
    alignas(struct cmsghdr) char control[MARKED_CONTROL_SIZE];
    struct dst dst = *burst.dst;

    peer_mark(&message, &dst, mark, control);
    burst.dst = &dst;

    int result = check_and_send(burst, message);

    peer_ops()->marked(burst.socket, &dst.peer, result == 0);
    return result;
}

static int send_to_peer(const struct tx_burst *burst, struct tx_message message)
{
    int result = unlikely(burst->has_error) ? socket_take_error(burst->socket) : 0;
    uint8_t mark = 0;

    if (unlikely(result < 0 || !tx_message_is_readable(&message)))
        return result < 0 ? result : -EFAULT;
    if (likely(peer_ops()->send(burst->socket, &burst->dst->peer, &message, 1, burst->now, &mark)))
        return 0;
    return mark ? send_marked(*burst, message, mark) : check_and_send(*burst, message);
}

unsigned burst_send_to_peer(const struct tx_burst *burst, const struct tx_message *messages,
                            unsigned count)
{
    return burst->has_error ? 0
                            : peer_ops()->send(burst->socket, &burst->dst->peer, messages, count,
                                               burst->now, NULL);
}

/* ---- A whole send ---- */

/* -EAGAIN if there is no room. */
static int try_send(const struct call *call, const struct tx_message *message)
{
    struct tx_burst burst;
    struct rte_mbuf *mbuf;
    int result = burst_begin(&burst, call, &mbuf);

    if (unlikely(result < 0))
        return result;
    burst_route(&burst, message);
    if (likely(burst_add(&burst, message) == 0))
        return transmit_one(&burst, TX_MAY_BATCH);
    return burst.dst->peer.flow ? send_to_peer(&burst, *message) : check_and_send(burst, *message);
}

static bool may_send(const struct wait *wait)
{
    const struct socket *socket = wait->call->socket;

    return ((owner_is_gone || (sock_tx_has_room(socket->sock) && buffer_allowance(socket) > 0)) &&
            !ksock_is_full(socket) && !load_relaxed(&wait->call->shared->failed)) ||
           socket_has_error(socket) || sock_has(socket->sock, FLAG_SHUT_WRITE);
}

static NOINLINE int wait_and_send(struct call *call, struct tx_message message)
{
    struct socket *socket = call->socket;
    int64_t timeout_ns = socket_timeout(socket, &socket->sock->tx_timeout_ns, message.flags);
    struct wait wait = {
        .call = call,
        .is_over = may_send,
        .timeout_ns = timeout_ns,
        .bits = socket->sock->tx.wake_bit,
        .restarts = timeout_ns == WAIT_FOREVER,
        .needs_rechecks = true, /* nobody is woken when buffers return to the pool */
    };
    int result;

    if (load_relaxed(&socket->is_pollable)) {
        atomic_store(&socket->sock->owes_room, true);
        fence_after_atomic(); /* whoever makes room reads that flag afterwards */
    }
    do {
        wait.engine = socket->engine;
        wait.queue = &socket->sock->tx;
        result = wait_until(&wait, clock_now());
    } while (result == 0 && (result = try_send(call, &message)) == -EAGAIN);
    return result;
}

int send_message(struct call *call, const struct tx_message *message)
{
    int result = try_send(call, message);

    if (unlikely(result == -EAGAIN))
        result = wait_and_send(call, *message);
    return unlikely(result == -EADDRINUSE) ? -EAGAIN : result; /* no port was free; see dst.c */
}
