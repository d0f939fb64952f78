/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/handoff.h"

#include "poller/base/compiler.h"
#include "poller/net/deliver.h"
#include "poller/net/input.h"
#include "poller/net/vxlan.h"

/* Bounds the work of one call. */
enum { MAX_BURSTS = 8 };

SLOW_PATH void mail_send(struct engine *engine, unsigned to, enum mail_kind kind,
                         struct rte_mbuf *mbuf)
{
    struct engine *other = engine->shared->engines[to];

    mbuf->packet_type = kind;
    if (rte_ring_sp_enqueue(other->mail[engine->queue], mbuf) != 0) {
        drop(&engine->drops, DROP_QUEUE_BACKLOG, mbuf);
        return;
    }
    atomic_store(&other->has_mail, true);
    engine->mailed |= 1U << to;
}

SLOW_PATH void mail_announce(struct engine *engine, enum mail_kind kind, const void *news,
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
        mail_send(engine, to, kind, mbuf);
    }
}

static void handle(struct engine *engine, struct rte_mbuf *mbuf)
{
    enum mail_kind kind = mbuf->packet_type;

    if (kind == MAIL_FRAGMENT || kind == MAIL_LAST_FRAGMENT) {
        ip_take_fragment(engine, mbuf, mbuf->hash.usr, kind == MAIL_LAST_FRAGMENT);
    } else if (kind == MAIL_ICMP) {
        icmp_input(engine, mbuf);
    } else if (kind == MAIL_UNDELIVERED) {
        neighbour_report_silence(engine, mbuf);
    } else {
        if (kind == MAIL_NEIGHBOUR)
            neighbour_take_news(engine, rte_pktmbuf_mtod(mbuf, const struct neighbour_news *));
        else
            vxlan_take_station(engine, rte_pktmbuf_mtod(mbuf, const struct station *));
        rte_pktmbuf_free(mbuf);
    }
}

SLOW_PATH void mail_take(struct engine *engine)
{
    atomic_store(&engine->has_mail, false);
    engine->pool_spare = 0;
    for (unsigned from = 0; from < engine->shared->engine_count; from++) {
        struct rte_ring *ring = engine->mail[from];
        void *mbuf;

        for (int left = MAX_BURSTS * BURST; ring && rte_ring_sc_dequeue(ring, &mbuf) == 0;) {
            handle(engine, mbuf);
            if (--left == 0) {
                atomic_store(&engine->has_mail, true);
                break;
            }
        }
    }
    if (engine->gathered.head)
        deliver_gathered(engine);
}
