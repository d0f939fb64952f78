/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine's life, timers and links. Its datapath is in rx.c and tx.c. */
#include "poller/engine/engine.h"

#include "poller/base/heap.h"
#include "poller/net/arp.h"
#include "poller/net/ndp.h"
#include "poller/net/reports.h"
#include "poller/qos/classifier.h"
#include "poller/shm/pool.h"

void engine_init(struct engine *engine, struct shared *shared, uint16_t queue)
{
    engine->shared = shared;
    engine->queue = queue;
    engine->spills.chunks.memory = &shared->spill_memory;
    ip_id_counters_init(&engine->ip_ids);
    STAILQ_INIT(&engine->senders);
    reassembly_init(&engine->reassembly, &engine->drops);
    neighbour_table_init(&engine->neighbours);
}

struct engine *engine_create(struct shared *shared, uint16_t queue, unsigned engine_count)
{
    struct engine *engine = heap_alloc(sizeof(*engine));

    if (!engine)
        return NULL;
    engine_init(engine, shared, queue);
    engine->pool_cache = pool_cache(shared->pool, queue);
    for (unsigned from = 0; from < engine_count; from++) {
        if (from != queue && !(engine->handoff[from] = queue_ring_create(QUEUE_DEFAULT_LIMIT))) {
            engine_destroy(engine);
            return NULL;
        }
    }
    return engine;
}

void engine_destroy(struct engine *engine)
{
    for (unsigned from = 0; from < MAX_ENGINES; from++)
        heap_free(engine->handoff[from]);
    heap_free(engine);
}

NOINLINE void engine_run_timers(struct engine *engine)
{
    engine->timers_due_at = engine->now + ticks_from_ms(TIMER_PERIOD_MS);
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
    for (unsigned k = 0; k < engine->shared->engine_count; k++) {
        engine_invalidate_templates(engine->shared->engines[k]);
        engine_transmit(engine->shared->engines[k]);
    }
}
