/* SPDX-License-Identifier: BSD-3-Clause */
/* The receive pipeline: wait -> dequeue a burst -> copy or lend. recvfrom() is a burst of one. */
#include "lib/socket/receive.h"

#include "lib/fd/ksock_poll.h"
#include "lib/socket/control.h"
#include "lib/socket/copy_out.h"
#include "lib/socket/message.h"
#include "lib/socket/shared_receive.h"
#include "lib/socket/zc_receive.h"

/* Receives that may skip the clock, which would be a fifth of their cost. */
enum { MAX_CLOCKLESS = 7 };

void receive_defer_error(const struct call *call, int error)
{
    if (error != -EAGAIN && error != -EINTR && error != -EBADF && !call->is_lost)
        atomic_store(&call->socket->sock->error, -error);
}

/* Gives a burst to the receiver's entries from `first` on. It stays in the queue meanwhile. */
static struct outcome consume(const struct call *call, struct receiver to, unsigned first,
                              struct rte_mbuf **mbufs, unsigned count)
{
    if (to.buffers) {
        int lent = zc_lend(call, to.buffers + first, mbufs, count);

        return (struct outcome){lent, (unsigned)RTE_MAX(lent, 0)};
    }
    for (unsigned i = 0; i < count; i++) {
        struct mmsghdr *message = &to.messages[first + i];

        if (first + i > 0 && unlikely(message_length(&message->msg_hdr) < 0))
            return (struct outcome){(int)i, i};

        ssize_t length = copy_out(call, mbufs[i], &message->msg_hdr, to.flags);

        if (unlikely(length < 0)) {
            if (first + i > 0)
                receive_defer_error(call, (int)length);
            /* As in Linux, that datagram is lost. */
            return (struct outcome){first + i > 0 ? (int)i : (int)length, i + 1};
        }
        message->msg_len = (unsigned)length;
    }
    return (struct outcome){(int)count, count};
}

/* A socket has a queue for each engine, and takes from them in turn. A flow comes by one engine. */
static struct queue *next_queue(struct socket *socket, bool takes)
{
    struct sock *sock = socket->sock;
    unsigned index = socket->rx_cursor;

    if (likely(sock->rx_count <= 1))
        return &sock->rx;
    for (unsigned left = sock->rx_count; left > 0 && queue_length(sock_rx(sock, index)) == 0;
         left--)
        index = (index + 1) % sock->rx_count;
    /* A datagram that is peeked at must be the next. */
    socket->rx_cursor = (index + takes) % sock->rx_count;
    return sock_rx(sock, index);
}

struct outcome receive_copy(const struct call *call, const struct receiver *to, unsigned index,
                            struct rte_mbuf *view)
{
    if (!to->buffers)
        return consume(call, *to, index, &view, 1);

    int lent = zc_lend_copy(call, to->buffers + index, view);

    return (struct outcome){lent, lent > 0};
}

/* Spilled datagrams are read where they lie, one at a time. */
static NOINLINE int dequeue_spilled(const struct call *call, struct receiver to,
                                    struct queue *queue)
{
    struct spill_view view;
    int received = 0;
    int result;

    do {
        struct outcome outcome = {.received = spill_peek(queue, &view)};

        if (outcome.received == 0)
            outcome = receive_copy(call, &to, (unsigned)received, &view.head);
        if (outcome.consumed > 0 && !(to.flags & MSG_PEEK))
            spill_consume(queue, &view);
        result = outcome.received;
    } while (result > 0 && (unsigned)++received < to.count);
    return received > 0 ? received : result;
}

/* Frees what has left the queue: the copied datagrams, or all but the heads of the lent ones. */
static void release(const struct call *call, struct receiver to, struct rte_mbuf **mbufs,
                    unsigned count, bool has_chains)
{
    if (unlikely(has_chains) && to.buffers) {
        zc_free_tails(call, mbufs, count);
    } else if (unlikely(has_chains)) {
        for (unsigned i = 0; i < count; i++)
            socket_free(call, mbufs[i]);
    } else if (!to.buffers && count == 1) {
        buffer_free_segment(&call->self->buffers, call->socket->engine, mbufs[0]);
    } else if (!to.buffers) {
        buffers_give(&call->self->buffers, call->socket->engine, mbufs, count);
    }
}

/* What is claimed cannot be put back, so that is no more than the call has sound messages for. */
static int take_claimed(const struct call *call, struct receiver to, struct queue *queue)
{
    struct rte_mbuf **mbufs = call->self->batch;
    unsigned most = 1;

    while (most < RTE_MIN(to.count, (unsigned)UIO_MAXIOV) &&
           (to.buffers || message_length(&to.messages[most].msg_hdr) >= 0))
        most++;

    int count = shared_claim(call->socket, queue, mbufs, most);

    if (count < 0)
        return count;

    struct outcome outcome = consume(call, to, 0, mbufs, (unsigned)count);

    release(call, to, mbufs, outcome.consumed, true);
    for (unsigned i = outcome.consumed; i < (unsigned)count; i++)
        socket_free(call, mbufs[i]);
    return outcome.received;
}

/* For a socket that other processes have too. It releases `rx.lock`. */
static NOINLINE int dequeue_shared(const struct call *call, struct receiver to, struct queue *queue)
{
    struct socket *socket = call->socket;
    ssize_t result;

    if (!to.buffers && (to.flags & MSG_PEEK)) {
        result = shared_peek(call, queue, &to.messages->msg_hdr, to.flags);
        to.messages->msg_len = (unsigned)RTE_MAX(result, 0);
        result = result < 0 ? result : 1;
    } else {
        result = take_claimed(call, to, queue);
    }
    if (load_relaxed(&socket->sock->has_one_reader) &&
        socket_command(socket, (struct socket_command){.op = SOCKET_UNSHARE}) == 0 &&
        !queue->is_shared)
        socket->identity = 0;
    biased_unlock(&socket->rx.lock);
    return result == -ENETDOWN ? -EAGAIN : (int)result;
}

/* Returns how many were received, or a negative errno: -EAGAIN if the queue is empty. */
static int dequeue(const struct call *call, struct receiver to)
{
    struct socket *socket = call->socket;
    struct rte_mbuf *one;
    struct rte_mbuf **mbufs = to.count == 1 ? &one : call->self->batch;
    struct outcome outcome = {0};

    biased_lock(&socket->rx.lock);

    struct queue *queue = next_queue(socket, !(to.flags & MSG_PEEK));
    if (unlikely(queue->is_shared))
        return dequeue_shared(call, to, queue);

    unsigned count = queue_peek_burst(queue, mbufs, RTE_MIN(to.count, (unsigned)UIO_MAXIOV));

    if (likely(count > 0))
        outcome = consume(call, to, 0, mbufs, count);
    else
        outcome.received = dequeue_spilled(call, to, queue);
    if (unlikely(outcome.consumed == 0 || (to.flags & MSG_PEEK))) {
        biased_unlock(&socket->rx.lock);
        return outcome.received;
    }

    uint64_t buffers = queue_advance(queue, mbufs, outcome.consumed);

    biased_unlock(&socket->rx.lock);
    release(call, to, mbufs, outcome.consumed, buffers > outcome.consumed);
    return outcome.received;
}

static NOINLINE int receive_from_kernel(const struct call *call, struct receiver to)
{
    if (to.buffers)
        return zc_lend_from_kernel(call, to.buffers);

    ssize_t length = ksock_receive(call->socket, &to.messages->msg_hdr, to.flags);

    if (length < 0)
        return (int)length;
    to.messages->msg_len = (unsigned)length;
    return 1;
}

NOINLINE int receive_usual(const struct call *call, const struct receiver *to, bool is_by_port)
{
    return is_by_port ? dequeue(call, *to) : receive_from_kernel(call, *to);
}

static NOINLINE int receive_error(const struct call *call, struct receiver to)
{
    struct socket *socket = call->socket;
    struct rte_mbuf *entry = NULL;

    if (!load_relaxed(&socket->sock->error_count) && ksock_is_in_step(socket))
        return receive_from_kernel(call, to);

    ssize_t result = socket_dequeue_error(socket, &entry);

    if (result < 0)
        return (int)result;
    result = copy_out_error(call, entry, &to.messages->msg_hdr, to.flags);
    socket_free(call, entry);
    if (result < 0)
        return (int)result;
    to.messages->msg_len = (unsigned)result;
    return 1;
}

/* After shutdown(), a receive that would block returns an empty message, or no buffer. */
static NOINLINE int end_of_input(struct receiver to)
{
    if (to.buffers)
        return 0;
    if (to.messages->msg_hdr.msg_name)
        to.messages->msg_hdr.msg_namelen = 0;
    to.messages->msg_hdr.msg_controllen = 0;
    to.messages->msg_hdr.msg_flags = to.flags & MSG_CMSG_CLOEXEC;
    to.messages->msg_len = 0;
    return 1;
}

static int take_handed_over(const struct call *call, struct receiver to, struct rte_mbuf *mbuf)
{
    int received = consume(call, to, 0, &mbuf, 1).received;

    release(call, to, &mbuf, 1, mbuf->nb_segs > 1);
    return received;
}

static bool can_receive(const struct wait *wait)
{
    const struct sock *sock = container_of(wait->queue, struct sock, rx);

    return wait->handover->datagram || sock_rx_length(sock) > 0 || load_relaxed(&sock->error) ||
           ksock_has_news(wait->call->socket) || socket_has_peers_datagram(wait->call->socket) ||
           (sock_has(sock, FLAG_SHUT_READ) && wait->timeout_ns != 0);
}

static void arm_peers(const struct wait *wait)
{
    peer_ops()->arm(wait->call->socket);
}

static struct wait wait_for_datagram(struct call *call, int flags, struct handover *handover)
{
    struct socket *socket = call->socket;
    struct sock *sock = socket->sock;
    int64_t timeout_ns = socket_timeout(socket, &socket->sock->rx_timeout_ns, flags);

    return (struct wait){
        .call = call,
        .engine = socket->engine,
        .is_over = can_receive,
        .arm_peers = arm_peers,
        .timeout_ns = timeout_ns,
        .bits = sock->rx.wake_bit,
        .restarts = timeout_ns == WAIT_FOREVER,
        .is_brief =
            load_relaxed(&socket->is_pollable) && (timeout_ns == 0 || sock_rx_length(sock) > 0),
        .queue = &sock->rx,
        .handover = handover,
    };
}

/* After a wait, in which the socket may have moved. Returns its sock. */
static struct sock *follow_socket(struct wait *wait)
{
    const struct socket *socket = wait->call->socket;

    wait->engine = socket->engine;
    wait->queue = &socket->sock->rx;
    wait->bits = wait->queue->wake_bit;
    wait->handover->sock = wait->handover->sock ? socket->sock : NULL;
    return socket->sock;
}

static bool can_lend_copy(const struct wait *wait)
{
    const struct sock *sock = wait->call->socket->sock;

    return zc_may_lend_copy(wait->call) || socket_has_error(wait->call->socket) ||
           sock_has(sock, FLAG_SHUT_READ);
}

/* Goes on with the same wait, under its timeout, until the pool can spare a buffer. */
static NOINLINE int wait_for_buffers(struct wait *wait)
{
    if (sock_has(wait->call->socket->sock, FLAG_SHUT_READ))
        return -EAGAIN;
    wait->is_over = can_lend_copy;
    wait->needs_rechecks = true; /* a buffer's return to the pool wakes nobody */

    int result = wait_until(wait, clock_now());

    wait->is_over = can_receive;
    return result;
}

static bool peers_want_arrivals(struct socket *socket, uint64_t now)
{
    const struct peer_ops *peers = peer_ops();

    return unlikely(peers) && peers->wants_arrivals(socket, now);
}

/* By value, to keep the caller's in registers. */
static NOINLINE int receive_with_peers(const struct call *call, struct receiver to, uint64_t now)
{
    return peer_ops()->receive(call, &to, now);
}

/* From whichever source is next. -ENODATA if none has a datagram. */
static int try_receive(const struct wait *wait, struct receiver to, uint64_t now)
{
    const struct call *call = wait->call;
    struct socket *socket = call->socket;

    if (peers_want_arrivals(socket, now)) {
        wait->handover->sock = NULL;
        return receive_with_peers(call, to, now);
    }
    if (ksock_is_next(socket))
        return receive_from_kernel(call, to);
    if (sock_rx_length(socket->sock) == 0)
        return -ENODATA;
    if (wait->started_at == 0)
        wait_keep_port_polled(wait, now);

    int result = dequeue(call, to);

    call->self->clockless_receives =
        (unsigned)RTE_MIN(sock_rx_length(socket->sock), (uint64_t)MAX_CLOCKLESS);
    return result;
}

static int wait_and_receive(struct call *call, struct receiver to)
{
    struct socket *socket = call->socket;
    struct sock *sock = socket->sock;
    /* A datagram that is handed over escapes the pool's limits, so it must be freed at once. */
    struct handover handover = {.sock = to.buffers || (to.flags & MSG_PEEK) ? NULL : sock};
    struct wait wait = wait_for_datagram(call, to.flags, &handover);
    uint64_t now = clock_now();

    store_relaxed(&sock->read_at, now);
    sock_mark_finished(sock);
    if (wait.timeout_ns == 0 && sock_rx_length(sock) == 0)
        ksock_catch_up();
    else
        ksock_poll_if_stale(now);
    for (int result;; now = clock_now(), sock = follow_socket(&wait)) {
        if (unlikely((result = socket_take_error(socket)) < 0))
            return result;
        if ((result = try_receive(&wait, to, now)) == -ENODATA) {
            if (unlikely(sock_has(sock, FLAG_SHUT_READ)) && wait.timeout_ns != 0)
                return end_of_input(to);
            call->self->sends_in_a_row = 0; /* the answer to what comes must not be held back */
            result = wait_until(&wait, now);
            if (result < 0 || handover.datagram)
                return result < 0 ? result : take_handed_over(call, to, handover.datagram);
            continue;
        }
        if (to.buffers && unlikely(result == -ENOBUFS) && (result = wait_for_buffers(&wait)) < 0)
            return result;
        if (likely(result != -EAGAIN && result != 0))
            return result;
        /* What is queued may be out of reach until the socket has moved. */
        if (unlikely(call_is_disturbed(call)) && call_must_yield(call))
            call_yield(call);
        if (unlikely(call->is_lost))
            return -EBADF;
    }
}

/* Spares a peer's backlog the system call with which a wait may begin. */
static NOINLINE int try_peers_first(const struct call *call, struct receiver to)
{
    uint64_t now = clock_now();

    ksock_poll_if_stale(now);
    if (!peers_want_arrivals(call->socket, now))
        return -ENODATA;
    call->self->clockless_receives = 0;
    return socket_has_error(call->socket) ? -ENODATA : peer_ops()->receive(call, &to, now);
}

int socket_receive(struct call *call, struct receiver to)
{
    struct caller *self = call->self;
    struct socket *socket = call->socket;

    if (!to.buffers && unlikely(to.flags & MSG_ERRQUEUE))
        return receive_error(call, to);
    if (unlikely(peer_ops())) {
        int result = try_peers_first(call, to);

        if (result != -ENODATA && result != -EAGAIN && result != -ENOBUFS && result != 0)
            return result;
    }
    /* While a backlog lasts. If these calls come slowly, the poller sees to the port. */
    if (self->clockless_receives > 0 && to.count == 1 && !load_relaxed(&socket->sock->error) &&
        !ksock_has_news(socket)) {
        int result = dequeue(call, to);

        self->clockless_receives = result > 0 ? self->clockless_receives - 1 : 0;
        store_relaxed(&socket->sock->read_at, load_relaxed(&socket->engine->polled_at));
        if (likely(result != -EAGAIN && result != -ENOBUFS))
            return result;
    }
    return wait_and_receive(call, to);
}

int socket_peek(struct socket *socket, struct packet *meta)
{
    struct spill_view view;

    biased_lock(&socket->rx.lock);

    struct queue *queue = next_queue(socket, false);
    struct rte_mbuf *next = queue->is_shared ? NULL : queue_peek(queue);

    if (!next && !queue->is_shared && spill_peek(queue, &view) == 0)
        next = &view.head;

    int length = queue->is_shared ? shared_next_length(socket, queue)
                 : next           ? (int)next->pkt_len
                                  : -EAGAIN;

    if (next)
        *meta = *packet_of(next);
    biased_unlock(&socket->rx.lock);
    return length < 0 ? -EAGAIN : length;
}

int socket_next_length(struct socket *socket)
{
    return RTE_MAX(socket_peek(socket, &(struct packet){0}), 0);
}

struct rte_mbuf *socket_dequeue(struct socket *socket)
{
    struct queue *queue = next_queue(socket, true);

    struct rte_mempool *pool = socket->engine->shared->pool;
    struct rte_mbuf *mbuf = NULL;

    if (!queue->is_shared)
        return queue_pop(queue) ?: spill_pop(queue, pool);
    if (!holder_is_client(this_holder))
        shared_queue_unspill(queue, pool);
    return shared_queue_claim(pool, queue, &mbuf, 1) > 0 ? mbuf : NULL;
}
