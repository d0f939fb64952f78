/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/counters.h"

#include "lib/fd/call.h"
#include "lib/fd/instance_ops.h"
#include "poller/engine/instance.h"

#include <rte_ethdev.h>

static const struct instance *counted;

struct listing {
    struct udpdk_counter *counters;
    unsigned room;
    unsigned count;
};

void counters_set_instance(const struct instance *instance)
{
    counted = instance;
}

static void add(struct listing *listing, const char *owner, const char *name, uint64_t value)
{
    if (listing->count < listing->room) {
        struct udpdk_counter *counter = &listing->counters[listing->count];

        snprintf(counter->name, sizeof(counter->name), "%s_%s", owner, name);
        counter->value = value;
    }
    listing->count++;
}

static void add_port(struct listing *listing, const struct shared *shared,
                     const struct engine_stats *stats, unsigned port)
{
    char owner[IF_NAMESIZE];
    struct rte_eth_stats own;

    config_section_name(shared->ports[port].interface, owner);
    add(listing, owner, "link_up", stats->links[port] == LINK_UP);
    add(listing, owner, "rx_packets", stats->ports[port].rx_packets);
    add(listing, owner, "rx_bytes", stats->ports[port].rx_bytes);
    add(listing, owner, "tx_packets", stats->ports[port].tx_packets);
    add(listing, owner, "tx_bytes", stats->ports[port].tx_bytes);
    if (counted->is_client)
        return;
    device_read_counters(&counted->devices[port], &own);
    add(listing, owner, "device_missed", own.imissed);
    add(listing, owner, "device_rx_errors", own.ierrors);
    add(listing, owner, "device_tx_errors", own.oerrors);
    add(listing, owner, "device_no_buffer", own.rx_nombuf);
}

static int list_all(struct listing *listing, const struct shared *shared)
{
    struct engine_stats stats;

    engine_read_stats(shared, &stats);
    add(listing, "instance", "failed", load_relaxed(&shared->failed) || owner_is_gone);
    add(listing, "buffers", "total", shared->pool->size);
    add(listing, "buffers", "free",
        pool_free_count(shared->pool) + thread_caches_count_buffers(&shared->thread_caches));
    for (unsigned port = 0; port < shared->port_count; port++)
        add_port(listing, shared, &stats, port);
    for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++)
        add(listing, "drop", drop_name(reason), stats.drops[reason]);
    return (int)listing->count;
}

int udpdk_counters(struct udpdk_counter *counters, unsigned int count)
{
    struct call call;

    if (!counters && count > 0)
        return (int)public_result(-EFAULT);
    if (!call_begin_on_instance(&call))
        return -1;
    return (int)call_end(&call, call.shared
                                    ? list_all(&(struct listing){counters, count, 0}, call.shared)
                                    : -ENETDOWN);
}
