/* SPDX-License-Identifier: BSD-3-Clause */
/* The step: what the holder of an engine's lock does. */
#include "poller/engine/engine.h"

#include "poller/base/heap.h"
#include "poller/net/arp.h"
#include "poller/net/deliver.h"
#include "poller/net/input.h"
#include "poller/net/ndp.h"
#include "poller/net/reports.h"
#include "poller/net/run.h"
#include "poller/qos/classifier.h"
#include "poller/shm/handoff.h"
#include "poller/shm/pool.h"

struct engine *engine_create(struct shared *shared, uint16_t queue, unsigned engine_count)
{
    struct engine *engine = heap_alloc(sizeof(*engine));

    if (!engine)
        return NULL;
    engine->shared = shared;
    engine->queue = queue;
    engine->pool_cache = pool_cache(shared->pool, queue);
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
        engine_flush_ports(engine); /* replies, and what an ARP reply has released */
    }
    return received;
}

bool engine_has_backlog(const struct engine *engine)
{
    return engine->backlogged_ports != 0 || !STAILQ_EMPTY(&engine->senders) ||
           load_relaxed(&engine->has_handoff) ||
           (unlikely(engine->classifier) && engine->classifier->needs_poller);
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
