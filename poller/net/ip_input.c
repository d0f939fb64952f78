/* SPDX-License-Identifier: BSD-3-Clause */
/* IPv4 and IPv6 on the way in. */
#include "poller/net/input.h"
#include "poller/net/ndp.h"
#include "poller/net/output.h"
#include "poller/net/raw.h"
#include "poller/qos/classifier.h"
#include "poller/shm/handoff.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"

static const enum drop_reason ipv4_faults[] = {
    [IPV4_MALFORMED] = DROP_IP_MALFORMED,
    [IPV4_BAD_CHECKSUM] = DROP_IP_CHECKSUM,
    [IPV4_BAD_OPTIONS] = DROP_IP_OPTIONS,
};

/* RFC 1122, 3.2.1.3. A host that has no address yet may send to many from the unspecified one. */
static bool source_plausible(const struct interface_table *interfaces, const struct packet *packet)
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

static NOINLINE bool in_a_group_of_ours(const struct shared *shared, const struct packet *packet)
{
    /* A router asks about a group whichever sources we take. */
    bool may_be_query = packet->protocol == IPPROTO_IGMP || packet->protocol == IPPROTO_ICMPV6;

    if (ip_scope(&packet->destination) < SCOPE_LINK)
        return false;
    return groups_admit(&shared->groups, packet->interface, &packet->destination,
                        &packet->source) ||
           (may_be_query && groups_find(&shared->groups, packet->interface, &packet->destination));
}

/* On a shared interface, the XDP program hands over only what is for one of its addresses. */
static enum destination_kind kind_of(const struct interface_table *interfaces,
                                     const struct packet *packet)
{
    return interfaces->entries[packet->interface].is_shared
               ? DESTINATION_LOCAL
               : route_classify(interfaces, &packet->destination);
}

static bool addressed_to_us(const struct shared *shared, const struct packet *packet)
{
    if (unlikely(packet->kind == DESTINATION_MULTICAST))
        return in_a_group_of_ours(shared, packet);
    if (unlikely(ip_needs_interface(&packet->destination))) {
        const struct interface *link = &shared->interfaces.entries[packet->interface];

        return link->is_shared || interface_has_address(link, &packet->destination);
    }
    return packet->kind != DESTINATION_REMOTE &&
           (!ip_is_loopback(&packet->destination) || (packet->flags & PACKET_LOOPED));
}

bool ip_is_unicast_to_us(const struct shared *shared, const struct packet *packet)
{
    return packet->kind == kind_of(&shared->interfaces, packet) &&
           addressed_to_us(shared, packet) && source_plausible(&shared->interfaces, packet);
}

/* Consumes a whole packet that a raw socket has the prefix of. */
static bool is_claimed(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct shared *shared = engine->shared;
    const struct packet *packet = packet_of(mbuf);

    return packet->kind == DESTINATION_REMOTE && shared->l4_switch.ports[RAW_PLACE] &&
           !(packet->flags & PACKET_TO_GROUP_MAC) &&
           ip_is_passing_through(&shared->interfaces, packet) && raw_claim(engine, mbuf);
}

/* Drops the packet unless its addresses are acceptable. */
static bool admit(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct shared *shared = engine->shared;
    const struct packet *packet = packet_of(mbuf);

    if (unlikely(!addressed_to_us(shared, packet))) {
        drop(&engine->drops, DROP_IP_OTHER_HOST, mbuf);
        return false;
    }
    if (unlikely(!source_plausible(&shared->interfaces, packet))) {
        bool is_claim =
            ndp_claims_our_address(&shared->interfaces.entries[packet->interface], mbuf);

        drop(&engine->drops, is_claim ? DROP_NDP_CONFLICT : DROP_IP_SOURCE, mbuf);
        return false;
    }
    /* On xdp: such a frame is a copy that has not met the host's policy. The kernel has it too. */
    if (unlikely(packet->flags & PACKET_TO_GROUP_MAC) &&
        interface_shares_address(&shared->interfaces.entries[packet->interface],
                                 &packet->destination)) {
        rte_pktmbuf_free(mbuf);
        return false;
    }
    return true;
}

static bool is_control(const struct packet *packet)
{
    return ip_is_v4(&packet->source)
               ? packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_IGMP
               : packet->protocol == IPPROTO_ICMPV6;
}

static void pass_up(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct packet *packet = packet_of(mbuf);
    bool is_heard = unlikely(engine->shared->l4_switch.copies_packets) && raw_offer(engine, mbuf);

    if (likely(packet->protocol == IPPROTO_UDP)) {
        udp_input(engine, mbuf);
    } else if (is_control(packet)) {
        packet->flags |= is_heard ? PACKET_RAW : 0;
        icmp_input(engine, mbuf);
    } else if (is_heard) {
        rte_pktmbuf_free(mbuf);
    } else {
        drop(&engine->drops, DROP_IP_PROTOCOL, mbuf);
    }
}

static NOINLINE void fragment_input(struct engine *engine, struct rte_mbuf *mbuf, uint32_t id,
                                    bool is_last)
{
    struct shared *shared = engine->shared;
    struct packet *packet = packet_of(mbuf);

    packet->arrival.has_changed_queue = false;
    packet->arrival.source_count =
        shared->engine_count > 1
            ? fragment_count(&shared->fragment_owners, packet, shared->paths.seed)
            : 0;
    ip_take_fragment(engine, mbuf, id, is_last);
}

void ipv4_input(struct engine *engine, struct rte_mbuf *mbuf)
{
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
    packet->arrival.header_length = ip.header_length;
    packet->protocol = ip.protocol;
    packet->ttl = ip.ttl;
    packet->tos = ip.tos;
    packet->kind = (uint8_t)kind_of(&engine->shared->interfaces, packet);
    packet_truncate(mbuf, ip.header_length + ip.payload_length); /* Ethernet's padding */
    if (is_claimed(engine, mbuf) || unlikely(!admit(engine, mbuf)))
        return;

    packet_pull(mbuf, ip.header_length);
    if (likely(!ipv4_is_fragment(&ip))) {
        pass_up(engine, mbuf);
    } else if (ip.protocol == IPPROTO_UDP || is_control(packet) ||
               engine->shared->l4_switch.copies_packets) {
        packet->arrival.fragment_offset = ip.fragment_offset;
        fragment_input(engine, mbuf, ip.id, !ip.more_fragments);
    } else {
        drop(&engine->drops, DROP_IP_PROTOCOL, mbuf);
    }
}

/* Removes extension headers, and updates the packet's protocol. Drops it if they are bad. */
static bool skip_extensions(struct engine *engine, struct rte_mbuf *mbuf, struct ipv6_chain *chain)
{
    struct packet *packet = packet_of(mbuf);

    if (!ipv6_follow_chain(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, packet->protocol,
                           chain) ||
        (chain->is_fragment && (packet->flags & PACKET_REASSEMBLED))) {
        drop(&engine->drops, DROP_IP_OPTIONS, mbuf);
        return false;
    }
    packet_pull(mbuf, chain->length);
    packet->arrival.header_length += chain->length;
    packet->protocol = chain->protocol;
    return true;
}

FLATTEN NOINLINE void ip_take_fragment(struct engine *engine, struct rte_mbuf *mbuf, uint32_t id,
                                       bool is_last)
{
    struct shared *shared = engine->shared;
    bool is_one_of_several = shared->engine_count > 1;
    uint64_t key = is_one_of_several ? fragment_key(packet_of(mbuf), id, shared->paths.seed) : 0;
    unsigned owner = is_one_of_several
                         ? fragment_owner(&shared->fragment_owners, key, engine->queue, engine->now)
                         : engine->queue;
    struct ipv6_chain chain;

    if (owner != engine->queue) {
        mbuf->hash.usr = id;
        packet_of(mbuf)->arrival.has_changed_queue = true;
        handoff_send(engine, owner, is_last ? HANDOFF_LAST_FRAGMENT : HANDOFF_FRAGMENT, mbuf);
        return;
    }
    mbuf = reassembly_add(&engine->reassembly, mbuf, id, is_last, engine->now);
    if (mbuf && is_one_of_several)
        fragment_disown(&shared->fragment_owners, key);
    if (mbuf && (ip_is_v4(&packet_of(mbuf)->source) || skip_extensions(engine, mbuf, &chain)))
        pass_up(engine, mbuf);
}

FLATTEN NOINLINE void ipv6_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct packet *packet = packet_of(mbuf);
    struct ipv6_fields ip;
    struct ipv6_chain chain;

    if (unlikely(!ipv6_parse(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, &ip) ||
                 sizeof(struct ipv6_header) + ip.payload_length > mbuf->pkt_len)) {
        drop(&engine->drops, DROP_IP_MALFORMED, mbuf);
        return;
    }
    packet->source = ip.source;
    packet->destination = ip.destination;
    packet->arrival.header_length = sizeof(struct ipv6_header);
    packet->protocol = ip.next_header;
    packet->ttl = ip.hop_limit;
    packet->tos = ip.traffic_class;
    packet->kind = (uint8_t)kind_of(&engine->shared->interfaces, packet);
    packet_truncate(mbuf, sizeof(struct ipv6_header) + ip.payload_length);
    if (is_claimed(engine, mbuf))
        return;
    packet_pull(mbuf, sizeof(struct ipv6_header));
    if (unlikely(!skip_extensions(engine, mbuf, &chain) || !admit(engine, mbuf)))
        return;

    if (unlikely(chain.is_fragment)) {
        packet->arrival.fragment_offset = chain.fragment_offset;
        fragment_input(engine, mbuf, chain.id, !chain.more_fragments);
    } else {
        pass_up(engine, mbuf);
    }
}

NOINLINE void ip_input_local(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct packet *packet = packet_of(mbuf);

    if (packet->kind == DESTINATION_MULTICAST && !in_a_group_of_ours(engine->shared, packet)) {
        rte_pktmbuf_free(mbuf); /* only the copy for members, of whom there are none */
        return;
    }
    output_ip_header(engine, mbuf, true);
    engine->pool_spare = 0;
    packet->flags = PACKET_LOOPED;
    (ip_is_v4(&packet->destination) ? ipv4_input : ipv6_input)(engine, mbuf);
    if (engine->classifier)
        classifier_serve(engine);
}
