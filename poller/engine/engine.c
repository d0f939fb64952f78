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
            is_whole = (engine->mail[from] = queue_ring_create(QUEUE_DEFAULT_LIMIT)) != NULL;
    if (is_whole)
        return engine;
    engine_destroy(engine);
    return NULL;
}

void engine_destroy(struct engine *engine)
{
    for (unsigned from = 0; from < MAX_ENGINES; from++)
        heap_free(engine->mail[from]);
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

/* Moves the channels that senders have marked onto the list. An idle socket is never visited. */
static void collect_senders(struct engine *engine)
{
    for (uint64_t words = atomic_exchange(&engine->pending_summary, 0); words;) {
        unsigned word = take_bit(&words);

        for (uint64_t bits = atomic_exchange(&engine->pending[word], 0); bits;) {
            struct channel *channel = &engine->shared->channels[word * 64 + take_bit(&bits)];

            if (!channel->is_sender && channel->tx.ring) {
                channel->is_sender = true;
                STAILQ_INSERT_TAIL(&engine->senders, channel, next_sender);
            }
        }
    }
}

bool engine_output(struct engine *engine, struct rte_mbuf *mbuf)
{
    return unlikely(engine->sorts_output) ? sort_output(engine, mbuf)
                                          : output_datagram(engine, mbuf);
}

/* Sends up to a burst. What the output cannot take yet stays in the ring. Returns the number. */
static unsigned send_burst(struct engine *engine, struct channel *channel)
{
    struct queue *queue = &channel->tx;
    struct rte_mbuf *burst[BURST];
    unsigned count = rte_ring_dequeue_burst_start(queue->ring, (void **)burst, BURST, NULL);
    uint64_t bytes = 0;
    uint64_t buffers = 0;
    unsigned sent = 0;

    if (unlikely(channel->tenant))
        tenant_mark(engine->shared, burst, count, 0);
    for (; sent < count; sent++) {
        uint32_t length = burst[sent]->pkt_len;
        uint16_t segments = burst[sent]->nb_segs;

        if (!engine_output(engine, burst[sent]) &&
            !(channel->settings.pushes_out && sort_pushing_out(engine, burst[sent])))
            break;
        bytes += length;
        buffers += segments;
    }
    rte_ring_dequeue_finish(queue->ring, sent);
    if (sent > 0) {
        notify_before(engine, channel, EVENTS_WRITABLE);
        queue_tally_add(&queue->out, sent, bytes, buffers);
        notify_after(engine, channel, EVENTS_WRITABLE);
        engine->wake_bits |= queue->wake_bit;
    }
    return sent;
}

/* Offers each sender a burst. Those that got one go behind those that did not. True if any did. */
static bool transmit_round(struct engine *engine)
{
    struct channel_list waiting = STAILQ_HEAD_INITIALIZER(waiting);
    struct channel_list served = STAILQ_HEAD_INITIALIZER(served);
    bool progress = false;

    for (struct channel *channel; (channel = STAILQ_FIRST(&engine->senders)) != NULL;) {
        bool sent = send_burst(engine, channel) > 0;
        struct channel_list *list = sent ? &served : &waiting;

        STAILQ_REMOVE_HEAD(&engine->senders, next_sender);
        progress |= sent;
        if (queue_length(&channel->tx) == 0)
            channel->is_sender = false;
        else
            STAILQ_INSERT_TAIL(list, channel, next_sender);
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

static FAST_PATH SLOW_PATH void serve_senders(struct engine *engine)
{
    collect_senders(engine);
    for (unsigned round = 0; round < TRANSMIT_ROUNDS && !STAILQ_EMPTY(&engine->senders); round++)
        if (!transmit_round(engine))
            break;
}

void engine_transmit(struct engine *engine)
{
    if (unlikely(load_relaxed(&engine->has_mail)))
        mail_take(engine);
    if (load_relaxed(&engine->pending_summary) != 0 || !STAILQ_EMPTY(&engine->senders))
        serve_senders(engine);
    if (unlikely(engine->sorter))
        sorter_serve(engine);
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
                taken = run_input_whole(engine, port, frames + i, count - i);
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

static SLOW_PATH void run_timers(struct engine *engine)
{
    engine->timers_ran_at = engine->now;
    reassembly_expire(&engine->reassembly, engine->now);
    spills_run_timers(&engine->spills, engine->now);
    neighbour_run_timers(engine);
    if (engine->sorter)
        sorter_run_timers(engine);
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
    if (unlikely(engine->shared->tenants.present) && engine->queue == 0)
        tenants_serve(engine);
    engine_transmit(engine);
}

FAST_PATH SLOW_PATH unsigned engine_step(struct engine *engine, struct step step)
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
        if (unlikely(engine->sorter))
            sorter_serve(engine);
        flush_ports(engine); /* replies, and what an ARP reply has released */
    }
    return received;
}

bool engine_has_backlog(const struct engine *engine)
{
    return engine->backlogged_ports != 0 || !STAILQ_EMPTY(&engine->senders) ||
           load_relaxed(&engine->has_mail) ||
           (unlikely(engine->sorter) && engine->sorter->needs_poller);
}

void engine_forget_channel(struct engine *engine, struct channel *channel)
{
    if (channel->is_sender)
        STAILQ_REMOVE(&engine->senders, channel, channel, next_sender);
    channel->is_sender = false;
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
