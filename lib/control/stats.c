/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/stats.h"

#include "lib/base/json.h"
#include "lib/control/published.h"
#include "lib/control/supervisor.h"
#include "lib/kernel/explain.h"
#include "lib/owner/server.h"
#include "lib/socket/interface_names.h"
#include "lib/socket/released.h"
#include "lib/socket/socket.h"
#include "poller/base/dpdk.h"
#include "poller/engine/instance.h"

#include <rte_ethdev.h>
#include <unistd.h>

static void set_frame_counts(json_t *object, const struct port_counters *counters)
{
    json_set_count(object, "rx_packets", counters->rx_packets);
    json_set_count(object, "rx_bytes", counters->rx_bytes);
    json_set_count(object, "tx_packets", counters->tx_packets);
    json_set_count(object, "tx_bytes", counters->tx_bytes);
}

static json_t *describe_queues(const struct port_counters *counters, const struct shared *shared)
{
    json_t *queues = json_array();

    for (unsigned i = 0; i < shared->engine_count; i++) {
        json_t *queue = json_object();

        set_frame_counts(queue, &counters[i]);
        json_array_append_new(queues, queue);
    }
    return queues;
}

/* Returns how many it has. */
static json_t *describe_modes(unsigned modes)
{
    json_t *names = json_array();

    for (unsigned i = 0; i < PORT_MODE_COUNT; i++)
        if (modes & 1U << i)
            json_array_append_new(names, json_string(port_mode_names[i]));
    return names;
}

static json_t *describe_port(const struct instance *instance, const struct engine_stats *stats,
                             unsigned index)
{
    static const char *const links[] = {"starting", "up", "down"};
    static const char *const signals[] = {"timer", "socket", "interrupt"};
    const struct device *device = &instance->devices[index];
    const struct interface *interface = &instance->shared->interfaces.entries[device->index];
    const struct port_counters *counters = &stats->ports[index];
    char name[RTE_ETH_NAME_MAX_LEN] = "";
    struct ip_prefix prefixes[MAX_HOST_ADDRESSES];
    struct rte_eth_stats own;

    interface_addresses(interface, prefixes);
    if (!device->settings->device[0])
        dpdk.rte_eth_dev_get_name_by_port(device->port->id, name);

    json_t *port =
        json_pack("{s:i, s:o, s:s, s:o, s:o, s:i, s:s, s:s, s:b}", "port", device->index, "device",
                  json_text(device->settings->device[0] ? device->settings->device : name),
                  "driver", device->driver->name, "mac", json_mac(&interface->mac), "address",
                  json_address(&prefixes[0].address), "mtu", interface->mtu, "link",
                  links[stats->links[index]], "wakes_by", signals[device->port->signal],
                  "checksum_offload", interface->sums_udp);

    json_object_set_new(port, "modes", describe_modes(device->port->modes));
    json_object_set_new(port, "link_reason",
                        stats->links[index] == LINK_UP
                            ? json_null()
                            : json_text(supervisor_link_reason(instance, index)));
    set_frame_counts(port, counters);
    json_object_set_new(port, "queues", describe_queues(stats->queues[index], instance->shared));
    device_read_counters(device, &own);
    json_set_count(port, "device_missed", own.imissed);
    json_set_count(port, "device_rx_errors", own.ierrors);
    json_set_count(port, "device_tx_errors", own.oerrors);
    json_set_count(port, "device_no_buffer", own.rx_nombuf);
    return port;
}

static json_t *describe_tunnel(const struct tunnel *tunnel, const struct port_counters *counters)
{
    json_t *remotes = json_array();

    for (unsigned i = 0; i < tunnel->remote_count; i++)
        json_array_append_new(remotes, json_address(&tunnel->remotes[i].address));

    json_t *object = json_pack("{s:i, s:i, s:o}", "vni", tunnel->vni, "udp_port",
                               ntohs(tunnel->udp_port), "remotes", remotes);

    set_frame_counts(object, counters);
    return object;
}

static json_t *describe_interface(const struct instance *instance, const struct engine_stats *stats,
                                  unsigned index)
{
    const struct interface *interface = &instance->shared->interfaces.entries[index];
    struct ip_prefix prefixes[MAX_HOST_ADDRESSES];
    unsigned count = interface_addresses(interface, prefixes);
    json_t *addresses = json_array();
    json_t *vxlan = interface->is_overlay
                        ? describe_tunnel(&instance->shared->tunnels.entries[interface->tunnel],
                                          &stats->tunnels[interface->tunnel])
                        : json_null();

    for (unsigned i = 0; i < count; i++)
        json_array_append_new(addresses,
                              json_pack("{s:o, s:i}", "address", json_address(&prefixes[i].address),
                                        "prefix_length", prefixes[i].length));
    return json_pack("{s:o, s:i, s:i, s:i, s:i, s:b, s:o, s:o}", "name", json_text(interface->name),
                     "index", interface->index, "port", instance->devices[interface->port].index,
                     "vlan", interface->vlan, "mtu", interface->mtu, "shared", interface->is_shared,
                     "addresses", addresses, "vxlan", vxlan);
}

struct totals {
    uint64_t datagrams;
    uint64_t bytes;
};

static void add_tally(struct totals *totals, const struct queue_tally *tally)
{
    totals->datagrams += load_acquire(&tally->datagrams);
    totals->bytes += load_relaxed(&tally->bytes);
}

static json_t *describe_socket(const struct sock *sock, struct socket_owner owner)
{
    const struct endpoint *local = &sock->binding.local;
    const struct endpoint *peer = &sock->binding.remote;
    json_t *entry =
        json_pack("{s:i, s:i, s:o, s:i, s:o, s:i}", "pid", owner.pid, "fd", owner.fd, "address",
                  json_address(&local->address), "port", ntohs(local->port), "peer_address",
                  ip_is_any(&peer->address) ? json_null() : json_address(&peer->address),
                  "peer_port", ntohs(peer->port));
    struct totals rx = {0};
    struct totals tx = {0};

    for (unsigned i = 0; i < sock->rx_count; i++) {
        add_tally(&rx, &sock_rx(sock, i)->in);
        add_tally(&rx, &sock_rx(sock, i)->direct);
    }
    add_tally(&rx, &sock->from_peers);
    add_tally(&tx, &sock->to_peers);
    add_tally(&tx, &sock->sent);
    add_tally(&tx, &sock->sent_locally);
    json_set_count(entry, "raw_protocol", sock->binding.protocol);
    json_object_set_new(entry, "prefix_length",
                        sock->binding.has_prefix ? json_integer(sock->binding.prefix_length)
                                                 : json_null());
    json_set_count(entry, "rx_datagrams", rx.datagrams);
    json_set_count(entry, "rx_bytes", rx.bytes);
    json_set_count(entry, "rx_queued", sock_rx_length(sock));
    json_set_count(entry, "rx_dropped", load_relaxed(&sock->rx_dropped));
    json_set_count(entry, "tx_datagrams", tx.datagrams);
    json_set_count(entry, "tx_bytes",
                   tx.bytes -
                       (sock->binding.protocol ? 0 : tx.datagrams * sizeof(struct udp_header)));
    json_set_count(entry, "tx_queued", queue_length(&sock->tx));
    json_set_count(entry, "rx_same_host", load_relaxed(&sock->from_peers.datagrams));
    json_set_count(entry, "tx_same_host", load_relaxed(&sock->to_peers.datagrams));
    json_set_count(entry, "rx_buffer", load_relaxed(&sock->rx.limit));
    json_set_count(entry, "tx_buffer", load_relaxed(&sock->tx.limit));
    return entry;
}

static void add_with_path(json_t *list, json_t *entry, enum socket_path path, const char *reason)
{
    static const char *const paths[] = {"udpdk", "both", "kernel"};

    json_object_set_new(entry, "path", json_string(paths[path]));
    json_object_set_new(entry, "reason", reason ? json_text(reason) : json_null());
    json_array_append_new(list, entry);
}

static void add_socket(const struct socket *socket, struct socket_owner owner, void *list)
{
    const char *reason;
    enum socket_path path = explain_path(socket, &reason);

    if (!ksock_is_released(socket))
        add_with_path(list, describe_socket(socket->sock, owner), path, reason);
}

static void add_released(const struct released *released, void *list)
{
    struct sock sock = {.binding = {.local = released->local, .remote = released->remote}};

    add_with_path(list, describe_socket(&sock, released->owner), PATH_KERNEL, released->reason);
}

static json_t *describe_poller(const struct poller *poller)
{
    static const char *const kinds[] = {"none", "process", "thread"};

    return json_pack("{s:s, s:i, s:o}", "mode", kinds[poller->kind], "pid",
                     poller->kind == POLLER_PROCESS ? poller->pid : getpid(), "reason",
                     json_text(poller->reason));
}

static json_t *describe_members(void)
{
    pid_t clients[MAX_CLIENTS];
    json_t *members = json_pack("[{s:i}]", "pid", getpid());

    for (unsigned i = 0, count = owner_list_clients(clients); i < count; i++)
        json_array_append_new(members, json_pack("{s:i}", "pid", clients[i]));
    return members;
}

json_t *stats_collect(const struct instance *instance)
{
    const struct shared *shared = instance->shared;
    struct engine_stats stats;
    json_t *ports = json_array();
    json_t *interfaces = json_array();
    json_t *sockets = json_array();
    json_t *drops = json_object();
    json_t *meanings = json_object();

    /* A failed instance's counters are still worth reading. */
    bool is_locked = engine_lock(shared->engines[0]) == 0;
    unsigned free_buffers = pool_free_count(shared->pool);

    engine_read_stats(shared, &stats);
    if (is_locked)
        engine_unlock(shared->engines[0]);
    free_buffers += thread_caches_count_buffers(&shared->thread_caches);
    for (unsigned i = 0; i < shared->port_count; i++)
        json_array_append_new(ports, describe_port(instance, &stats, i));
    for (unsigned i = 0; i < shared->interfaces.count; i++)
        json_array_append_new(interfaces, describe_interface(instance, &stats, i));
    sockets_visit(add_socket, sockets);
    released_visit(add_released, sockets);
    for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++) {
        json_set_count(drops, drop_name(reason), stats.drops[reason]);
        json_object_set_new(meanings, drop_name(reason), json_string(drop_meaning(reason)));
    }
    return json_pack(
        "{s:s, s:o, s:b, s:s, s:i, s:o, s:o, s:{s:i, s:i, s:i, s:i}, s:o, s:o, s:o, s:o, s:o, s:o}",
        "version", UDPDK_VERSION, "program", json_text(program_invocation_short_name), "failed",
        load_relaxed(&shared->failed), "name", instance->runtime.name, "pid", getpid(), "members",
        describe_members(), "poller", describe_poller(&instance->poller), "buffers", "total",
        instance->pool->size, "free", free_buffers, "free_at_start", instance->free_at_start,
        "numa_node", pool_node(instance->pool), "ports", ports, "interfaces", interfaces, "sockets",
        sockets, "drops", drops, "drop_meanings", meanings, "applications",
        published_counters(instance->shared));
}
