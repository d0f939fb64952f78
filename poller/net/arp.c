/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/arp.h"
#include "poller/net/neighbour.h"

#include "poller/net/output.h"
#include "wire/arp.h"

/* Sends `message` in `mbuf`, whatever that held before. */
static void send_in(struct engine *engine, const struct interface *interface,
                    const struct arp_message *message, struct rte_mbuf *mbuf)
{
    struct mac_address to = message->operation == ARP_REPLY ? message->target_mac : MAC_BROADCAST;

    packet_truncate(mbuf, 0);
    rte_pktmbuf_reset(mbuf);
    arp_write(rte_pktmbuf_append(mbuf, ARP_LENGTH), message);
    output_on_link(engine, interface, &to, ETHER_TYPE_ARP, mbuf);
}

static NOINLINE void send_request(struct engine *engine, const struct interface *interface,
                                  const struct ip_address *sender, const struct ip_address *target)
{
    struct arp_message request = {
        .operation = ARP_REQUEST,
        .sender_mac = interface->mac,
        .sender = *sender,
        .target = *target,
    };
    struct rte_mbuf *mbuf = packet_alloc(engine->shared->pool);

    /* Without a buffer this is as a request that was lost: the timers ask again. */
    if (mbuf)
        send_in(engine, interface, &request, mbuf);
    else
        drop(&engine->drops, DROP_NO_BUFFER, NULL);
}

void arp_request(struct engine *engine, uint8_t interface, const struct ip_address *target)
{
    const struct interface *link = &engine->shared->interfaces.entries[interface];
    struct ip_address sender = interface_source_for(link, target);

    send_request(engine, link, &sender, target);
}

void arp_announce(struct engine *engine, uint8_t interface)
{
    const struct interface *link = &engine->shared->interfaces.entries[interface];

    for (unsigned i = 0; i < link->address_count; i++)
        if (ip_is_v4(&link->addresses[i].address) &&
            !interface_kernel_answers(link, &link->addresses[i].address))
            send_request(engine, link, &link->addresses[i].address, &link->addresses[i].address);
}

static void send_reply(struct engine *engine, const struct interface *interface,
                       const struct arp_message *request, struct rte_mbuf *mbuf)
{
    struct arp_message reply = {
        .operation = ARP_REPLY,
        .sender_mac = interface->mac,
        .sender = request->target,
        .target_mac = request->sender_mac,
        .target = request->sender,
    };

    send_in(engine, interface, &reply, mbuf);
}

NOINLINE void arp_input(struct engine *engine, uint8_t interface, struct rte_mbuf *mbuf)
{
    const struct interface *link = &engine->shared->interfaces.entries[interface];
    struct arp_message message;

    if (!arp_parse(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, &message)) {
        drop(&engine->drops, DROP_ARP_MALFORMED, mbuf);
        return;
    }
    if (interface_has_address(link, &message.sender)) {
        bool is_echo = mac_equal(&message.sender_mac, &link->mac);

        drop(&engine->drops, is_echo ? DROP_ARP_OTHER_HOST : DROP_ARP_CONFLICT, mbuf);
        return;
    }

    /* RFC 826: any message updates a known sender, and one that asks for us adds it. */
    bool for_us = interface_has_address(link, &message.target);
    bool asks_us = for_us && message.operation == ARP_REQUEST;
    bool learnt = ip_is_host(&message.sender) &&
                  neighbour_learn(engine, interface, &message.sender, &message.sender_mac,
                                  asks_us ? LEARN_ADD : LEARN_UPDATE);
    bool answers_another = for_us && (engine->shared->engine_count > 1 ||
                                      interface_kernel_answers(link, &message.target));
    bool is_announcement = ip_equal(&message.sender, &message.target);

    if (asks_us && !interface_kernel_answers(link, &message.target))
        send_reply(engine, link, &message, mbuf);
    else if (learnt || answers_another || is_announcement)
        packet_free(mbuf);
    else
        drop(&engine->drops, DROP_ARP_OTHER_HOST, mbuf);
}
