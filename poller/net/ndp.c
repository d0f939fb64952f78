/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/ndp.h"
#include "poller/net/neighbour.h"

#include "poller/net/output.h"
#include "wire/icmp.h"
#include "wire/ndp.h"

static void send_message(struct engine *engine, const struct interface *link,
                         const struct ndp_message *message, const struct ip_address *to,
                         const struct mac_address *to_mac)
{
    struct rte_mbuf *mbuf = packet_alloc(engine->shared->pool);

    if (!mbuf) {
        drop(&engine->drops, DROP_NO_BUFFER, NULL);
        return;
    }

    struct icmp_header *header = (void *)rte_pktmbuf_append(mbuf, NDP_LENGTH);
    struct packet *packet = packet_of(mbuf);
    struct mac_address mac = ip_is_multicast(to) ? mac_from_multicast(to) : *to_mac;

    *packet = (struct packet){
        .source = message->type == NDP_ADVERTISEMENT ? message->target
                                                     : interface_source_for(link, &message->target),
        .destination = *to,
        .protocol = IPPROTO_ICMPV6,
        .ttl = NDP_HOP_LIMIT,
    };
    ndp_write(header, message);
    icmp_seal(header, packet_sum(mbuf) + icmp_pseudo_sum(&packet->source, to, NDP_LENGTH));
    output_ip_header(engine, mbuf, false);
    output_on_link(engine, link, &mac, ETHER_TYPE_IPV6, mbuf);
}

void ndp_solicit(struct engine *engine, uint8_t interface, const struct ip_address *target)
{
    const struct interface *link = &engine->shared->interfaces.entries[interface];
    struct ip_address group = ip_solicited_node(target);

    send_message(
        engine, link,
        &(struct ndp_message){.type = NDP_SOLICITATION, .target = *target, .mac = link->mac},
        &group, &link->mac);
}

static void advertise(struct engine *engine, const struct interface *link,
                      const struct ip_address *own, const struct ip_address *to,
                      const struct mac_address *to_mac)
{
    struct ndp_message message = {NDP_ADVERTISEMENT, *own, link->mac, !ip_is_multicast(to), true};

    send_message(engine, link, &message, to, to_mac);
}

void ndp_announce(struct engine *engine, uint8_t interface)
{
    const struct interface *link = &engine->shared->interfaces.entries[interface];
    struct ip_address all_nodes = IPV6_ALL_NODES;

    for (unsigned i = 0; i < link->address_count; i++)
        if (!ip_is_v4(&link->addresses[i].address) &&
            !interface_kernel_answers(link, &link->addresses[i].address))
            advertise(engine, link, &link->addresses[i].address, &all_nodes, &link->mac);
}

/* RFC 4861, sections 7.2.3 and 7.2.4. */
static void answer_solicitation(struct engine *engine, struct rte_mbuf *mbuf,
                                const struct ndp_message *request)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *link = &engine->shared->interfaces.entries[packet->interface];
    struct mac_address mac = packet->arrival.mac;
    /* Who has no address yet is about to take ours. */
    struct ip_address to = ip_is_any(&packet->source) ? IPV6_ALL_NODES : packet->source;

    if (!ip_is_any(&packet->source) && mac_is_station(&request->mac)) {
        mac = request->mac;
        neighbour_learn(engine, packet->interface, &packet->source, &mac, LEARN_ADD);
    }
    if (!interface_kernel_answers(link, &request->target))
        advertise(engine, link, &request->target, &to, &mac);
    packet_free(mbuf);
}

/* RFC 4861, section 7.2.5. */
static void take_advertisement(struct engine *engine, struct rte_mbuf *mbuf,
                               const struct ndp_message *message)
{
    const struct packet *packet = packet_of(mbuf);
    bool learnt = mac_is_station(&message->mac) &&
                  neighbour_learn(engine, packet->interface, &message->target, &message->mac,
                                  message->overrides ? LEARN_UPDATE : LEARN_CONFIRM);

    /* An announcement is no drop, nor is what another engine may have asked for. */
    if (learnt || !message->solicited || engine->shared->engine_count > 1)
        packet_free(mbuf);
    else
        drop(&engine->drops, DROP_NDP_OTHER_HOST, mbuf);
}

/* RFC 4861, sections 7.1.1 and 7.1.2. */
static bool suits_addresses(const struct ndp_message *message, const struct packet *packet)
{
    struct ip_address group = ip_solicited_node(&message->target);

    if (message->type == NDP_ADVERTISEMENT)
        return !message->solicited || packet->kind != DESTINATION_MULTICAST;
    return !ip_is_any(&packet->source) ||
           (!mac_is_station(&message->mac) && ip_equal(&packet->destination, &group));
}

NOINLINE bool ndp_claims_our_address(const struct interface *link, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    struct ndp_message message;

    return !ip_is_v4(&packet->source) && packet->protocol == IPPROTO_ICMPV6 &&
           ndp_parse(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, &message) &&
           message.type == NDP_ADVERTISEMENT && interface_has_address(link, &message.target) &&
           !mac_equal(&packet->arrival.mac, &link->mac);
}

void ndp_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *link = &engine->shared->interfaces.entries[packet->interface];
    struct ndp_message message;

    /* Only what no router has forwarded still has the highest hop limit. */
    if (packet->ttl != NDP_HOP_LIMIT || (packet->flags & PACKET_REASSEMBLED) ||
        !ndp_parse(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, &message) ||
        !suits_addresses(&message, packet)) {
        drop(&engine->drops, DROP_NDP_MALFORMED, mbuf);
        return;
    }

    bool is_ours = interface_has_address(link, &message.target);

    if (message.type == NDP_SOLICITATION && is_ours)
        answer_solicitation(engine, mbuf, &message);
    else if (message.type == NDP_SOLICITATION)
        drop(&engine->drops, DROP_NDP_OTHER_HOST, mbuf);
    else if (is_ours)
        drop(&engine->drops, DROP_NDP_CONFLICT, mbuf);
    else
        take_advertisement(engine, mbuf, &message);
}
