/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/vxlan.h"

#include "poller/engine/handoff.h"
#include "poller/net/input.h"
#include "poller/net/output.h"
#include "wire/gso.h"
#include "wire/vxlan.h"

#include <netinet/ip.h>

enum {
    FDB_WAYS = 4,
    FDB_REFRESH_MS = 1000,
    FIRST_SOURCE_PORT = 49152, /* RFC 7348, section 5 */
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

/* The station's entry, or else the one that it may take. */
static struct fdb_entry *place_of(struct engine *engine, uint8_t interface,
                                  const struct mac_address *mac)
{
    struct ip_address key = {.high = interface};

    memcpy(&key.low, mac, sizeof(*mac));

    struct fdb_entry *set = &engine->fdb[ip_hash(&key, engine->shared->l4_switch.seed) %
                                         (MAX_FDB_ENTRIES / FDB_WAYS) * FDB_WAYS];
    struct fdb_entry *oldest = set;

    for (struct fdb_entry *fdb_entry = set; fdb_entry < set + FDB_WAYS; fdb_entry++) {
        if (fdb_entry->interface == interface && mac_equal(&fdb_entry->mac, mac))
            return fdb_entry;
        if (fdb_entry->heard_at < oldest->heard_at)
            oldest = fdb_entry;
    }
    return oldest;
}

static bool is_known(const struct engine *engine, const struct fdb_entry *fdb_entry,
                     uint8_t interface, const struct mac_address *mac)
{
    return fdb_entry->heard_at != 0 && fdb_entry->interface == interface &&
           mac_equal(&fdb_entry->mac, mac) &&
           within_ms(engine->now, fdb_entry->heard_at, FDB_LIFETIME_MS);
}

/* As in Linux, a station need not be behind one of the configured remotes. */
static bool find_remote(const struct interface_table *interfaces, const struct tunnel *tunnel,
                        const struct packet *outer, struct remote *remote)
{
    struct route_query query = {outer->source, outer->destination,
                                interfaces->entries[outer->interface].index};

    for (unsigned i = 0; i < tunnel->remote_count; i++) {
        *remote = tunnel->remotes[i];
        if (ip_equal(&remote->address, &outer->source))
            return true;
    }
    remote->address = outer->source;
    return outer->kind == DESTINATION_LOCAL && route_find(interfaces, &query, &remote->route) == 0;
}

static void learn(struct engine *engine, const struct tunnel *tunnel, const struct mac_address *mac,
                  const struct packet *outer)
{
    struct fdb_entry *fdb_entry = place_of(engine, tunnel->interface, mac);
    struct remote remote;

    /* Not at every frame, since the other engines must be told. */
    if (is_known(engine, fdb_entry, tunnel->interface, mac) &&
        ip_equal(&fdb_entry->remote.address, &outer->source) &&
        within_ms(engine->now, fdb_entry->heard_at, FDB_REFRESH_MS))
        return;
    if (mac_is_station(mac) && find_remote(&engine->shared->interfaces, tunnel, outer, &remote)) {
        *fdb_entry = (struct fdb_entry){*mac, tunnel->interface, engine->now, remote};
        handoff_announce(engine, HANDOFF_FDB_ENTRY, fdb_entry, sizeof(*fdb_entry));
    }
}

void vxlan_take_fdb_entry(struct engine *engine, const struct fdb_entry *fdb_entry)
{
    *place_of(engine, fdb_entry->interface, &fdb_entry->mac) = *fdb_entry;
}

static const struct tunnel *find_tunnel(const struct tunnel_table *table, uint16_t udp_port,
                                        const uint32_t *vni)
{
    for (const struct tunnel *tunnel = table->entries; tunnel < table->entries + table->count;
         tunnel++)
        if (tunnel->udp_port == udp_port && (!vni || tunnel->vni == *vni))
            return tunnel;
    return NULL;
}

/* Or any link would be a way into the overlay, and could draw its stations' frames to itself. */
static bool runs_over(const struct tunnel *tunnel, uint8_t interface)
{
    for (unsigned i = 0; i < tunnel->remote_count; i++)
        if (tunnel->remotes[i].route.interface == interface)
            return true;
    return false;
}

NOINLINE void vxlan_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct interface *interfaces = engine->shared->interfaces.entries;
    const struct udp_header *udp = rte_pktmbuf_mtod(mbuf, struct udp_header *);
    const struct packet *outer = packet_of(mbuf);
    uint32_t vni;

    if (interfaces[outer->interface].is_overlay || (outer->flags & PACKET_LOOPED) ||
        mbuf->data_len < WRAPPING + sizeof(struct ethernet_header) ||
        !vxlan_read((const struct vxlan_header *)(udp + 1), &vni)) {
        drop(&engine->drops, DROP_VXLAN_MALFORMED, mbuf);
        return;
    }

    const struct tunnel *tunnel =
        find_tunnel(&engine->shared->tunnels, udp->destination_port, &vni);

    if (!tunnel || !runs_over(tunnel, outer->interface)) {
        drop(&engine->drops, DROP_VXLAN_VNI, mbuf);
        return;
    }
    packet_pull(mbuf, WRAPPING);

    struct ethernet_header *frame = rte_pktmbuf_mtod(mbuf, struct ethernet_header *);
    struct port_counters *counters = &engine->tunnels[interfaces[tunnel->interface].tunnel];

    counters->rx_packets++;
    counters->rx_bytes += mbuf->pkt_len;
    learn(engine, tunnel, &frame->source, outer);
    if (IPTOS_ECN(outer->tos) == IPTOS_ECN_CE)
        vxlan_mark_congestion(frame, mbuf->data_len);
    packet_forget_verdicts(mbuf); /* they are about the outer headers */
    input_overlay_frame(engine, tunnel->interface, mbuf);
}

NOINLINE bool vxlan_excuses_checksum(const struct engine *engine, struct rte_mbuf *datagram)
{
    const struct udp_header *udp = rte_pktmbuf_mtod(datagram, struct udp_header *);

    return engine->shared->interfaces.entries[packet_of(datagram)->interface]
               .trusts_unfinished_sums &&
           find_tunnel(&engine->shared->tunnels, udp->destination_port, NULL) &&
           datagram->data_len >= WRAPPING &&
           gso_checksum_is_unfinished((const char *)udp + WRAPPING, datagram->data_len - WRAPPING);
}

bool vxlan_take_error(struct engine *engine, const struct icmp_error *error,
                      const struct icmp_quote *quote)
{
    if (ntohs(quote->from.port) < FIRST_SOURCE_PORT ||
        !find_tunnel(&engine->shared->tunnels, quote->to.port, NULL))
        return false;
    if (error->is_about_mtu)
        path_lower_mtu(&engine->shared->paths, &quote->to.address, error->info, engine->now);
    return true;
}

/* Where a frame goes: to the one remote that has its station, or else to all. */
static const struct remote *remotes_for(struct engine *engine, const struct tunnel *tunnel,
                                        const struct mac_address *mac, unsigned *count)
{
    const struct fdb_entry *fdb_entry = place_of(engine, tunnel->interface, mac);
    bool known = is_known(engine, fdb_entry, tunnel->interface, mac);

    *count = known ? 1 : tunnel->remote_count;
    return known ? &fdb_entry->remote : tunnel->remotes;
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
        (uint16_t)(FIRST_SOURCE_PORT + flow % (UINT16_MAX + 1 - FIRST_SOURCE_PORT));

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
