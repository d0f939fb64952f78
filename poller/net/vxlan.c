/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/vxlan.h"

#include "poller/net/fdb.h"
#include "poller/net/output.h"
#include "poller/port/port.h"
#include "wire/vxlan.h"

enum {
    WRAPPING = sizeof(struct udp_header) + sizeof(struct vxlan_header),
    MOST_OUTER_HEADERS = sizeof(struct ethernet_header) + sizeof(struct vlan_tag) +
                         sizeof(struct ipv6_header) + WRAPPING,
};

unsigned vxlan_overhead(enum ip_family family)
{
    return (unsigned)(ip_header_size(family) + WRAPPING + sizeof(struct ethernet_header));
}

static const struct tunnel *tunnel_of(const struct engine *engine, const struct interface *overlay)
{
    return &engine->shared->tunnels.entries[overlay->tunnel];
}

/* Where a frame goes: to the one remote that has its station, or else to all. */
static const struct remote *remotes_for(struct engine *engine, const struct tunnel *tunnel,
                                        const struct mac_address *mac, unsigned *count)
{
    const struct fdb_entry *entry = fdb_lookup(engine, tunnel->interface, mac);

    *count = entry ? 1 : tunnel->remote_count;
    return entry ? &entry->remote : tunnel->remotes;
}

NOINLINE bool vxlan_is_ready(struct engine *engine, const struct interface *interface,
                             const struct mac_address *mac)
{
    const struct tunnel *tunnel = tunnel_of(engine, interface);
    unsigned count = 0;
    const struct remote *remotes = mac ? remotes_for(engine, tunnel, mac, &count) : NULL;

    for (unsigned port = 0; !mac && port < engine->shared->port_count; port++)
        if ((tunnel->ports & 1U << port) && !port_make_room(engine, port))
            return false;
    for (unsigned i = 0; i < count; i++)
        if (!output_is_ready(engine, &remotes[i].route))
            return false;
    return true;
}

static void wrap(struct engine *engine, const struct tunnel *tunnel, const struct remote *remote,
                 struct rte_mbuf *frame, uint32_t flow)
{
    const struct shared *shared = engine->shared;
    struct packet *packet = packet_of(frame);
    uint16_t source_port =
        (uint16_t)(VXLAN_FIRST_SOURCE_PORT + flow % (UINT16_MAX + 1 - VXLAN_FIRST_SOURCE_PORT));

    *packet = (struct packet){
        .destination = remote->address,
        .protocol = IPPROTO_UDP,
        .ttl = DEFAULT_TTL,
        .tos = vxlan_outer_class(rte_pktmbuf_mtod(frame, void *), frame->data_len),
    };
    route_apply(&shared->interfaces, &remote->route, packet);
    packet->mtu = (uint16_t)RTE_MAX(
        RTE_MIN((unsigned)packet->mtu, path_mtu(&shared->paths, &remote->address)),
        (unsigned)PATH_LEAST_IPV4_MTU);
    vxlan_write(packet_push(frame, sizeof(struct vxlan_header)), tunnel->vni);

    /* Over IPv4 the inner checksums suffice. IPv6 must have one of its own. */
    bool needs_sum = !ip_is_v4(&remote->address);
    uint64_t sum = needs_sum ? packet_sum(frame) : 0;
    size_t length = frame->pkt_len;
    struct udp_header *udp = packet_push(frame, sizeof(*udp));

    udp_write(udp, &(struct endpoint){packet->source, htons(source_port)},
              &(struct endpoint){remote->address, tunnel->udp_port}, length);
    if (needs_sum)
        udp_finish(udp, sum);
    else
        udp->checksum = 0;
    packet_forget_verdicts(frame);
    output_admitted(engine, frame);
}

NOINLINE void vxlan_output(struct engine *engine, const struct interface *interface,
                           struct rte_mbuf *frame)
{
    const struct tunnel *tunnel = tunnel_of(engine, interface);
    struct port_counters *counters = &engine->tunnels[interface->tunnel];
    uint32_t flow = frame->hash.usr;
    unsigned count;
    const struct remote *remotes = remotes_for(
        engine, tunnel, &rte_pktmbuf_mtod(frame, struct ethernet_header *)->destination, &count);
    bool may_go_itself = rte_pktmbuf_headroom(frame) >= MOST_OUTER_HEADERS;

    if (unlikely(tunnel->is_barred)) {
        drop(&engine->drops, DROP_HOST_POLICY, frame);
        return;
    }
    counters->tx_packets++;
    counters->tx_bytes += frame->pkt_len;
    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *copy =
            may_go_itself && i == count - 1 ? frame : packet_copy(frame, 0, frame->pkt_len);

        if (copy)
            wrap(engine, tunnel, &remotes[i], copy, flow);
        else
            drop(&engine->drops, DROP_NO_BUFFER, NULL);
    }
    if (!may_go_itself)
        rte_pktmbuf_free(frame);
}
