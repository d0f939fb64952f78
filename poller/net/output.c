/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/output.h"
#include "poller/net/neighbour.h"
#include "poller/port/port.h"

#include "poller/net/split.h"
#include "poller/net/vxlan.h"

_Static_assert(PORT_BACKLOG_FOR_LINK + NEIGHBOURS_MAX_HELD + MAX_PIECES <= PORT_BACKLOG_SIZE &&
                   BURST + MAX_PIECES < PORT_BACKLOG_FOR_LINK,
               "a datagram that was accepted finds room in the port's backlog");

/* Where a datagram's frames go: to the port, or to wait at a neighbour. */
struct way_out {
    const struct interface *interface;
    struct mac_address mac;
    bool is_v4;
    uint32_t flow; /* on an overlay */
    struct neighbour *unresolved;
};

/* Makes an Ethernet frame of a single buffer. */
static void add_link_header(const struct interface *interface,
                            const struct mac_address *destination, uint16_t type,
                            struct rte_mbuf *mbuf)
{
    if (unlikely(interface->vlan)) {
        *(struct vlan_tag *)packet_push(mbuf, sizeof(struct vlan_tag)) =
            (struct vlan_tag){htons(interface->vlan), htons(type)};
        type = ETHER_TYPE_VLAN;
    }
    ethernet_write(packet_push(mbuf, sizeof(struct ethernet_header)), destination, &interface->mac,
                   type);
    output_pad(mbuf);
}

void output_frame(struct engine *engine, const struct interface *interface, struct rte_mbuf *frame)
{
    if (unlikely(interface->is_overlay))
        vxlan_output(engine, interface, frame);
    else
        port_send(engine, interface->port, frame);
}

void output_on_link(struct engine *engine, const struct interface *interface,
                    const struct mac_address *destination, uint16_t type, struct rte_mbuf *mbuf)
{
    add_link_header(interface, destination, type, mbuf);
    mbuf->hash.usr = 0;
    if (port_backlog(&engine->ports[interface->port]) >= PORT_BACKLOG_FOR_LINK)
        port_flush(engine, interface->port);
    if (port_backlog(&engine->ports[interface->port]) < PORT_BACKLOG_FOR_LINK)
        output_frame(engine, interface, mbuf);
    else
        port_drop(engine, interface->port, DROP_PORT_FULL, mbuf);
}

static void emit(struct engine *engine, const struct way_out *way, struct rte_mbuf *mbuf)
{
    add_link_header(way->interface, &way->mac, way->is_v4 ? ETHER_TYPE_IPV4 : ETHER_TYPE_IPV6,
                    mbuf);
    mbuf->hash.usr = way->flow;
    if (unlikely(way->unresolved))
        neighbour_hold(engine, way->unresolved, mbuf);
    else
        output_frame(engine, way->interface, mbuf);
}

static uint64_t id_key_of(const struct engine *engine, const struct packet *packet)
{
    return ip_id_key(&engine->shared->ip_ids, &packet->source, &packet->destination);
}

void output_complete_ipv4(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct ipv4_header *header = rte_pktmbuf_mtod(mbuf, struct ipv4_header *);
    const struct packet *packet = packet_of(mbuf);
    uint16_t id =
        ipv4_lacks_id(header) ? ip_id_take(&engine->ip_ids, id_key_of(engine, packet), 1) : 0;

    ipv4_complete(header, mbuf->pkt_len, ip_to_v4(&packet->source), id);
}

void output_ip_header(struct engine *engine, struct rte_mbuf *mbuf, bool with_checksum)
{
    const struct packet *packet = packet_of(mbuf);

    if (unlikely(packet->flags & PACKET_HDRINCL)) {
        if (ip_is_v4(&packet->destination))
            output_complete_ipv4(engine, mbuf);
    } else if (likely(ip_is_v4(&packet->destination))) {
        struct ipv4_fields fields = {
            .source = ip_to_v4(&packet->source),
            .destination = ip_to_v4(&packet->destination),
            .payload_length = (uint16_t)mbuf->pkt_len,
            .id = ip_id_take(&engine->ip_ids, id_key_of(engine, packet), 1),
            .dont_fragment = packet->flags & PACKET_DONT_FRAGMENT,
            .protocol = packet->protocol,
            .ttl = packet->ttl,
            .tos = packet->tos,
        };

        ipv4_write(packet_push(mbuf, sizeof(struct ipv4_header)), &fields, with_checksum);
    } else {
        struct ipv6_fields fields = {packet->source,   packet->destination, (uint16_t)mbuf->pkt_len,
                                     packet->protocol, packet->ttl,         packet->tos};

        ipv6_write(packet_push(mbuf, sizeof(struct ipv6_header)), &fields);
    }
}

NOINLINE void output_drop(struct engine *engine, enum drop_reason reason, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *interface = &engine->shared->interfaces.entries[packet->interface];

    if (engine->tap) {
        output_ip_header(engine, mbuf, true);
        add_link_header(interface, &(struct mac_address){0},
                        ip_is_v4(&packet->destination) ? ETHER_TYPE_IPV4 : ETHER_TYPE_IPV6, mbuf);
    }
    port_drop(engine, interface->port, reason, mbuf);
}

static void send_whole(struct engine *engine, const struct way_out *way, struct rte_mbuf *mbuf)
{
    bool device_sums = engine->shared->ports[way->interface->port].sums_ip && way->is_v4 &&
                       !way->interface->is_overlay && !(packet_of(mbuf)->flags & PACKET_HDRINCL);

    output_ip_header(engine, mbuf, !device_sums);
    if (device_sums)
        mbuf->ol_flags |= RTE_MBUF_F_TX_IP_CKSUM;
    if (mbuf->ol_flags) {
        mbuf->ol_flags |= way->is_v4 ? RTE_MBUF_F_TX_IPV4 : RTE_MBUF_F_TX_IPV6;
        mbuf->l2_len = output_link_header_size(way->interface);
        mbuf->l3_len = ip_header_size(way->is_v4 ? FAMILY_IPV4 : FAMILY_IPV6);
    }
    emit(engine, way, mbuf);
}

/* False if buffers are short. */
static NOINLINE bool send_in_pieces(struct engine *engine, const struct way_out *way,
                                    struct rte_mbuf *mbuf)
{
    struct packet *packet = packet_of(mbuf);
    size_t header_size = ip_header_size(ip_family_of(&packet->destination));
    struct rte_mbuf *pieces[MAX_PIECES];
    unsigned count;

    if (packet->flags & PACKET_SEGMENTED) {
        count = split_into_segments(mbuf, pieces);
        for (unsigned i = 0; i < count; i++)
            send_whole(engine, way, pieces[i]);
    } else if (mbuf->pkt_len + header_size <= packet->mtu) {
        /* The answer to an echo that came in smaller fragments than we send. */
        count = (pieces[0] = packet_copy(mbuf, 0, mbuf->pkt_len)) != NULL;
        if (count > 0) {
            rte_pktmbuf_free(mbuf);
            send_whole(engine, way, pieces[0]);
        }
    } else {
        uint32_t id = ip_id_for_fragments(&engine->shared->ip_ids, id_key_of(engine, packet),
                                          ip_family_of(&packet->destination));

        packet->flags &= ~PACKET_DONT_FRAGMENT;
        output_ip_header(engine, mbuf, false);
        count = split_into_fragments(mbuf, id, pieces);
        if (count == 0)
            packet_pull(mbuf, (uint16_t)header_size);
        for (unsigned i = 0; i < count; i++)
            emit(engine, way, pieces[i]);
    }
    return count > 0;
}

static bool send_to(struct engine *engine, const struct way_out *way, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    size_t length = mbuf->pkt_len + ip_header_size(way->is_v4 ? FAMILY_IPV4 : FAMILY_IPV6);

    if (unlikely(way->interface->is_overlay) && !way->unresolved &&
        !vxlan_is_ready(engine, way->interface, &way->mac))
        return false;
    if (unlikely(mbuf->nb_segs > 1 || length > packet->mtu || (packet->flags & PACKET_SEGMENTED)) &&
        !(packet->flags & PACKET_HDRINCL))
        return send_in_pieces(engine, way, mbuf);
    send_whole(engine, way, mbuf);
    return true;
}

/* `is_admitted`: the packet is a part of something that has been let in whole. */
static bool send_to_neighbour(struct engine *engine, struct way_out *way, struct rte_mbuf *mbuf,
                              bool is_admitted)
{
    const struct packet *packet = packet_of(mbuf);

    if (unlikely(packet->protocol != IPPROTO_UDP) && !(packet->flags & PACKET_RAW) &&
        !neighbour_admits_reply(engine, packet->interface, &packet->next_hop)) {
        output_drop(engine, DROP_NEIGHBOUR_BACKLOG, mbuf);
        return true;
    }

    struct neighbour *neighbour = neighbour_use(engine, packet->interface, &packet->next_hop);

    if (unlikely(!neighbour)) {
        output_drop(engine, DROP_NEIGHBOUR_TABLE, mbuf);
        return true;
    }
    if (unlikely(!neighbour->resolved)) {
        enum hold_verdict verdict = neighbour_may_hold(engine, neighbour);

        if (is_admitted && verdict == HOLD_LATER && engine->neighbours.held < NEIGHBOURS_MAX_HELD)
            verdict = HOLD_NOW;
        if (verdict == HOLD_NEVER)
            output_drop(engine, DROP_NEIGHBOUR_BACKLOG, mbuf);
        if (verdict != HOLD_NOW)
            return verdict == HOLD_NEVER;
        way->unresolved = neighbour;
    }
    way->mac = neighbour->mac;
    return send_to(engine, way, mbuf);
}

/* Taken before fragmentation, so that all of a flow goes one way through the underlay. */
static NOINLINE uint32_t flow_of(struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    uint32_t ports = 0;

    if (packet->protocol == IPPROTO_UDP && !(packet->flags & PACKET_RAW))
        memcpy(&ports, rte_pktmbuf_mtod(mbuf, void *), sizeof(ports));
    return (uint32_t)ip_hash(&packet->destination, ip_hash(&packet->source, ports));
}

static bool send_on(struct engine *engine, struct rte_mbuf *mbuf, bool is_admitted)
{
    const struct packet *packet = packet_of(mbuf);
    struct way_out way = {.interface = &engine->shared->interfaces.entries[packet->interface],
                          .is_v4 = ip_is_v4(&packet->destination)};

    if (unlikely(way.interface->is_overlay)) {
        if (!vxlan_is_ready(engine, way.interface, NULL))
            return false;
        way.flow = flow_of(mbuf);
    } else if (unlikely(engine->shared->ports[way.interface->port].link == LINK_DOWN)) {
        output_drop(engine, DROP_LINK_DOWN, mbuf);
        return true;
    } else if (unlikely(!port_make_room(engine, way.interface->port)) && !is_admitted) {
        return false;
    }

    if (unlikely(packet->kind != DESTINATION_REMOTE))
        way.mac = packet->kind == DESTINATION_MULTICAST ? mac_from_multicast(&packet->destination)
                                                        : MAC_BROADCAST;
    else if (way.interface->is_shared)
        way.mac = packet->next_hop_mac;
    else if (way.interface->next_hop_fixed)
        way.mac = way.interface->next_hop_mac;
    else
        return send_to_neighbour(engine, &way, mbuf, is_admitted);
    return send_to(engine, &way, mbuf);
}

bool output_datagram(struct engine *engine, struct rte_mbuf *mbuf)
{
    return send_on(engine, mbuf, false);
}

void output_admitted(struct engine *engine, struct rte_mbuf *mbuf)
{
    if (!send_on(engine, mbuf, true))
        output_drop(engine, DROP_NO_BUFFER, mbuf);
}

bool output_is_ready(struct engine *engine, const struct route *route)
{
    const struct interface *interface = &engine->shared->interfaces.entries[route->interface];

    if (engine->shared->ports[interface->port].link == LINK_DOWN)
        return true;
    if (!port_make_room(engine, interface->port))
        return false;

    const struct neighbour *neighbour =
        interface->next_hop_fixed ? NULL
                                  : neighbour_use(engine, route->interface, &route->next_hop);

    return !neighbour || neighbour->resolved || neighbour_may_hold(engine, neighbour) != HOLD_LATER;
}
