/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shared.h"

#include "poller/engine.h"

#include <rte_malloc.h>

static void describe_build(char text[BUILD_SIZE])
{
    snprintf(text, BUILD_SIZE, "%s %zu %zu", UDPDK_VERSION, sizeof(struct shared),
             sizeof(struct engine));
}

bool shared_is_of_this_build(const struct shared *shared)
{
    char ours[BUILD_SIZE];

    describe_build(ours);
    return strncmp(shared->build, ours, BUILD_SIZE) == 0;
}

struct shared *shared_create(struct rte_mempool *pool)
{
    struct shared *shared = rte_zmalloc("udpdk", sizeof(*shared), RTE_CACHE_LINE_SIZE);

    if (!shared)
        return NULL;
    describe_build(shared->build);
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
