/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/output.h"

#include "poller/net/neighbour.h"
#include "poller/net/split.h"
#include "poller/net/vxlan.h"
#include "poller/port/port.h"

#include <errno.h>

_Static_assert(PORT_BACKLOG_FOR_LINK + NEIGHBOURS_MAX_HELD + MAX_PIECES <= PORT_BACKLOG_SIZE &&
                   BURST + MAX_PIECES < PORT_BACKLOG_FOR_LINK,
               "a datagram that was accepted finds room in the port's backlog");

/* Where the frames of one datagram go. */
struct nexthop {
    const struct interface *interface;
    struct mac_address mac;
    uint16_t ether_type;
    uint32_t flow;                /* on an overlay; taken before fragmentation */
    struct neighbour *unresolved; /* if set, the frames wait there */
};

void output_write_link_header(void *header, const struct interface *interface,
                              const struct mac_address *destination, uint16_t type)
{
    struct ethernet_header *ethernet = header;

    ethernet_write(ethernet, destination, &interface->mac,
                   interface->vlan ? ETHER_TYPE_VLAN : type);
    if (interface->vlan)
        *(struct vlan_tag *)(ethernet + 1) = (struct vlan_tag){htons(interface->vlan), htons(type)};
}

static void push_link_header(const struct interface *interface,
                             const struct mac_address *destination, uint16_t type,
                             struct rte_mbuf *mbuf)
{
    output_write_link_header(packet_push(mbuf, output_link_header_size(interface)), interface,
                             destination, type);
    output_pad(mbuf);
}

void output_write_ip_header(void *header, const struct packet *packet, uint16_t payload_length,
                            uint16_t id, bool with_checksum)
{
    if (ip_is_v4(&packet->destination))
        ipv4_write(header,
                   &(struct ipv4_fields){.source = ip_to_v4(&packet->source),
                                         .destination = ip_to_v4(&packet->destination),
                                         .payload_length = payload_length,
                                         .id = id,
                                         .dont_fragment = packet->flags & PACKET_DONT_FRAGMENT,
                                         .protocol = packet->protocol,
                                         .ttl = packet->ttl,
                                         .tos = packet->tos},
                   with_checksum);
    else
        ipv6_write(header,
                   &(struct ipv6_fields){packet->source, packet->destination, payload_length,
                                         packet->protocol, packet->ttl, packet->tos});
}

static uint16_t take_id(struct engine *engine, const struct packet *packet)
{
    struct ip_id_range one = ip_id_range(&engine->ip_ids, output_id_key(engine, packet));

    return ip_id_next(&one);
}

void output_ip_header(struct engine *engine, struct rte_mbuf *mbuf, bool with_checksum)
{
    const struct packet *packet = packet_of(mbuf);
    enum ip_family family = ip_family_of(&packet->destination);
    uint16_t length = (uint16_t)mbuf->pkt_len;

    if (!(packet->flags & PACKET_HDRINCL)) {
        output_write_ip_header(packet_push(mbuf, (uint16_t)ip_header_size(family)), packet, length,
                               family == FAMILY_IPV4 ? take_id(engine, packet) : 0, with_checksum);
    } else if (family == FAMILY_IPV4) {
        struct ipv4_header *header = rte_pktmbuf_mtod(mbuf, struct ipv4_header *);

        ipv4_complete(header, length, ip_to_v4(&packet->source),
                      ipv4_lacks_id(header) ? take_id(engine, packet) : 0);
    }
}

NOINLINE void output_drop(struct engine *engine, enum drop_reason reason, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *interface = &engine->shared->interfaces.entries[packet->interface];

    if (engine->tap) {
        output_ip_header(engine, mbuf, true);
        push_link_header(interface, &(struct mac_address){0}, ether_type_of(&packet->destination),
                         mbuf);
    }
    port_drop(engine, interface->port, reason, mbuf);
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
    push_link_header(interface, destination, type, mbuf);
    mbuf->hash.usr = 0;
    if (port_backlog(&engine->ports[interface->port]) >= PORT_BACKLOG_FOR_LINK)
        port_flush(engine, interface->port);
    if (port_backlog(&engine->ports[interface->port]) < PORT_BACKLOG_FOR_LINK)
        output_frame(engine, interface, mbuf);
    else
        port_drop(engine, interface->port, DROP_PORT_FULL, mbuf);
}

/* Consumes an IP packet that fits the link. */
static void link_output(struct engine *engine, const struct nexthop *hop, struct rte_mbuf *mbuf)
{
    push_link_header(hop->interface, &hop->mac, hop->ether_type, mbuf);
    mbuf->hash.usr = hop->flow;
    if (unlikely(hop->unresolved))
        neighbour_hold(engine, hop->unresolved, mbuf);
    else
        output_frame(engine, hop->interface, mbuf);
}

/* Consumes an IP payload that fits the link, and lies in one buffer. */
static void output_unfragmented(struct engine *engine, const struct nexthop *hop,
                                struct rte_mbuf *mbuf)
{
    bool is_ipv4 = hop->ether_type == ETHER_TYPE_IPV4;
    bool device_sums = engine->shared->ports[hop->interface->port].sums_ip && is_ipv4 &&
                       !hop->interface->is_overlay && !(packet_of(mbuf)->flags & PACKET_HDRINCL);

    output_ip_header(engine, mbuf, !device_sums);
    if (device_sums)
        mbuf->ol_flags |= RTE_MBUF_F_TX_IP_CKSUM;
    if (mbuf->ol_flags) {
        mbuf->ol_flags |= is_ipv4 ? RTE_MBUF_F_TX_IPV4 : RTE_MBUF_F_TX_IPV6;
        mbuf->l2_len = output_link_header_size(hop->interface);
        mbuf->l3_len = ip_header_size(is_ipv4 ? FAMILY_IPV4 : FAMILY_IPV6);
    }
    link_output(engine, hop, mbuf);
}

/* For a payload that must be segmented, linearised or fragmented. -EAGAIN if buffers are short. */
static NOINLINE int output_pieces(struct engine *engine, const struct nexthop *hop,
                                  struct rte_mbuf *mbuf)
{
    struct packet *packet = packet_of(mbuf);
    enum ip_family family = ip_family_of(&packet->destination);
    struct rte_mbuf *pieces[MAX_PIECES];
    int count;

    if (packet->flags & PACKET_SEGMENTED) {
        count = split_into_segments(mbuf, pieces);
        for (int i = 0; i < count; i++)
            output_unfragmented(engine, hop, pieces[i]);
    } else if (mbuf->pkt_len + ip_header_size(family) <= packet->mtu) {
        /* The answer to an echo that came in smaller fragments than we send. */
        count = (pieces[0] = packet_copy(mbuf, 0, mbuf->pkt_len)) != NULL;
        if (count > 0) {
            packet_free(mbuf);
            output_unfragmented(engine, hop, pieces[0]);
        }
    } else {
        uint32_t id =
            ip_id_for_fragments(&engine->shared->ip_ids, output_id_key(engine, packet), family);

        packet->flags &= ~PACKET_DONT_FRAGMENT;
        output_ip_header(engine, mbuf, false);
        count = split_into_fragments(mbuf, id, pieces);
        if (count < 0)
            packet_pull(mbuf, (uint16_t)ip_header_size(family));
        for (int i = 0; i < count; i++)
            link_output(engine, hop, pieces[i]);
    }
    return count > 0 ? 0 : -EAGAIN;
}

/*
 * Sets the MAC address, or the neighbour at which the frames must wait. -EAGAIN if they must wait
 * in their socket instead. -ENOBUFS if the packet has been dropped.
 */
static int resolve(struct engine *engine, struct nexthop *hop, struct rte_mbuf *mbuf,
                   bool is_admitted)
{
    const struct packet *packet = packet_of(mbuf);
    bool is_own_reply = packet->protocol != IPPROTO_UDP && !(packet->flags & PACKET_RAW);

    if (unlikely(is_own_reply) &&
        !neighbour_admits_reply(engine, packet->interface, &packet->next_hop)) {
        output_drop(engine, DROP_NEIGHBOUR_BACKLOG, mbuf);
        return -ENOBUFS;
    }

    struct neighbour *neighbour = neighbour_use(engine, packet->interface, &packet->next_hop);

    if (unlikely(!neighbour)) {
        output_drop(engine, DROP_NEIGHBOUR_TABLE, mbuf);
        return -ENOBUFS;
    }
    hop->mac = neighbour->mac;
    if (likely(neighbour->resolved))
        return 0;

    int result = neighbour_check_room(engine, neighbour);

    if (result == -EAGAIN && is_admitted && engine->neighbours.held < NEIGHBOURS_MAX_HELD)
        result = 0;
    if (result == -ENOBUFS)
        output_drop(engine, DROP_NEIGHBOUR_BACKLOG, mbuf);
    hop->unresolved = neighbour;
    return result;
}

static int output(struct engine *engine, struct rte_mbuf *mbuf, bool is_admitted)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *interface = &engine->shared->interfaces.entries[packet->interface];
    struct nexthop hop = {.interface = interface,
                          .ether_type = ether_type_of(&packet->destination)};
    size_t length = mbuf->pkt_len + ip_header_size(ip_family_of(&packet->destination));

    if (unlikely(interface->is_overlay)) {
        if (!vxlan_is_ready(engine, interface, NULL))
            return -EAGAIN;
        hop.flow = vxlan_flow(packet, rte_pktmbuf_mtod(mbuf, struct udp_header *));
    } else if (unlikely(engine->shared->ports[interface->port].link == LINK_DOWN)) {
        output_drop(engine, DROP_LINK_DOWN, mbuf);
        return 0;
    } else if (unlikely(!port_make_room(engine, interface->port)) && !is_admitted) {
        return -EAGAIN;
    }

    if (output_needs_neighbour(interface, packet)) {
        int result = resolve(engine, &hop, mbuf, is_admitted);

        if (unlikely(result < 0))
            return result == -EAGAIN ? result : 0;
    } else {
        hop.mac = output_fixed_mac(interface, packet);
    }

    if (unlikely(interface->is_overlay) && !hop.unresolved &&
        !vxlan_is_ready(engine, interface, &hop.mac))
        return -EAGAIN;
    if (unlikely(mbuf->nb_segs > 1 || length > packet->mtu || (packet->flags & PACKET_SEGMENTED)) &&
        !(packet->flags & PACKET_HDRINCL))
        return output_pieces(engine, &hop, mbuf);
    output_unfragmented(engine, &hop, mbuf);
    return 0;
}

FLATTEN NOINLINE int ip_output(struct engine *engine, struct rte_mbuf *mbuf)
{
    return output(engine, mbuf, false);
}

NOINLINE void output_admitted(struct engine *engine, struct rte_mbuf *mbuf)
{
    if (output(engine, mbuf, true) < 0)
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

    return !neighbour || neighbour->resolved || neighbour_check_room(engine, neighbour) != -EAGAIN;
}
