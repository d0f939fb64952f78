/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/handoff.h"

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

        struct rte_mbuf *mbuf = packet_alloc(engine->shared->pool);

        if (!mbuf) {
            drop(&engine->drops, DROP_NO_BUFFER, NULL);
            continue;
        }
        memcpy(rte_pktmbuf_append(mbuf, (uint16_t)size), news, size);
        handoff_send(engine, to, kind, mbuf);
    }
}
