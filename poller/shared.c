/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shared.h"

#include "poller/engine.h"
#include "poller/heap.h"
#include "poller/net/output.h"

#include <rte_random.h>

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
    struct shared *shared = heap_alloc(sizeof(*shared));

    if (!shared)
        return NULL;
    describe_build(shared->build);
    shared->pool = pool;
    shared->poller_core = shared->raw_sockets[FAMILY_IPV4] = shared->raw_sockets[FAMILY_IPV6] = -1;
    shared->paths.version = 1;
    shared->l4_switch.seed = shared->paths.seed = rte_rand();
    /* The kernel may restart a wait on the word of an instance that has ended: never match it. */
    shared->sleepers.word = (uint32_t)rte_rand() | 1;
    interface_table_init(&shared->interfaces);
    for (unsigned i = 0; i < MAX_SOCKETS; i++) {
        shared->channels[i].rx.wake_bit = wake_bit_for_receiver(i);
        shared->channels[i].tx.wake_bit = WAKE_BIT_SENDERS;
    }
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
        heap_free(shared->channels[i].rx.ring);
        heap_free(shared->channels[i].tx.ring);
    }
    heap_free(shared);
}

void channel_reset(struct channel *channel)
{
    const struct family_settings defaults = {DEFAULT_TTL, DEFAULT_MULTICAST_TTL, 0,
                                             IP_PMTUDISC_WANT, 0};

    queue_reset(&channel->rx);
    queue_reset(&channel->tx);
    queue_tally_reset(&channel->received_directly);
    queue_tally_reset(&channel->sent_directly);
    store_relaxed(&channel->read_at, 0);
    store_relaxed(&channel->rx_dropped, 0);
    store_relaxed(&channel->error, 0);
    store_relaxed(&channel->owes_room, false);
    store_relaxed(&channel->flags, FLAG_IP_MULTICAST_LOOP | FLAG_IP_MULTICAST_ALL |
                                       FLAG_IPV6_MULTICAST_LOOP | FLAG_IPV6_MULTICAST_ALL);
    channel->binding = (struct binding){0};
    channel->settings = (struct socket_settings){.of = {defaults, defaults}};
}
