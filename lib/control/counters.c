/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/counters.h"

#include "lib/fd/call.h"
#include "poller/port/xdp_steering.h"

#include <rte_ethdev.h>

static const struct instance *counted;

struct listing {
    struct udpdk_counter *counters;
    unsigned room;
    unsigned count;
};

void counters_direct_to(const struct instance *instance)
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

static uint64_t read_counter(const uint64_t *counter)
{
    return __atomic_load_n(counter, __ATOMIC_RELAXED);
}

void counters_add(struct port_counters *sum, const struct port_counters *part)
{
    sum->rx_packets += read_counter(&part->rx_packets);
    sum->rx_bytes += read_counter(&part->rx_bytes);
    sum->tx_packets += read_counter(&part->tx_packets);
    sum->tx_bytes += read_counter(&part->tx_bytes);
}

struct port_counters counters_of_port(const struct shared *shared, unsigned port)
{
    struct port_counters sum = {0};

    for (unsigned i = 0; i < shared->engine_count; i++)
        counters_add(&sum, &shared->engines[i]->ports[port].counters);
    return sum;
}

uint64_t counters_of_drop(const struct shared *shared, enum drop_reason reason)
{
    uint64_t sum = reason == DROP_RULE ? steering_dropped(shared) : 0;

    for (unsigned i = 0; i < shared->engine_count; i++)
        sum += read_counter(&shared->engines[i]->drops.count[reason]);
    return sum;
}

static void add_port(struct listing *listing, const struct shared *shared, unsigned port)
{
    struct port_counters sum = counters_of_port(shared, port);
    char owner[IF_NAMESIZE];
    struct rte_eth_stats own;

    config_section_name(shared->ports[port].interface, owner);
    add(listing, owner, "link_up",
        __atomic_load_n(&shared->ports[port].link, __ATOMIC_RELAXED) == LINK_UP);
    add(listing, owner, "rx_packets", sum.rx_packets);
    add(listing, owner, "rx_bytes", sum.rx_bytes);
    add(listing, owner, "tx_packets", sum.tx_packets);
    add(listing, owner, "tx_bytes", sum.tx_bytes);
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
    add(listing, "instance", "failed", load_relaxed(&shared->failed));
    add(listing, "buffers", "total", shared->pool->size);
    add(listing, "buffers", "free",
        rte_mempool_avail_count(shared->pool) + callers_cached_buffers());
    for (unsigned port = 0; port < shared->port_count; port++)
        add_port(listing, shared, port);
    for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++)
        add(listing, "drop", drop_name(reason), counters_of_drop(shared, reason));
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
