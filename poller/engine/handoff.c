/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/handoff.h"

#include "poller/engine/engine.h"
#include "poller/net/deliver.h"
#include "poller/net/fdb.h"
#include "poller/net/input.h"

/* Bounds the work of one call. */
enum { MAX_BURSTS = 8 };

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
            fdb_insert(engine, rte_pktmbuf_mtod(mbuf, const struct fdb_entry *));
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
