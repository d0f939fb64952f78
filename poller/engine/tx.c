/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's half of the send pipeline: from a socket or its TX ring, through QoS, to a port. */
#include "poller/engine/engine.h"
#include "poller/net/output.h"
#include "poller/qos/classifier.h"
#include "poller/shm/handoff.h"
#include "poller/shm/notify.h"

/* Bounds a step: each sender gets at most this many bursts. */
enum { TRANSMIT_ROUNDS = 16 };

/* Takes the lowest set bit out of `*bits`, and returns its index. */
static unsigned take_bit(uint64_t *bits)
{
    unsigned index = (unsigned)__builtin_ctzll(*bits);

    *bits &= *bits - 1;
    return index;
}

/* Moves the socks that senders have marked onto the list. An idle socket is never visited. */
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

bool engine_output(struct engine *engine, struct rte_mbuf *mbuf)
{
    return unlikely(engine->classifies_output) ? classify_output(engine, mbuf)
                                               : output_datagram(engine, mbuf);
}

/* Sends up to a burst. What the output cannot take yet stays in the ring. Returns the number. */
static unsigned send_burst(struct engine *engine, struct sock *sock)
{
    struct queue *queue = &sock->tx;
    struct rte_mbuf *burst[BURST];
    unsigned count = rte_ring_dequeue_burst_start(queue->ring, (void **)burst, BURST, NULL);
    uint64_t bytes = 0;
    uint64_t buffers = 0;
    unsigned sent = 0;

    if (unlikely(sock->client))
        client_mark(engine->shared, burst, count, 0);
    for (; sent < count; sent++) {
        uint32_t length = burst[sent]->pkt_len;
        uint16_t segments = burst[sent]->nb_segs;

        if (!engine_output(engine, burst[sent]) &&
            !(sock->settings.pushes_out && classify_pushing_out(engine, burst[sent])))
            break;
        bytes += length;
        buffers += segments;
    }
    rte_ring_dequeue_finish(queue->ring, sent);
    if (sent > 0) {
        notify_before(engine, sock, EVENTS_WRITABLE);
        queue_tally_add(&queue->out, sent, bytes, buffers);
        notify_after(engine, sock, EVENTS_WRITABLE);
        engine->wake_bits |= queue->wake_bit;
    }
    return sent;
}

/* Offers each sender a burst. Those that got one go behind those that did not. True if any did. */
static bool transmit_round(struct engine *engine)
{
    struct sock_list waiting = STAILQ_HEAD_INITIALIZER(waiting);
    struct sock_list served = STAILQ_HEAD_INITIALIZER(served);
    bool progress = false;

    for (struct sock *sock; (sock = STAILQ_FIRST(&engine->senders)) != NULL;) {
        bool sent = send_burst(engine, sock) > 0;
        struct sock_list *list = sent ? &served : &waiting;

        STAILQ_REMOVE_HEAD(&engine->senders, next_sender);
        progress |= sent;
        if (queue_length(&sock->tx) == 0)
            sock->is_sender = false;
        else
            STAILQ_INSERT_TAIL(list, sock, next_sender);
    }
    STAILQ_CONCAT(&engine->senders, &waiting);
    STAILQ_CONCAT(&engine->senders, &served);
    return progress;
}

void engine_flush_ports(struct engine *engine)
{
    for (uint64_t ports = engine->backlogged_ports; ports;)
        port_flush(engine, take_bit(&ports));
}

static FLATTEN NOINLINE void serve_senders(struct engine *engine)
{
    collect_senders(engine);
    for (unsigned round = 0; round < TRANSMIT_ROUNDS && !STAILQ_EMPTY(&engine->senders); round++)
        if (!transmit_round(engine))
            break;
}

void engine_transmit(struct engine *engine)
{
    if (unlikely(load_relaxed(&engine->has_handoff)))
        handoff_take(engine);
    if (load_relaxed(&engine->pending_summary) != 0 || !STAILQ_EMPTY(&engine->senders))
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
