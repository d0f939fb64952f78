/* SPDX-License-Identifier: BSD-3-Clause */
/* The step: what the holder of an engine's lock does. */
#include "poller/engine/engine.h"

#include "poller/base/heap.h"
#include "poller/engine/handoff.h"
#include "poller/net/arp.h"
#include "poller/net/deliver.h"
#include "poller/net/input.h"
#include "poller/net/ndp.h"
#include "poller/net/output.h"
#include "poller/net/reports.h"
#include "poller/net/run.h"
#include "poller/qos/classifier.h"
#include "poller/shm/notify.h"
#include "poller/shm/pool.h"

/* Bounds a step: each sender gets at most this many bursts. */
enum { TRANSMIT_ROUNDS = 16 };

struct engine *engine_create(struct shared *shared, uint16_t queue, unsigned engine_count)
{
    struct engine *engine = heap_alloc(sizeof(*engine));

    if (!engine)
        return NULL;
    engine->shared = shared;
    engine->queue = queue;
    engine->spills.chunks.memory = &shared->spill_memory;
    ip_id_counters_init(&engine->ip_ids);
    STAILQ_INIT(&engine->senders);
    reassembly_init(&engine->reassembly, &engine->drops);

    bool is_whole = neighbour_table_init(&engine->neighbours, queue) == 0;

    for (unsigned from = 0; from < engine_count && is_whole; from++)
        if (from != queue)
            is_whole = (engine->handoff[from] = queue_ring_create(QUEUE_DEFAULT_LIMIT)) != NULL;
    if (is_whole)
        return engine;
    engine_destroy(engine);
    return NULL;
}

void engine_destroy(struct engine *engine)
{
    for (unsigned from = 0; from < MAX_ENGINES; from++)
        heap_free(engine->handoff[from]);
    neighbour_table_release(&engine->neighbours);
    heap_free(engine);
}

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

static void flush_ports(struct engine *engine)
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
    flush_ports(engine);
}

static unsigned receive_from(struct engine *engine, unsigned port, unsigned bursts)
{
    struct rte_mbuf *frames[BURST];
    unsigned total = 0;
    unsigned count = BURST;

    for (; bursts > 0 && count == BURST; bursts--) {
        count = port_receive(engine, port, frames);
        engine->pool_spare = 0;
        for (unsigned i = 0; i < count;) {
            unsigned taken = count - i > 1 ? run_input(engine, port, frames + i, count - i) : 0;

            if (taken == 0 && unlikely(engine->shared->l4_switch.ports[RAW_PLACE]))
                taken = run_input_hdrincl(engine, port, frames + i, count - i);
            if (taken == 0)
                input_frame(engine, port, frames[i]);
            i += RTE_MAX(taken, 1U);
        }
        if (unlikely(engine->gathered.head))
            deliver_gathered(engine);
        total += count;
    }
    return total;
}

static NOINLINE void run_timers(struct engine *engine)
{
    engine->timers_ran_at = engine->now;
    reassembly_expire(&engine->reassembly, engine->now);
    spills_run_timers(&engine->spills, engine->now);
    neighbour_run_timers(engine);
    if (engine->classifier)
        classifier_run_timers(engine);
    if (engine->queue == 0) {
        reports_run_timers(engine);
        path_expire(&engine->shared->paths, engine->now);
    }
    for (unsigned port = 0; port < engine->shared->port_count; port++)
        port_reap(engine, port);
}

/* What must be done before receiving, so that nothing stands between a packet and its reader. */
static void begin_step(struct engine *engine)
{
    store_relaxed(&engine->polled_at, engine->now);
    if (unlikely(!within_ms(engine->now, engine->timers_ran_at, TIMER_PERIOD_MS)))
        run_timers(engine);
    if (unlikely(engine->shared->clients.present) && engine->queue == 0)
        clients_serve(engine);
    engine_transmit(engine);
}

FLATTEN NOINLINE unsigned engine_step(struct engine *engine, struct step step)
{
    const struct shared *shared = engine->shared;
    unsigned received = 0;

    begin_step(engine);
    engine->handover = step.handover;
    do {
        for (unsigned port = 0; port < shared->port_count; port++)
            received += receive_from(engine, port, step.bursts);
    } while (received == 0 && step.retries-- > 0 && !engine->wake_bits &&
             !engine_is_wanted(engine));
    engine->handover = NULL;
    if (received > 0) {
        store_relaxed(&engine->traffic_at, engine->now);
        if (unlikely(engine->classifier))
            classifier_serve(engine);
        flush_ports(engine); /* replies, and what an ARP reply has released */
    }
    return received;
}

bool engine_has_backlog(const struct engine *engine)
{
    return engine->backlogged_ports != 0 || !STAILQ_EMPTY(&engine->senders) ||
           load_relaxed(&engine->has_handoff) ||
           (unlikely(engine->classifier) && engine->classifier->needs_poller);
}

void engine_forget_sock(struct engine *engine, struct sock *sock)
{
    if (sock->is_sender)
        STAILQ_REMOVE(&engine->senders, sock, sock, next_sender);
    sock->is_sender = false;
}

void engine_set_link(struct engine *engine, unsigned port, bool up)
{
    const struct interface_table *interfaces = &engine->shared->interfaces;

    engine->shared->ports[port].link = up ? LINK_UP : LINK_DOWN;
    for (unsigned i = 0; up && i < interfaces->count; i++) {
        if (interfaces->entries[i].port != port)
            continue;
        reports_announce(engine, (uint8_t)i);
        arp_announce(engine, (uint8_t)i);
        ndp_announce(engine, (uint8_t)i);
        for (unsigned k = 0; k < engine->shared->engine_count; k++)
            neighbour_link_came_up(engine->shared->engines[k], (uint8_t)i);
    }
    for (unsigned k = 0; k < engine->shared->engine_count; k++)
        engine_transmit(engine->shared->engines[k]);
}
