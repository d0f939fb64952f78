/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/instance.h"

#include "poller/port/xdp_steering.h"

#define READ_ONCE(value) __atomic_load_n(&(value), __ATOMIC_RELAXED)

static void add_counters(struct port_counters *sum, const struct port_counters *part)
{
    sum->rx_packets += READ_ONCE(part->rx_packets);
    sum->rx_bytes += READ_ONCE(part->rx_bytes);
    sum->tx_packets += READ_ONCE(part->tx_packets);
    sum->tx_bytes += READ_ONCE(part->tx_bytes);
}

void engine_read_stats(const struct shared *shared, struct engine_stats *stats)
{
    *stats = (struct engine_stats){
        .drops[DROP_RULE] = steering_dropped(shared),
        .drops[DROP_SOCKET_FULL] = load_relaxed(&shared->peer_drops.when_full),
        .drops[DROP_SOCKET_CLOSED] = load_relaxed(&shared->peer_drops.at_close)};
    for (unsigned queue = 0; queue < shared->engine_count; queue++) {
        const struct engine *engine = shared->engines[queue];

        for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++)
            stats->drops[reason] += READ_ONCE(engine->drops.count[reason]);
        for (unsigned i = 0; i < shared->tunnels.count; i++)
            add_counters(&stats->tunnels[i], &engine->tunnels[i]);
        for (unsigned i = 0; i < shared->port_count; i++) {
            add_counters(&stats->queues[i][queue], &engine->ports[i].counters);
            add_counters(&stats->ports[i], &stats->queues[i][queue]);
        }
    }
    for (unsigned i = 0; i < shared->port_count; i++) {
        stats->links[i] = READ_ONCE(shared->ports[i].link);
        stats->drops[DROP_RULE] += load_relaxed(&shared->ports[i].dropped_by_rules);
    }
}
