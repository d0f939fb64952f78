/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/handoff.h"

#include "poller/base/compiler.h"
#include "poller/net/deliver.h"
#include "poller/net/input.h"
#include "poller/net/vxlan.h"

/* Bounds the work of one call. */
enum { MAX_BURSTS = 8 };

NOINLINE void handoff_send(struct engine *engine, unsigned to, enum handoff_kind kind,
                           struct rte_mbuf *mbuf)
{
    struct engine *other = engine->shared->engines[to];

    mbuf->packet_type = kind;
    if (rte_ring_sp_enqueue(other->handoff[engine->queue], mbuf) != 0) {
        drop(&engine->drops, DROP_QUEUE_BACKLOG, mbuf);
        return;
    }
    atomic_store(&other->has_handoff, true);
    engine->handoff_targets |= 1U << to;
}

NOINLINE void handoff_announce(struct engine *engine, enum handoff_kind kind, const void *news,
                               size_t size)
{
    for (unsigned to = 0; to < engine->shared->engine_count; to++) {
        if (to == engine->queue)
            continue;

        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(engine->shared->pool);

        if (!mbuf) {
            drop(&engine->drops, DROP_NO_BUFFER, NULL);
            continue;
        }
        memcpy(rte_pktmbuf_append(mbuf, (uint16_t)size), news, size);
        handoff_send(engine, to, kind, mbuf);
    }
}

static void handle(struct engine *engine, struct rte_mbuf *mbuf)
{
    enum handoff_kind kind = mbuf->packet_type;

    if (kind == HANDOFF_FRAGMENT || kind == HANDOFF_LAST_FRAGMENT) {
        ip_take_fragment(engine, mbuf, mbuf->hash.usr, kind == HANDOFF_LAST_FRAGMENT);
    } else if (kind == HANDOFF_ICMP) {
        icmp_input(engine, mbuf);
    } else if (kind == HANDOFF_UNDELIVERED) {
        neighbour_report_silence(engine, mbuf);
    } else {
        if (kind == HANDOFF_NEIGHBOUR)
            neighbour_take_news(engine, rte_pktmbuf_mtod(mbuf, const struct neighbour_news *));
        else
            vxlan_take_fdb_entry(engine, rte_pktmbuf_mtod(mbuf, const struct fdb_entry *));
        rte_pktmbuf_free(mbuf);
    }
}

NOINLINE void handoff_take(struct engine *engine)
{
    atomic_store(&engine->has_handoff, false);
    engine->pool_spare = 0;
    for (unsigned from = 0; from < engine->shared->engine_count; from++) {
        struct rte_ring *ring = engine->handoff[from];
        void *mbuf;

        for (int left = MAX_BURSTS * BURST; ring && rte_ring_sc_dequeue(ring, &mbuf) == 0;) {
            handle(engine, mbuf);
            if (--left == 0) {
                atomic_store(&engine->has_handoff, true);
                break;
            }
        }
    }
    if (engine->gathered.head)
        deliver_gathered(engine);
}
