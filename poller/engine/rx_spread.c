/* SPDX-License-Identifier: BSD-3-Clause */
/* RSS on GTP-U's TEID, for a NIC that lacks it. */
#include "poller/engine/rx.h"

#include "poller/shm/handoff.h"
#include "wire/gtpu.h"

NOINLINE unsigned rx_spread(struct engine *engine, uint8_t link, struct rte_mbuf **frames,
                            unsigned count)
{
    unsigned kept = 0;

    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *frame = frames[i];
        uint32_t teid = gtpu_teid_of_frame(rte_pktmbuf_mtod(frame, uint8_t *), frame->data_len);
        uint32_t hash = teid * UINT32_C(0x9e3779b1);
        unsigned to = (unsigned)((uint64_t)hash * engine->shared->engine_count >> 32);

        if (teid == 0 || to == engine->queue) {
            frames[kept++] = frame;
        } else {
            packet_of(frame)->interface = link;
            handoff_send(engine, to, HANDOFF_FRAME, frame);
        }
    }
    return kept;
}
