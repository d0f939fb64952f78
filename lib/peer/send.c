/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending on a flow to a peer: into its ring, or by the usual path with a mark. */
#include "lib/peer/state.h"
#include "poller/base/random.h"

enum {
    /* A check is due after this long and this many datagrams, and in any case after a second. */
    CHECK_GAP_MS = 80,
    CHECK_GAP_DATAGRAMS = 8,
    CHECK_GAP_MAX_MS = 1000,
    ECHO_TIMEOUT_MS = 100,
    RARE_MS = 10,
    /* These pass any path, and any kernel. */
    SAFE_LENGTH = 512,
    SAFE_SEGMENTS = 64,
};

enum step_of_flow { MAY_USE_RING, CHECK_IS_DUE, MUST_END };

static enum step_of_flow review(struct outflow *flow, const struct socket *socket, uint64_t now)
{
    if (unlikely(flow->echo_awaited_at)) {
        if (load_relaxed(&flow->writer.ring->echo) == flow->echo)
            flow->echo_awaited_at = 0;
        else if (!within_ms(now, flow->echo_awaited_at, ECHO_TIMEOUT_MS))
            return MUST_END;
    }
    if (unlikely(flow->is_by_port) && instance_inspects(socket))
        return MUST_END;
    if (likely(within_ms(now, flow->checked_at, CHECK_GAP_MS)))
        return MAY_USE_RING;
    if (!flow->checked_at)
        return CHECK_IS_DUE;
    if (!within_ms(now, flow->checked_at, FLOW_IDLE_MS))
        return MUST_END;
    return flow->sent - flow->sent_at_check >= CHECK_GAP_DATAGRAMS ||
                   !within_ms(now, flow->checked_at, CHECK_GAP_MAX_MS)
               ? CHECK_IS_DUE
               : MAY_USE_RING;
}

/* What the network has to carry in one piece. */
static size_t unit_of(const struct peer_route *route, size_t length)
{
    return route->segment_size ? RTE_MIN(length, (size_t)route->segment_size) : length;
}

/* Only the network knows its MTU and its filters, and only the kernel what it would refuse. */
static bool is_like_a_check(const struct outflow *flow, const struct peer_route *route,
                            size_t length)
{
    size_t unit = unit_of(route, length);

    return (unit <= SAFE_LENGTH || unit <= flow->longest[route->segment_size != 0]) &&
           (!route->segment_size || length <= RTE_MIN((size_t)route->segment_size * SAFE_SEGMENTS,
                                                      (size_t)UDP_MAX_PAYLOAD)) &&
           (flow->toses[route->tos / 64] >> route->tos % 64 & 1);
}

static void note_tos(struct outflow *flow, uint8_t tos)
{
    flow->toses[tos / 64] |= UINT64_C(1) << tos % 64;
}

static NOINLINE void end_flow(struct outflow *flow)
{
    int cancel_state = cancellation_off();

    outflow_end(flow);
    cancellation_restore(cancel_state);
}

/* Returns the mark, or zero if the flow has ended. */
static NOINLINE uint8_t begin_check(struct outflow *flow, const struct peer_route *route,
                                    size_t length, bool is_due, uint64_t now)
{
    struct peer_record fence = {
        .length = (uint16_t)length, .is_fence = true, .sequence = flow->checks % CHECK_SEQUENCES};
    uint32_t *longest = &flow->longest[route->segment_size != 0];
    uint8_t mark =
        (uint8_t)(MARK_FIRST_CHECK + random_below(MARK_CHECKS / CHECK_SEQUENCES) * CHECK_SEQUENCES +
                  fence.sequence);
    uint64_t since = flow->writer.head;

    if (!flow->echo_awaited_at)
        flow->checks_echoed = flow->checks;
    if (flow->checks++ - flow->checks_echoed == CHECK_SEQUENCES || length > UINT16_MAX ||
        !peer_ring_put(&flow->writer, &fence) || !peer_ring_publish(&flow->writer, since)) {
        end_flow(flow);
        return 0;
    }
    if (is_due) {
        flow->checked_at = now;
        flow->sent_at_check = flow->sent;
    }
    *longest = RTE_MAX(*longest, (uint32_t)unit_of(route, length));
    note_tos(flow, route->tos);
    flow->echo = proof_echo(flow->echo, mark, route->tos, length);
    flow->echo_awaited_at = flow->echo_awaited_at ? flow->echo_awaited_at : now;
    return mark;
}

static NOINLINE uint8_t next_proof_mark(struct outflow *flow, uint8_t tos, uint64_t now)
{
    if (!within_ms(now, flow->began_at, PROOF_TIMEOUT_MS)) {
        end_flow(flow);
        return 0;
    }
    if (flow->marks > 0 && !flow->marks_pass)
        return 0;
    note_tos(flow, tos);
    return proof_mark(flow->from.inode, flow->secret, flow->marks++);
}

/* As in Linux, a datagram for which the receiver has no room is lost, and counts as sent. */
static bool put(struct outflow *flow, struct peer_record *record, const struct tx_message *message)
{
    record->length = (uint16_t)message->length;
    record->drops_before = flow->writer.dropped;

    char *to = peer_ring_put(&flow->writer, record);

    if (unlikely(!to))
        return peer_ring_drop(&flow->writer);
    for (size_t i = 0; i < message->part_count; i++)
        if (likely(message->parts[i].iov_len > 0))
            to = mempcpy(to, message->parts[i].iov_base, message->parts[i].iov_len);
    return true;
}

static void count_sent(struct sock *sock, const struct peer_route *route, size_t length)
{
    uint64_t datagrams = unlikely(route->segment_size && length > 0)
                             ? (length + route->segment_size - 1) / route->segment_size
                             : 1;

    counter_add(&sock->to_peers.datagrams, datagrams);
    counter_add(&sock->to_peers.bytes, length + datagrams * sizeof(struct udp_header));
}

/*
 * An answer now takes the peer's whole wake-up, and spinning for it costs more than a sleep. That
 * is worth it where it begins a burst, and negligible where it is rare.
 */
static NOINLINE void ring_doorbell(struct outflow *flow)
{
    uint64_t now = clock_now();

    this_caller->has_woken_peer = flow->sent == flow->sent_at_doorbell + 1 &&
                                  !within_us(now, flow->doorbell_at, 2 * DEFAULT_SPIN_US) &&
                                  within_ms(now, flow->doorbell_at, RARE_MS);
    flow->doorbell_at = now;
    flow->sent_at_doorbell = flow->sent;
    syscall(SYS_sendto, flow->link.fd, "!", 1L, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0L);
}

/* Returns how many it has taken, or -EPIPE if the receiver has closed the ring. */
static int write_ring(struct outflow *flow, struct socket *socket, const struct peer_route *route,
                      const struct tx_message *messages, unsigned count)
{
    struct peer_record record = {.segment_size = route->segment_size, .tos = route->tos};
    uint64_t since = flow->writer.head;
    unsigned taken = 0;

    if (unlikely(flow->wants_time))
        memcpy(record.sent_ns, &(uint64_t){clock_real_ns()}, sizeof(record.sent_ns));
    for (; taken < count && is_like_a_check(flow, route, messages[taken].length); taken++)
        if (unlikely(!put(flow, &record, &messages[taken])))
            return -EPIPE;
    if (likely(flow->writer.head != since)) {
        if (unlikely(!peer_ring_publish(&flow->writer, since)))
            return -EPIPE;
        if (unlikely(peer_ring_needs_doorbell(&flow->writer)))
            ring_doorbell(flow);
    }
    for (unsigned i = 0; i < taken; i++)
        count_sent(socket->sock, route, messages[i].length);
    flow->sent += taken;
    peer_datagrams += taken;
    return (int)taken;
}

/* With the lock. NULL if the flow has ended since the route was made. */
static struct outflow *flow_of(const struct socket *socket, const struct peer_route *route)
{
    struct outflow *flow = route->flow;

    return load_relaxed(&flow->link.socket) == socket && flow->serial == route->serial ? flow
                                                                                       : NULL;
}

/*
 * Holds `marking` if it returns a mark. Two threads' checks could otherwise pass each other, and
 * each take the other's place at the fences.
 */
static NOINLINE uint8_t take_mark(struct socket *socket, const struct peer_route *route,
                                  size_t length)
{
    struct outflows *out = outflows_of(socket);
    uint8_t mark = 0;

    pthread_mutex_lock(&out->marking);
    biased_lock(&out->lock);

    struct outflow *flow = flow_of(socket, route);
    uint64_t now = clock_now();

    if (flow && flow->state == OUTFLOW_OPEN)
        mark = begin_check(flow, route, length, review(flow, socket, now) == CHECK_IS_DUE, now);
    else if (flow)
        mark = next_proof_mark(flow, route->tos, now);
    biased_unlock(&out->lock);
    if (!mark)
        pthread_mutex_unlock(&out->marking);
    return mark;
}

FLATTEN unsigned outflows_send(struct socket *socket, const struct peer_route *route,
                               const struct tx_message *messages, unsigned count, uint64_t now,
                               uint8_t *mark)
{
    struct outflows *out = outflows_of(socket);
    int taken = 0;

    biased_lock(&out->lock);

    struct outflow *flow = flow_of(socket, route);

    if (likely(flow && flow->state == OUTFLOW_OPEN)) {
        enum step_of_flow step = review(flow, socket, now);

        if (likely(step == MAY_USE_RING))
            taken = write_ring(flow, socket, route, messages, count);
        if (unlikely(step == MUST_END || taken < 0))
            end_flow(flow);
    }
    biased_unlock(&out->lock);
    if (unlikely(taken <= 0) && mark)
        *mark = take_mark(socket, route, messages->length);
    return (unsigned)RTE_MAX(taken, 0);
}

/* After a refusal the receiver would wait at the fence. A proof only takes a cycle more. */
void outflows_marked(struct socket *socket, const struct peer_route *route, bool is_sent)
{
    struct outflows *out = outflows_of(socket);

    biased_lock(&out->lock);

    struct outflow *flow = flow_of(socket, route);

    if (!is_sent && flow && flow->state == OUTFLOW_OPEN)
        end_flow(flow);
    biased_unlock(&out->lock);
    pthread_mutex_unlock(&out->marking);
}
