/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Repairing an engine whose holder has died. That was the poller or a client, which run only the
 * packet path: all that control calls change is whole.
 *
 * The packet path keeps two rules. A buffer leaves one place before it enters the next, so a death
 * can lose it but not put it in two; the sweep finds it. And a list's links are always whole, so
 * all that is derived from them can be worked out again. Sockets' queues, whose other ends go on
 * meanwhile, have an intent instead.
 */
#include "poller/engine/engine.h"
#include "poller/qos/classifier.h"
#include "poller/shm/notify.h"
#include "poller/shm/tap.h"

/* Its tail is stored last, so what lies beyond that was never handed over. */
static void undo(struct rte_ring_headtail *end)
{
    end->head = end->tail;
}

static void repair_socks(struct engine *engine)
{
    struct shared *shared = engine->shared;

    queue_repair_push(&engine->delivering);
    queue_repair_take(&engine->draining);
    STAILQ_INIT(&engine->senders);
    LIST_INIT(&engine->spills.in_use);
    for (struct sock *sock = shared->socks; sock < shared->socks + MAX_SOCKETS; sock++) {
        spill_relist(&engine->spills, &sock_rx(sock, engine->queue)->spill);
        if (engine->queue == 0) {
            packet_list_repair(&sock->errors);
            store_relaxed(&sock->error_count, sock->errors.count);
        }
        if (engine_of_sock(shared, sock) != engine || !sock->tx.ring)
            continue;
        undo(&sock->tx.ring->cons);
        sock->is_sender = false;
        engine_mark_pending(engine, sock);
    }
}

static void repair_handoffs(struct engine *engine)
{
    for (unsigned i = 0; i < engine->shared->engine_count; i++) {
        struct engine *other = engine->shared->engines[i];

        if (other == engine)
            continue;
        undo(&engine->handoff[i]->cons);
        undo(&other->handoff[engine->queue]->prod);
        atomic_store(&engine->has_handoff, true);
        atomic_store(&other->has_handoff, true);
        engine->handoff_targets |= 1U << i;
    }
}

/* These are learnt again, and an entry may be half written. */
static void clear_caches(struct engine *engine)
{
    memset(engine->flows, 0, sizeof(engine->flows));
    memset(engine->fdb, 0, sizeof(engine->fdb));
    engine_invalidate_templates(engine);
    if (engine->queue == 0)
        path_repair(&engine->shared->paths);
}

void engine_repair(struct engine *engine)
{
    engine->handover = NULL;
    engine->holds_all = false;
    repair_socks(engine);
    notify_repair(engine);
    repair_handoffs(engine);
    packet_list_repair(&engine->to_reinject);
    atomic_store(&engine->has_handoff, true);
    clear_caches(engine);
    neighbour_table_repair(&engine->neighbours);
    reassembly_init(&engine->reassembly, &engine->drops);
    if (engine->classifier)
        classifier_repair(engine);
    if (engine->tap)
        undo(&engine->tap->ring->prod);
    for (unsigned port = 0; port < engine->shared->port_count; port++)
        port_repair(engine, port);
    atomic_store(&engine->shared->was_repaired, true);
}
