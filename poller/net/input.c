/* SPDX-License-Identifier: BSD-3-Clause */
/* Ethernet and VLANs on the way in. */
#include "poller/net/input.h"

#include "poller/net/arp.h"
#include "wire/ether.h"

/* The port's interface for the frame's VLAN, or -1. Takes the tag off. */
static NOINLINE int untag(const struct interface_table *interfaces, unsigned port,
                          struct rte_mbuf *mbuf, uint16_t *type)
{
    unsigned vlan = 0;

    /* Some devices take the tag off unasked. */
    if (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) {
        vlan = mbuf->vlan_tci & VLAN_ID_MASK;
    } else if (*type == htons(ETHER_TYPE_VLAN)) {
        const struct vlan_tag *tag = rte_pktmbuf_mtod(mbuf, struct vlan_tag *);

        if (mbuf->data_len < sizeof(*tag))
            return -1;
        vlan = ntohs(tag->control) & VLAN_ID_MASK;
        *type = tag->type;
        packet_pull(mbuf, sizeof(*tag));
    }
    for (unsigned i = 0; i < interfaces->count; i++)
        if (interfaces->entries[i].port == port && interfaces->entries[i].vlan == vlan &&
            !interfaces->entries[i].is_overlay)
            return (int)i;
    return -1;
}

/* Takes the Ethernet header off, and returns it. NULL if the frame has been dropped. */
static const struct ethernet_header *accept_frame(struct engine *engine, unsigned interface,
                                                  struct rte_mbuf *mbuf)
{
    const struct ethernet_header *header = rte_pktmbuf_mtod(mbuf, struct ethernet_header *);
    struct packet *packet = packet_of(mbuf);

    if (unlikely(mbuf->data_len < sizeof(*header))) {
        drop(&engine->drops, DROP_FRAME_RUNT, mbuf);
        return NULL;
    }
    packet->flags = 0;
    if (unlikely(
            !mac_equal(&header->destination, &engine->shared->interfaces.entries[interface].mac))) {
        if (!mac_is_group(&header->destination)) {
            drop(&engine->drops, DROP_FRAME_OTHER_HOST, mbuf);
            return NULL;
        }
        packet->flags = PACKET_TO_GROUP_MAC;
    }
    packet_pull(mbuf, sizeof(*header));
    return header;
}

static void pass_up(struct engine *engine, uint8_t interface, const struct ethernet_header *header,
                    uint16_t type, struct rte_mbuf *mbuf)
{
    packet_of(mbuf)->interface = interface;
    if (likely(type == htons(ETHER_TYPE_IPV4))) {
        ipv4_input(engine, mbuf);
    } else if (type == htons(ETHER_TYPE_IPV6)) {
        packet_of(mbuf)->arrival.mac = header->source;
        ipv6_input(engine, mbuf);
    } else if (type == htons(ETHER_TYPE_ARP)) {
        arp_input(engine, interface, mbuf);
    } else {
        drop(&engine->drops, DROP_FRAME_TYPE, mbuf);
    }
}

void input_frame(struct engine *engine, unsigned port, struct rte_mbuf *mbuf)
{
    const struct interface_table *interfaces = &engine->shared->interfaces;
    int interface = engine->shared->ports[port].interface;
    const struct ethernet_header *header = accept_frame(engine, (unsigned)interface, mbuf);

    if (unlikely(!header))
        return;

    uint16_t type = header->type;

    if (unlikely(type == htons(ETHER_TYPE_VLAN) || interfaces->entries[interface].vlan ||
                 (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED))) {
        interface = untag(interfaces, port, mbuf, &type);
        if (interface < 0) {
            drop(&engine->drops, DROP_FRAME_VLAN, mbuf);
            return;
        }
    }
    pass_up(engine, (uint8_t)interface, header, type, mbuf);
}

void input_overlay_frame(struct engine *engine, uint8_t interface, struct rte_mbuf *mbuf)
{
    const struct ethernet_header *header = accept_frame(engine, interface, mbuf);

    if (header && header->type == htons(ETHER_TYPE_VLAN))
        drop(&engine->drops, DROP_FRAME_VLAN, mbuf);
    else if (header)
        pass_up(engine, interface, header, header->type, mbuf);
}
