/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/input.h"

#include "poller/net/arp.h"
#include "wire/ether.h"
#include "wire/ipv4.h"

enum { ETHER_TYPE_VLAN = 0x8100, VLAN_ID_MASK = 0x0fff };

static const enum drop_reason ipv4_faults[] = {
    [IPV4_MALFORMED] = DROP_IP_MALFORMED,
    [IPV4_BAD_CHECKSUM] = DROP_IP_CHECKSUM,
    [IPV4_BAD_OPTIONS] = DROP_IP_OPTIONS,
};

/* RFC 1122, 3.2.1.3. A host that has no address yet may broadcast from 0.0.0.0. */
static bool source_plausible(const struct interface_table *interfaces, const struct packet *packet)
{
    if (unlikely(ip_is_any(&packet->source)))
        return packet->kind == DESTINATION_BROADCAST;
    return route_classify(interfaces, &packet->source) == DESTINATION_REMOTE;
}

static bool addressed_to_us(const struct packet *packet)
{
    return (packet->kind == DESTINATION_LOCAL || packet->kind == DESTINATION_BROADCAST) &&
           !ip_is_loopback(&packet->destination);
}

static void ipv4_input(struct engine *engine, uint8_t interface, struct rte_mbuf *mbuf)
{
    const struct interface_table *interfaces = &engine->shared->interfaces;
    struct packet *packet = packet_of(mbuf);
    struct ipv4_fields ip;
    bool checked = (mbuf->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD;
    enum ipv4_verdict verdict =
        ipv4_parse(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, mbuf->pkt_len, checked, &ip);

    if (unlikely(verdict != IPV4_VALID)) {
        drop(&engine->drops, ipv4_faults[verdict], mbuf);
        return;
    }
    packet->source = ip_from_v4(ip.source);
    packet->destination = ip_from_v4(ip.destination);
    packet->protocol = ip.protocol;
    packet->interface = interface;
    packet->kind = (uint8_t)route_classify(interfaces, &packet->destination);

    if (unlikely(!addressed_to_us(packet))) {
        drop(&engine->drops, DROP_IP_OTHER_HOST, mbuf);
        return;
    }
    if (unlikely(!source_plausible(interfaces, packet))) {
        drop(&engine->drops, DROP_IP_SOURCE, mbuf);
        return;
    }
    if (unlikely(ip.protocol != IPPROTO_UDP && ip.protocol != IPPROTO_ICMP)) {
        drop(&engine->drops, DROP_IP_PROTOCOL, mbuf);
        return;
    }

    packet_pull(mbuf, ip.header_length);
    packet_truncate(mbuf, ip.payload_length); /* Ethernet's padding */
    if (unlikely(ipv4_is_fragment(&ip))) {
        packet->fragment_offset = ip.fragment_offset;
        mbuf = reassembly_add(&engine->reassembly, mbuf, ip.id, !ip.more_fragments, engine->now);
        if (!mbuf)
            return;
    }
    if (likely(ip.protocol == IPPROTO_UDP))
        udp_input(engine, mbuf);
    else
        icmp_input(engine, mbuf);
}

/* Some devices take the tag off unasked. */
static bool lost_its_vlan_tag(const struct rte_mbuf *mbuf)
{
    return (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) && (mbuf->vlan_tci & VLAN_ID_MASK);
}

void input_frame(struct engine *engine, uint8_t interface, struct rte_mbuf *mbuf)
{
    const struct ethernet_header *header = rte_pktmbuf_mtod(mbuf, struct ethernet_header *);

    if (unlikely(mbuf->data_len < sizeof(*header))) {
        drop(&engine->drops, DROP_FRAME_RUNT, mbuf);
        return;
    }
    if (unlikely(
            !mac_equal(&header->destination, &engine->shared->interfaces.entries[interface].mac) &&
            !mac_is_group(&header->destination))) {
        drop(&engine->drops, DROP_FRAME_OTHER_HOST, mbuf);
        return;
    }

    packet_pull(mbuf, sizeof(*header));
    if (unlikely(header->type == htons(ETHER_TYPE_VLAN) || lost_its_vlan_tag(mbuf)))
        drop(&engine->drops, DROP_FRAME_VLAN, mbuf);
    else if (likely(header->type == htons(ETHER_TYPE_IPV4)))
        ipv4_input(engine, interface, mbuf);
    else if (header->type == htons(ETHER_TYPE_ARP))
        arp_input(engine, interface, mbuf);
    else
        drop(&engine->drops, DROP_FRAME_TYPE, mbuf);
}
