/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's half of the send pipeline: from a socket or its TX ring, through QoS, to a port. */
#include "poller/engine/datapath.h"

#include "poller/qos/classifier.h"
#include "poller/shm/notify.h"

/* Bounds a step: each sender gets at most this many bursts. */
enum { TRANSMIT_ROUNDS = 16 };

static void count_tunnelled(struct engine *engine, struct rte_mbuf *frame)
{
    const struct frame_meta *meta = frame_meta_of(frame);

    if (unlikely(meta->outer_size)) {
        stat_add(&engine->tunnels[meta->tunnel].tx_packets, 1);
        stat_add(&engine->tunnels[meta->tunnel].tx_bytes, frame->data_len - meta->outer_size);
    }
}

/* The frames of one UDP_SEGMENT send. They were chained so that a ring takes all or none. */
static NOINLINE void output_chain(struct engine *engine, struct rte_mbuf *frame)
{
    struct rte_mbuf *frames[MAX_PIECES];
    unsigned port = frame->port;
    unsigned count = 0;

    frame->nb_segs = 1;
    frame->pkt_len = frame->data_len;
    for (struct rte_mbuf *next; frame; frame = next) {
        next = frame->next;
        frame->next = NULL;
        count_tunnelled(engine, frame);
        frames[count++] = frame;
    }
    port_send_burst(engine, port, frames, count);
}

/* Takes the finished frames at the start of `mbufs` that are for one port. Returns how many. */
static unsigned output_frames(struct engine *engine, struct rte_mbuf **mbufs, unsigned count,
                              uint64_t *bytes)
{
    unsigned port = mbufs[0]->port;
    unsigned taken = 0;

    if (unlikely(!port_make_room(engine, port)))
        return 0;
    if (unlikely(mbufs[0]->nb_segs > 1)) {
        *bytes += frame_meta_of(mbufs[0])->ip_payload;
        output_chain(engine, mbufs[0]);
        return 1;
    }
    do {
        *bytes += frame_meta_of(mbufs[taken])->ip_payload;
        count_tunnelled(engine, mbufs[taken]);
    } while (++taken < count && mbufs[taken]->port == port && mbufs[taken]->nb_segs == 1);
    port_send_burst(engine, port, mbufs, taken);
    return taken;
}

/* The same for one IP payload. */
static unsigned output_packet(struct engine *engine, const struct sock *sock, struct rte_mbuf *mbuf,
                              uint64_t *bytes)
{
    uint32_t length = mbuf->pkt_len;
    int result = load_relaxed(&engine->classifies_output)
                     ? classify_output(engine, mbuf, sock->settings.pushes_out)
                     : ip_output(engine, mbuf);

    *bytes += result == 0 ? length : 0;
    return result == 0;
}

/* Returns how many datagrams the ports have taken, and adds them to the socket's counters. */
static unsigned output_burst(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                             unsigned count)
{
    uint64_t bytes = 0;
    unsigned sent = 0;

    while (sent < count) {
        unsigned taken = likely(is_finished_frame(mbufs[sent]))
                             ? output_frames(engine, mbufs + sent, count - sent, &bytes)
                             : output_packet(engine, sock, mbufs[sent], &bytes);

        if (unlikely(taken == 0))
            break;
        sent += taken;
    }
    counter_add(&sock->sent.bytes, bytes);
    counter_add(&sock->sent.datagrams, sent);
    return sent;
}

unsigned engine_send(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                     unsigned count, uint64_t now, bool more)
{
    if (unlikely(sock_tx_length(sock) > 0 || !engine_try_lock(engine, now)))
        return 0;
    for (unsigned i = 0; i < count; i++)
        packet_set_holder(mbufs[i], HOLDER_NONE);

    unsigned sent = output_burst(engine, sock, mbufs, count);

    for (unsigned i = sent; unlikely(i < count); i++)
        packet_set_holder(mbufs[i], this_holder);
    if (likely(sent > 0))
        notify_sent(engine, sock);
    if (!more)
        engine_transmit(engine);
    else if (unlikely(load_relaxed(&engine->classifies_output)))
        classifier_serve(engine);
    engine_unlock(engine); /* which has the poller see to a backlog */
    return sent;
}

void engine_make_template(struct engine *engine, struct header_template *template,
                          const struct packet *packet, const struct udp_header *ports, uint64_t now)
{
    template->payload_limit = 0;
    if (!engine_try_lock(engine, now))
        return;
    if (!load_relaxed(&engine->classifies_output))
        template_make(engine, template, packet, ports);
    template->generation = load_relaxed(&engine->template_generation);
    engine_flush_ports(engine); /* a neighbour may have been probed */
    engine_unlock(engine);
}

void engine_send_local(struct engine *first, struct sock *sender, struct rte_mbuf *mbuf,
                       bool has_left)
{
    if (!has_left) {
        counter_add(&sender->sent_locally.bytes, mbuf->pkt_len);
        counter_add(&sender->sent_locally.datagrams, 1);
        notify_sent(first, sender);
    }
    if (!mbuf) {
        drop(&first->drops, DROP_NO_BUFFER, NULL);
        return;
    }
    packet_set_holder(mbuf, HOLDER_NONE);
    rx_loopback(first, mbuf);
}

/* Takes the lowest set bit out of `*bits`, and returns its index. */
static unsigned take_bit(uint64_t *bits)
{
    unsigned index = (unsigned)__builtin_ctzll(*bits);

    *bits &= *bits - 1;
    return index;
}

/* Moves the sockets that senders have marked onto the list. An idle socket is never visited. */
static void collect_senders(struct engine *engine)
{
    for (uint64_t words = atomic_exchange(&engine->pending_summary, 0); words;) {
        unsigned word = take_bit(&words);

        for (uint64_t bits = atomic_exchange(&engine->pending[word], 0); bits;) {
            struct sock *sock = &engine->shared->socks[word * 64 + take_bit(&bits)];

            if (!sock->is_sender && sock->tx.ring) {
                sock->is_sender = true;
                STAILQ_INSERT_TAIL(&engine->senders, sock, next_sender);
            }
        }
    }
}

/* Sends up to a burst from a TX ring, and returns how many. The rest stays in the ring. */
static unsigned drain_ring(struct engine *engine, struct sock *sock)
{
    struct queue *queue = &sock->tx;
    struct rte_mbuf *burst[BURST];
    unsigned count = rte_ring_dequeue_burst_start(queue->ring, (void **)burst, BURST, NULL);
    uint64_t bytes = 0;
    uint64_t buffers = 0;

    /* A death costs the burst, so the slow part comes before it is begun. */
    if (count > 0 && is_finished_frame(burst[0]) && !port_make_room(engine, burst[0]->port))
        count = 0;

    /* The mbufs cannot be read once they are sent, so all are added and the unsent taken off. */
    for (unsigned i = 0; i < count; i++) {
        bytes += ip_payload_length(burst[i]);
        buffers += burst[i]->nb_segs;
        packet_set_holder(burst[i], HOLDER_NONE);
    }

    engine->draining.position = queue->ring->cons.tail + count;
    queue_intent_begin(&engine->draining, queue, &queue->out, count, bytes, buffers);

    unsigned sent = output_burst(engine, sock, burst, count);

    for (unsigned i = sent; i < count; i++) {
        bytes -= ip_payload_length(burst[i]);
        buffers -= burst[i]->nb_segs;
    }
    rte_ring_dequeue_finish(queue->ring, sent);
    if (sent > 0) {
        notify_before(engine, sock, EVENTS_WRITABLE);
        queue_tally_add(&queue->out, sent, bytes, buffers);
        notify_after(engine, sock, EVENTS_WRITABLE);
        engine->wake_bits |= queue->wake_bit;
    }
    queue_intent_end(&engine->draining);
    return sent;
}

/* Offers each sender a burst, and returns the datagrams sent. Those that sent any go to the back.
 */
static unsigned transmit_round(struct engine *engine)
{
    struct sock_list waiting = STAILQ_HEAD_INITIALIZER(waiting);
    struct sock_list served = STAILQ_HEAD_INITIALIZER(served);
    unsigned total = 0;

    for (struct sock *sock; (sock = STAILQ_FIRST(&engine->senders)) != NULL;) {
        if (unlikely(inbox_read(&sock->inbox).count > 0))
            inbox_empty(&sock->inbox, &sock->tx, engine->shared->pool, ip_payload_length,
                        &engine->delivering);

        unsigned sent = drain_ring(engine, sock);
        struct sock_list *list = sent > 0 ? &served : &waiting;

        STAILQ_REMOVE_HEAD(&engine->senders, next_sender);
        total += sent;
        if (sock_tx_length(sock) == 0)
            sock->is_sender = false;
        else
            STAILQ_INSERT_TAIL(list, sock, next_sender);
    }
    STAILQ_CONCAT(&engine->senders, &waiting);
    STAILQ_CONCAT(&engine->senders, &served);
    return total;
}

static FLATTEN NOINLINE void serve_senders(struct engine *engine)
{
    collect_senders(engine);
    for (unsigned round = 0; round < TRANSMIT_ROUNDS && !STAILQ_EMPTY(&engine->senders); round++)
        if (transmit_round(engine) == 0)
            break;
}

void engine_flush_ports(struct engine *engine)
{
    for (uint64_t ports = engine->backlogged_ports; ports;)
        port_flush(engine, take_bit(&ports));
}

void engine_transmit(struct engine *engine)
{
    if (unlikely(load_relaxed(&engine->has_handoff)))
        handoff_take(engine);
    if (unlikely(load_relaxed(&engine->pending_summary) != 0 || !STAILQ_EMPTY(&engine->senders)))
        serve_senders(engine);
    if (unlikely(engine->classifier))
        classifier_serve(engine);
    engine_flush_ports(engine);
}

void engine_forget_sock(struct engine *engine, struct sock *sock)
{
    if (sock->is_sender)
        STAILQ_REMOVE(&engine->senders, sock, sock, next_sender);
    sock->is_sender = false;
}
