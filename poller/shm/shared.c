/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/shared.h"

#include "poller/base/heap.h"
#include "poller/engine/engine.h"
#include "poller/net/output.h"

#include <rte_random.h>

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

static bool make_channels(struct shared *shared, unsigned engine_count)
{
    unsigned more = engine_count - 1;
    struct queue *queues = more ? heap_alloc(sizeof(*queues) * more * MAX_SOCKETS) : NULL;

    if (more && !queues)
        return false;
    for (unsigned i = 0; i < MAX_SOCKETS; i++) {
        struct channel *channel = &shared->channels[i];

        channel->rx_count = engine_count;
        channel->more_rx = more ? &queues[i * more] : NULL;
        for (unsigned k = 0; k < engine_count; k++)
            channel_rx(channel, k)->wake_bit = wake_bit_for_receiver(i);
        channel->tx.wake_bit = WAKE_BIT_SENDERS;
    }
    return true;
}

struct shared *shared_create(struct rte_mempool *pool, unsigned engine_count)
{
    struct shared *shared = heap_alloc(sizeof(*shared));

    if (!shared)
        return NULL;
    describe_build(shared->build);
    shared->pool = pool;
    shared->raw_sockets[FAMILY_IPV4] = shared->raw_sockets[FAMILY_IPV6] = -1;
    shared->paths.version = 1;
    ip_ids_init(&shared->ip_ids);
    shared->l4_switch.seed = shared->paths.seed = rte_rand();
    /* The kernel may restart a wait on the word of an instance that has ended: never match it. */
    shared->sleepers.word = (uint32_t)rte_rand() | 1;
    interface_table_init(&shared->interfaces);
    for (bool has_channels = make_channels(shared, engine_count);
         has_channels && shared->engine_count < engine_count; shared->engine_count++) {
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
        for (unsigned k = 0; k < shared->channels[i].rx_count; k++)
            heap_free(channel_rx(&shared->channels[i], k)->ring);
        heap_free(shared->channels[i].tx.ring);
    }
    heap_free(shared->channels[0].more_rx);
    heap_free(shared);
}

void channel_reset(struct channel *channel)
{
    const struct family_settings defaults = {DEFAULT_TTL, DEFAULT_MULTICAST_TTL, 0,
                                             IP_PMTUDISC_WANT, 0};

    for (unsigned i = 0; i < channel->rx_count; i++)
        queue_reset(channel_rx(channel, i));
    queue_reset(&channel->tx);
    store_relaxed(&channel->read_at, 0);
    store_relaxed(&channel->stamp_ns, STAMP_NOT_OURS);
    store_relaxed(&channel->rx_dropped, 0);
    store_relaxed(&channel->error, 0);
    store_relaxed(&channel->owes_room, false);
    store_relaxed(&channel->flags, FLAG_IP_MULTICAST_LOOP | FLAG_IP_MULTICAST_ALL |
                                       FLAG_IPV6_MULTICAST_LOOP | FLAG_IPV6_MULTICAST_ALL);
    channel->binding = (struct binding){0};
    channel->settings = (struct socket_settings){.of = {defaults, defaults}, .prefix_length = -1};
}
