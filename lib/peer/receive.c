/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receiving from the rings and the usual path, in each flow's order.
 *
 * A datagram of the usual path comes after all that its flow's ring held when it was first seen.
 * A check comes at its fence, and what follows the fence waits for it.
 */
#include "lib/socket/receive.h"

#include "lib/peer/state.h"
#include "lib/socket/zc_receive.h"

/* A socket without inflows looks at one datagram in this time, to find a peer. */
enum { SAMPLE_GAP_MS = 1 };

/* In place of a sequence. */
enum { ANY_FENCE = -1, NO_FENCE = -2 };

bool inflows_want_arrivals(struct socket *socket, uint64_t now)
{
    const struct inflows *in = inflows_of(socket);

    return load_relaxed(&in->count) > 0 || now >= load_relaxed(&in->sample_at);
}

/* ---- From a ring ---- */

static void put_first(struct inflows *in, struct inflow *flow, uint64_t until, int fence)
{
    in->first = flow;
    in->first_until = (uint32_t)until;
    in->first_fence = fence;
}

static bool is_within_first(const struct inflows *in)
{
    return (int32_t)(in->first_until - (uint32_t)in->first->reader.tail) > 0;
}

static NOINLINE struct inflow *first_if_ready(struct inflows *in)
{
    struct inflow *flow = in->first;
    struct peer_record record;

    while (is_within_first(in) && inflow_peek(flow, &record)) {
        if (!record.is_fence)
            return flow;
        if (in->first_fence == ANY_FENCE || in->first_fence == record.sequence)
            break;
        peer_ring_consume(&flow->reader, &record);
        flow->fence_deadline_ns = flow->check_bytes = 0;
    }
    return in->first = NULL;
}

/* Points the flow's view at the record's next datagram. Returns whether that is its last. */
static bool view_datagram(struct inflow *flow, const struct sock *sock,
                          const struct peer_record *record, const char *payload)
{
    uint32_t offset = RTE_MIN(flow->segment_offset, (uint32_t)record->length);
    uint32_t left = record->length - offset;
    bool has_segments = record->segment_size && left > record->segment_size;
    bool is_cut = has_segments && !sock_has(sock, FLAG_GRO);

    flow->view.buf_addr = (char *)payload + offset;
    flow->view.pkt_len = flow->view.data_len = (uint16_t)(is_cut ? record->segment_size : left);
    flow->view.tso_segsz = record->segment_size;
    flow->meta.flags = has_segments && !is_cut ? PACKET_SEGMENTED : 0;
    flow->meta.tos = record->tos;
    memcpy(&flow->meta.queued.arrived_ns, record->sent_ns, sizeof(record->sent_ns));
    flow->meta.queued.drops_before =
        (uint32_t)load_relaxed(&sock->rx_dropped) - (flow->dropped - record->drops_before);
    return !is_cut;
}

static void consume(struct inflow *flow, struct sock *sock, const struct peer_record *record,
                    bool is_last)
{
    uint32_t length = flow->view.pkt_len;

    counter_add(&sock->from_peers.datagrams,
                unlikely(flow->meta.flags & PACKET_SEGMENTED)
                    ? (length + record->segment_size - 1) / record->segment_size
                    : 1);
    counter_add(&sock->from_peers.bytes, length);
    flow->received++;
    peer_datagrams++;
    flow->segment_offset = is_last ? 0 : flow->segment_offset + length;
    if (likely(is_last))
        peer_ring_consume(&flow->reader, record);
}

/* Another process may be about to take the same datagram. Only one is taken in a call. */
static NOINLINE int reserve(const struct call *call, const struct receiver *to, struct inflow *flow,
                            const struct peer_record *record, bool is_last)
{
    if (to->buffers && !zc_may_lend_copy(call))
        return -ENOBUFS;
    return (to->flags & MSG_PEEK) ||
                   inflow_reserve(flow, is_last ? peer_record_size(record) - flow->segment_offset
                                                : flow->view.pkt_len)
               ? 0
               : -EAGAIN;
}

static int take_from_ring(const struct call *call, const struct receiver *to, struct inflows *in,
                          struct inflow *flow)
{
    struct sock *sock = call->socket->sock;
    struct peer_record record;
    const char *payload;
    unsigned received = 0;

    while (received < to->count && (!in->first || is_within_first(in)) &&
           (payload = inflow_peek(flow, &record)) && !record.is_fence) {
        bool is_last = view_datagram(flow, sock, &record, payload);
        int refusal = likely(!flow->shared_place) ? 0
                      : received > 0              ? -EAGAIN
                                                  : reserve(call, to, flow, &record, is_last);

        if (unlikely(refusal < 0))
            return received > 0 ? (int)received : refusal;

        struct outcome outcome = receive_copy(call, to, received, &flow->view);

        if (unlikely(to->flags & MSG_PEEK)) {
            if (!in->first)
                put_first(in, flow, flow->reader.tail + 1, ANY_FENCE);
            return outcome.received;
        }
        if (likely(outcome.consumed > 0))
            consume(flow, sock, &record, is_last);
        if (unlikely(outcome.received <= 0))
            return received > 0 ? (int)received : outcome.received;
        received++;
    }
    if (flow->is_hot && TAILQ_NEXT(flow, in_hot)) {
        TAILQ_REMOVE(&in->hot, flow, in_hot);
        TAILQ_INSERT_TAIL(&in->hot, flow, in_hot);
    }
    in->is_usuals_turn = true;
    return received > 0 ? (int)received : -EAGAIN;
}

/* ---- From the usual path ---- */

static int examine(struct socket *socket, struct inflows *in, uint64_t now)
{
    struct arrival *arrival = &in->arrival;
    int result = arrival_peek(socket, arrival);

    if (result < 0)
        return result;
    store_relaxed(&in->sample_at, now + ticks_from_ms(SAMPLE_GAP_MS));

    struct inflow *flow = inflows_observe(socket, arrival, now);

    in->has_arrival = true;
    if (!flow)
        return 0;

    bool is_check = arrival->ttl + flow->hops >= MARK_FIRST_CHECK;

    arrival->checked = is_check ? flow : NULL;
    /* While the ring is open, an unmarked one is from another socket of that name. */
    if (is_check || flow->has_entered || arrival->ttl <= PLAIN_TTL_MAX)
        put_first(in, flow, flow->reader.head,
                  is_check                 ? (arrival->ttl + flow->hops) % CHECK_SEQUENCES
                  : flow->reader.is_closed ? NO_FENCE
                                           : ANY_FENCE);
    return 0;
}

/* A check of several segments may come as that many datagrams. */
static void pass_fence(struct inflow *flow, const struct peer_record *fence,
                       const struct arrival *arrival, uint64_t now)
{
    flow->check_bytes += arrival->length;
    if (flow->check_bytes < fence->length)
        return;
    flow->echo = proof_echo(flow->echo, (uint8_t)(arrival->ttl + flow->hops), arrival->tos,
                            flow->check_bytes);
    store_relaxed(&flow->reader.ring->echo, flow->echo);
    peer_ring_consume(&flow->reader, fence);
    flow->fence_deadline_ns = flow->check_bytes = 0;
    flow->has_entered = true;
    flow->is_by_port = arrival->is_by_port;
    flow->checked_at = now;
    flow->view.hash.usr = (uint32_t)arrival->index;
    if (!peer_ring_is_empty(&flow->reader)) {
        inflow_make_hot(flow);
        inflow_announce(flow);
    }
}

static NOINLINE int take_arrival(const struct call *call, const struct receiver *to,
                                 struct inflows *in, uint64_t now)
{
    struct arrival *arrival = &in->arrival;
    struct inflow *flow = arrival->checked;
    struct receiver one = {to->messages, to->buffers, 1, to->flags};
    struct peer_record fence;
    bool is_at_fence = flow && inflow_peek(flow, &fence) && fence.is_fence;
    int result = receive_usual(call, &one, arrival->is_by_port);

    if (is_at_fence)
        arrival->true_ttl = flow->meta.ttl;
    if (result > 0 && to->messages)
        arrival_unmark(arrival, &to->messages->msg_hdr);
    if (result == -ENOBUFS || result == -ENOMEM || (result > 0 && (to->flags & MSG_PEEK))) {
        in->has_arrival = load_relaxed(&in->count) > 0;
        in->is_usuals_turn = true;
        return result;
    }
    /* The socket's error has come first, and the datagram is still there. */
    if (is_at_fence && (result > 0 || result == -EFAULT))
        pass_fence(flow, &fence, arrival, now);
    in->has_arrival = in->is_usuals_turn = false;
    return result;
}

/* ---- Choosing ---- */

/* Sets `*flow` to the ring that is next, or to NULL for the usual path. Else a negative errno. */
static int choose(struct socket *socket, struct inflows *in, uint64_t now, struct inflow **flow)
{
    bool has_usual = usual_has_datagram(socket);

    if (unlikely(in->first) && (*flow = first_if_ready(in)))
        return 0;
    if (!(has_usual && in->is_usuals_turn) && (*flow = inflows_next_ready(socket)))
        return 0;
    if (!has_usual)
        return -ENODATA;

    int result = in->has_arrival ? 0 : examine(socket, in, now);

    *flow = in->first ? first_if_ready(in) : NULL;
    return result;
}

FLATTEN int inflows_receive(const struct call *call, const struct receiver *to, uint64_t now)
{
    struct socket *socket = call->socket;
    struct inflows *in = inflows_of(socket);
    struct inflow *flow;

    biased_lock(&in->lock);
    if (unlikely(load_relaxed(&in->reader)))
        reader_claim(socket);

    int result = choose(socket, in, now, &flow);

    /* A faulty sender may go on without checks, when it no longer has its socket or its way here.
     */
    if (result == 0 && flow &&
        unlikely(!within_ms(now, flow->checked_at, FLOW_IDLE_MS) ||
                 (flow->is_by_port && instance_inspects(socket))))
        inflow_end(flow);
    if (likely(result == 0))
        result = flow ? take_from_ring(call, to, in, flow) : take_arrival(call, to, in, now);
    biased_unlock(&in->lock);
    return result;
}

int inflows_next_length(struct socket *socket)
{
    struct inflows *in = inflows_of(socket);
    struct inflow *flow = NULL;
    struct peer_record record;
    const char *payload;
    int length = -ENODATA;

    if (load_relaxed(&in->count) == 0)
        return length;
    biased_lock(&in->lock);

    int result = choose(socket, in, clock_now(), &flow);

    if (result == 0 && flow && (payload = inflow_peek(flow, &record))) {
        view_datagram(flow, socket->sock, &record, payload);
        length = (int)flow->view.pkt_len;
        if (!in->first)
            put_first(in, flow, flow->reader.tail + 1, ANY_FENCE);
    } else if (result == 0) {
        in->is_usuals_turn = true;
        length = (int)in->arrival.length;
    } else if (result != -ENODATA && result != -EAGAIN) {
        atomic_store(&socket->sock->error, -result); /* the peek has taken it */
    }
    biased_unlock(&in->lock);
    return length;
}

uint32_t inflows_charge(const struct socket *socket)
{
    struct inflows *in = inflows_of(socket);
    struct inflow *flow;
    uint64_t charge = 0;

    biased_lock(&in->lock);
    LIST_FOREACH (flow, &in->flows, in_socket) {
        if (flow->reader.ring) {
            inflow_refresh(flow);
            charge += peer_ring_charge(&flow->reader);
        }
    }
    biased_unlock(&in->lock);
    return (uint32_t)RTE_MIN(charge, (uint64_t)UINT32_MAX);
}
