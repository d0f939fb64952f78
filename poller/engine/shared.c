/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/instance.h"

#include "poller/base/heap.h"
#include "poller/base/random.h"
#include "poller/engine/engine.h"

static void describe_build(char text[BUILD_SIZE])
{
    snprintf(text, BUILD_SIZE, "%s %zu %zu", UDPDK_VERSION, sizeof(struct shared),
             sizeof(struct engine));
}

bool build_is_ours(const char build[BUILD_SIZE])
{
    char ours[BUILD_SIZE];

    describe_build(ours);
    return strncmp(build, ours, BUILD_SIZE) == 0;
}

static bool make_socks(struct shared *shared, unsigned engine_count)
{
    unsigned more = engine_count - 1;
    struct queue *queues = more ? heap_alloc(sizeof(*queues) * more * MAX_SOCKETS) : NULL;

    if (more && !queues)
        return false;
    for (unsigned i = 0; i < MAX_SOCKETS; i++) {
        struct sock *sock = &shared->socks[i];

        sock->rx_count = engine_count;
        sock->more_rx = more ? &queues[i * more] : NULL;
    }
    return true;
}

static void init(struct shared *shared, struct rte_mempool *pool)
{
    describe_build(shared->build);
    shared->pool = pool;
    shared->ticks_per_us = clock_ticks_per_us;
    shared->paths.version = 1;
    /* A thread's cached routes outlive an instance, and must match no socket of the next. */
    shared->sock_versions = clock_monotonic_ns();
    ip_ids_init(&shared->ip_ids);
    shared->l4_switch.seed = shared->paths.seed = random_u64();
    interface_table_init(&shared->interfaces);
}

void shared_init_alone(struct shared *shared, struct engine *engine, struct rte_mempool *pool)
{
    init(shared, pool);
    engine_init(engine, shared, 0);
    shared->engines[shared->engine_count++] = engine;
}

struct shared *shared_create(struct rte_mempool *pool, unsigned engine_count)
{
    struct shared *shared = heap_alloc(sizeof(*shared));

    if (!shared)
        return NULL;
    init(shared, pool);
    for (bool has_socks = make_socks(shared, engine_count);
         has_socks && shared->engine_count < engine_count; shared->engine_count++) {
        struct engine *engine = engine_create(shared, (uint16_t)shared->engine_count, engine_count);

        if (!engine)
            break;
        shared->engines[shared->engine_count] = engine;
    }
    if (shared->engine_count == engine_count)
        return shared;
    shared_destroy(shared);
    return NULL;
}

void shared_destroy(struct shared *shared)
{
    if (!shared)
        return;
    for (unsigned i = 0; i < shared->engine_count; i++)
        engine_destroy(shared->engines[i]);
    for (unsigned i = 0; i < MAX_SOCKETS; i++) {
        for (unsigned k = 0; k < shared->socks[i].rx_count; k++)
            heap_free(sock_rx(&shared->socks[i], k)->ring);
        heap_free(shared->socks[i].tx.ring);
    }
    heap_free(shared->socks[0].more_rx);
    heap_free(shared->host);
    heap_free(shared);
}
