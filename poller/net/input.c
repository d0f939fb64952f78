/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/input.h"

#include "poller/net/ndp.h"
#include "poller/net/vxlan_input.h"
#include "wire/ether.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"

static enum input_next discard(struct engine *engine, enum drop_reason reason,
                               struct rte_mbuf *mbuf)
{
    drop(&engine->drops, reason, mbuf);
    return INPUT_CONSUMED;
}

/* Not a drop: the kernel has received the packet too, and deals with it. */
static enum input_next leave_to_kernel(struct rte_mbuf *mbuf)
{
    packet_free(mbuf);
    return INPUT_CONSUMED;
}

/* Takes the tag off, and returns the port's interface for the frame's VLAN, or -ENODEV. */
static int untag(const struct interface_table *interfaces, const struct interface *link,
                 struct rte_mbuf *mbuf, uint16_t *type)
{
    unsigned vlan = 0;

    if (link->is_overlay)
        return -ENODEV;
    /* Some devices take the tag off unasked. */
    if (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) {
        vlan = mbuf->vlan_tci & VLAN_ID_MASK;
    } else if (*type == htons(ETHER_TYPE_VLAN)) {
        const struct vlan_tag *tag = rte_pktmbuf_mtod(mbuf, struct vlan_tag *);

        if (mbuf->data_len < sizeof(*tag))
            return -ENODEV;
        vlan = ntohs(tag->control) & VLAN_ID_MASK;
        *type = tag->type;
        packet_pull(mbuf, sizeof(*tag));
    }
    for (unsigned i = 0; i < interfaces->count; i++)
        if (interfaces->entries[i].port == link->port && interfaces->entries[i].vlan == vlan &&
            !interfaces->entries[i].is_overlay)
            return (int)i;
    return -ENODEV;
}

enum input_next ether_input(struct engine *engine, uint8_t link, struct rte_mbuf *mbuf)
{
    const struct interface_table *interfaces = &engine->shared->interfaces;
    const struct ethernet_header *header = rte_pktmbuf_mtod(mbuf, struct ethernet_header *);
    struct packet *packet = packet_of(mbuf);

    if (unlikely(mbuf->data_len < sizeof(*header)))
        return discard(engine, DROP_FRAME_RUNT, mbuf);

    bool is_to_us = mac_equal(&header->destination, &interfaces->entries[link].mac);
    uint16_t type = header->type;
    int interface = link;

    if (unlikely(!is_to_us) && !mac_is_group(&header->destination))
        return discard(engine, DROP_FRAME_OTHER_HOST, mbuf);
    packet_pull(mbuf, sizeof(*header));
    if (type == htons(ETHER_TYPE_VLAN) || interfaces->entries[link].vlan ||
        (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED))
        interface = untag(interfaces, &interfaces->entries[link], mbuf, &type);
    if (unlikely(interface < 0))
        return discard(engine, DROP_FRAME_VLAN, mbuf);

    packet->interface = (uint8_t)interface;
    packet->flags = is_to_us ? 0 : PACKET_TO_GROUP_MAC;
    if (likely(type == htons(ETHER_TYPE_IPV4)))
        return ipv4_input(engine, mbuf);
    if (type == htons(ETHER_TYPE_IPV6)) {
        packet->arrival.mac = header->source;
        return ipv6_input(engine, mbuf);
    }
    return type == htons(ETHER_TYPE_ARP) ? INPUT_ARP : discard(engine, DROP_FRAME_TYPE, mbuf);
}

/* On a shared interface, the XDP program passes on only what is for one of its addresses. */
static uint8_t kind_of(const struct interface_table *interfaces, const struct packet *packet)
{
    return interfaces->entries[packet->interface].is_shared
               ? DESTINATION_LOCAL
               : route_classify(interfaces, &packet->destination);
}

/* Whether a router would forward the packet, and a raw socket may have its prefix. */
static bool is_transit(const struct shared *shared, const struct packet *packet)
{
    return packet->kind == DESTINATION_REMOTE && shared->l4_switch.ports[RAW_PLACE] &&
           !(packet->flags & PACKET_TO_GROUP_MAC) && !ip_is_any(&packet->source) &&
           route_classify(&shared->interfaces, &packet->source) == DESTINATION_REMOTE;
}

NOINLINE bool ip_group_is_joined(const struct shared *shared, const struct packet *packet)
{
    /* A router asks about a group whichever sources we take. */
    bool may_be_query = packet->protocol == IPPROTO_IGMP || packet->protocol == IPPROTO_ICMPV6;

    if (ip_scope(&packet->destination) < SCOPE_LINK)
        return false;
    return groups_admit(&shared->groups, packet->interface, &packet->destination,
                        &packet->source) ||
           (may_be_query && groups_find(&shared->groups, packet->interface, &packet->destination));
}

static bool is_addressed_to_us(const struct shared *shared, const struct packet *packet)
{
    if (unlikely(packet->kind == DESTINATION_MULTICAST))
        return ip_group_is_joined(shared, packet);
    if (unlikely(ip_needs_interface(&packet->destination))) {
        const struct interface *link = &shared->interfaces.entries[packet->interface];

        return link->is_shared || interface_has_address(link, &packet->destination);
    }
    return packet->kind != DESTINATION_REMOTE &&
           (!ip_is_loopback(&packet->destination) || (packet->flags & PACKET_LOOPED));
}

/* RFC 1122, 3.2.1.3. A host that has no address yet may send to many from the unspecified one. */
static bool source_is_plausible(const struct interface_table *interfaces,
                                const struct packet *packet)
{
    if (unlikely(ip_is_any(&packet->source)))
        return packet->kind != DESTINATION_LOCAL;
    if (likely(route_classify(interfaces, &packet->source) == DESTINATION_REMOTE))
        return true;
    if (packet->flags & PACKET_LOOPED)
        return true;
    /* A link-local address of ours may be a neighbour's on another link. */
    return ip_needs_interface(&packet->source) && !ip_is_multicast(&packet->source) &&
           !interface_has_address(&interfaces->entries[packet->interface], &packet->source);
}

static enum input_next by_protocol(const struct shared *shared, const struct packet *packet)
{
    return likely(packet->protocol == IPPROTO_UDP && !shared->l4_switch.copies_packets)
               ? INPUT_UDP
               : INPUT_LOCAL;
}

/* Checks the addresses of an IP payload of either family. */
static enum input_next ip_admit(struct engine *engine, struct rte_mbuf *mbuf, bool is_fragment)
{
    const struct shared *shared = engine->shared;
    const struct packet *packet = packet_of(mbuf);
    const struct interface *interface = &shared->interfaces.entries[packet->interface];

    if (unlikely(!is_addressed_to_us(shared, packet)))
        return discard(engine, DROP_IP_OTHER_HOST, mbuf);
    if (unlikely(!source_is_plausible(&shared->interfaces, packet)))
        return discard(engine,
                       ndp_claims_our_address(interface, mbuf) ? DROP_NDP_CONFLICT : DROP_IP_SOURCE,
                       mbuf);
    /* On xdp: such a frame is a copy that has not met the host's policy. */
    if (unlikely(packet->flags & PACKET_TO_GROUP_MAC) &&
        interface_shares_address(interface, &packet->destination))
        return leave_to_kernel(mbuf);
    return unlikely(is_fragment) ? INPUT_FRAGMENT : by_protocol(shared, packet);
}

static void set_fragment(struct rte_mbuf *mbuf, uint32_t id, uint16_t offset, bool is_last)
{
    mbuf->hash.usr = id;
    packet_of(mbuf)->arrival.fragment_offset = offset;
    packet_of(mbuf)->arrival.is_last_fragment = is_last;
}

enum input_next ipv4_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    static const enum drop_reason faults[] = {
        [IPV4_MALFORMED] = DROP_IP_MALFORMED,
        [IPV4_BAD_CHECKSUM] = DROP_IP_CHECKSUM,
        [IPV4_BAD_OPTIONS] = DROP_IP_OPTIONS,
    };
    struct packet *packet = packet_of(mbuf);
    struct ipv4_fields ip;
    enum ipv4_verdict verdict = ipv4_parse(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len,
                                           mbuf->pkt_len, device_checked_ip(mbuf), &ip);

    if (unlikely(verdict != IPV4_VALID))
        return discard(engine, faults[verdict], mbuf);
    packet->source = ip_from_v4(ip.source);
    packet->destination = ip_from_v4(ip.destination);
    packet->arrival.header_length = ip.header_length;
    packet->protocol = ip.protocol;
    packet->ttl = ip.ttl;
    packet->tos = ip.tos;
    packet->kind = kind_of(&engine->shared->interfaces, packet);
    packet_truncate(mbuf, ip.header_length + ip.payload_length); /* Ethernet's padding */
    if (is_transit(engine->shared, packet))
        return INPUT_TRANSIT;
    packet_pull(mbuf, ip.header_length);
    if (unlikely(ipv4_is_fragment(&ip)))
        set_fragment(mbuf, ip.id, ip.fragment_offset, !ip.more_fragments);
    return ip_admit(engine, mbuf, ipv4_is_fragment(&ip));
}

/* Takes the extension headers off, and updates the packet's protocol. 0 or -EPROTO. */
static int skip_extensions(struct rte_mbuf *mbuf, struct ipv6_chain *chain)
{
    struct packet *packet = packet_of(mbuf);

    if (!ipv6_follow_chain(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, packet->protocol, chain))
        return -EPROTO;
    packet_pull(mbuf, chain->length);
    packet->arrival.header_length += chain->length;
    packet->protocol = chain->protocol;
    return 0;
}

FLATTEN NOINLINE enum input_next ipv6_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct packet *packet = packet_of(mbuf);
    struct ipv6_fields ip;
    struct ipv6_chain chain;

    if (unlikely(!ipv6_parse(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, &ip) ||
                 sizeof(struct ipv6_header) + ip.payload_length > mbuf->pkt_len))
        return discard(engine, DROP_IP_MALFORMED, mbuf);
    packet->source = ip.source;
    packet->destination = ip.destination;
    packet->arrival.header_length = sizeof(struct ipv6_header);
    packet->protocol = ip.next_header;
    packet->ttl = ip.hop_limit;
    packet->tos = ip.traffic_class;
    packet->kind = kind_of(&engine->shared->interfaces, packet);
    packet_truncate(mbuf, sizeof(struct ipv6_header) + ip.payload_length);
    if (is_transit(engine->shared, packet))
        return INPUT_TRANSIT;
    packet_pull(mbuf, sizeof(struct ipv6_header));
    if (unlikely(skip_extensions(mbuf, &chain) < 0))
        return discard(engine, DROP_IP_OPTIONS, mbuf);
    if (unlikely(chain.is_fragment))
        set_fragment(mbuf, chain.id, chain.fragment_offset, !chain.more_fragments);
    return ip_admit(engine, mbuf, chain.is_fragment);
}

enum input_next ip_input_reassembled(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct ipv6_chain chain;

    if (!ip_is_v4(&packet_of(mbuf)->source) &&
        (skip_extensions(mbuf, &chain) < 0 || chain.is_fragment))
        return discard(engine, DROP_IP_OPTIONS, mbuf);
    return by_protocol(engine->shared, packet_of(mbuf));
}

/* Of what the kernel has received too, only a tunnel or a socket without a kernel socket needs
 * ours.
 */
static NOINLINE bool needs_own_copy(const struct shared *shared, struct rte_mbuf *mbuf)
{
    struct flow flow = udp_flow_of(shared, mbuf);
    const struct binding *binding = switch_lookup(&shared->l4_switch, &flow);

    return binding && !binding->has_ksock;
}

enum input_next udp_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct interface_table *interfaces = &engine->shared->interfaces;
    const struct udp_header *udp = rte_pktmbuf_mtod(mbuf, struct udp_header *);
    const struct packet *packet = packet_of(mbuf);

    if (unlikely(mbuf->data_len < sizeof(*udp) || !udp_length_valid(udp, mbuf->pkt_len)))
        return discard(engine, DROP_UDP_MALFORMED, mbuf);
    packet_truncate(mbuf, ntohs(udp->length));
    if (unlikely(interface_kernel_receives(interfaces, packet)) &&
        !needs_own_copy(engine->shared, mbuf))
        return leave_to_kernel(mbuf);

    uint64_t pseudo_sum = checksum_pseudo_header(&packet->source, &packet->destination, IPPROTO_UDP,
                                                 (uint16_t)mbuf->pkt_len);

    if (udp_sum_is_waived(mbuf, udp, pseudo_sum, ip_is_v4(&packet->source),
                          interfaces->entries[packet->interface].trusts_unfinished_sums) ||
        (udp->checksum != 0 && (likely(checksum_valid(pseudo_sum + packet_sum(mbuf))) ||
                                vxlan_excuses_checksum(engine, mbuf))))
        return INPUT_UDP;
    return discard(engine, DROP_UDP_CHECKSUM, mbuf);
}
