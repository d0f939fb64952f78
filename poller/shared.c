/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shared.h"

#include "poller/engine.h"

#include <rte_jhash.h>
#include <rte_malloc.h>

uint64_t shared_layout(void)
{
    uint32_t version = rte_jhash(UDPDK_VERSION, sizeof(UDPDK_VERSION), sizeof(struct engine));

    return (uint64_t)version << 32 | sizeof(struct shared);
}

struct shared *shared_create(struct rte_mempool *pool)
{
    struct shared *shared = rte_zmalloc("udpdk", sizeof(*shared), RTE_CACHE_LINE_SIZE);

    if (!shared)
        return NULL;
    shared->layout = shared_layout();
    shared->pool = pool;
    shared->poller_core = -1;
    for (; shared->engine_count < MAX_ENGINES; shared->engine_count++) {
        struct engine *engine = engine_create(shared, (uint16_t)shared->engine_count);

        if (!engine) {
            shared_destroy(shared);
            return NULL;
        }
        shared->engines[shared->engine_count] = engine;
    }
    return shared;
}

void shared_destroy(struct shared *shared)
{
    if (!shared)
        return;
    for (unsigned i = 0; i < shared->engine_count; i++)
        engine_destroy(shared->engines[i]);
    for (unsigned i = 0; i < MAX_SOCKETS; i++) {
        rte_free(shared->channels[i].rx.ring);
        rte_free(shared->channels[i].tx.ring);
    }
    rte_free(shared);
}

void channel_reset(struct shared *shared, struct channel *channel)
{
    *channel = (struct channel){
        .rx = {.limit = QUEUE_DEFAULT_LIMIT,
               .wake_bit = wake_bit_for_receiver((unsigned)(channel - shared->channels))},
        .tx = {.limit = QUEUE_DEFAULT_LIMIT, .wake_bit = WAKE_BIT_SENDERS},
    };
}
