/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/raw.h"

#include "poller/net/deliver.h"
#include "wire/icmp.h"
#include "wire/ipv4.h"

#include <netinet/tcp.h>

static const struct interface *interface_of(const struct engine *engine, struct rte_mbuf *mbuf)
{
    return &engine->shared->interfaces.entries[packet_of(mbuf)->interface];
}

/* What Linux leaves to a veth pair must be done before the packet goes anywhere else. */
static NOINLINE void finish_checksum(struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    size_t length = mbuf->pkt_len - packet->arrival.header_length;
    char *segment = rte_pktmbuf_mtod_offset(mbuf, char *, packet->arrival.header_length);
    size_t at = packet->protocol == IPPROTO_UDP ? offsetof(struct udp_header, checksum)
                                                : offsetof(struct tcphdr, check);
    uint16_t field;

    if ((packet->protocol != IPPROTO_UDP && packet->protocol != IPPROTO_TCP) || mbuf->next ||
        length < at + sizeof(field))
        return;
    memcpy(&field, segment + at, sizeof(field));
    if (field != checksum_fold(checksum_pseudo_header(&packet->source, &packet->destination,
                                                      packet->protocol, (uint16_t)length)))
        return;
    field = udp_checksum_of(checksum_add(0, segment, length));
    memcpy(segment + at, &field, sizeof(field));
}

bool raw_claim(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *interface = interface_of(engine, mbuf);
    struct flow flow = {&packet->destination, &packet->source, 0, 0, interface->index};
    struct binding *binding = switch_lookup_prefix(&engine->shared->l4_switch, &flow);

    if (!binding)
        return false;
    if (interface->trusts_unfinished_sums)
        finish_checksum(mbuf);
    deliver_packet(engine, container_of(binding, struct sock, binding), mbuf);
    return true;
}

/* As Linux gives it to a raw socket: IPv4's has its header. NULL if no buffer is free. */
static struct rte_mbuf *copy_of(struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    uint16_t header_length = ip_is_v4(&packet->source) ? packet->arrival.header_length : 0;
    struct ipv4_header *header = packet_push(mbuf, header_length);

    if (header_length > 0 && (packet->flags & PACKET_REASSEMBLED)) {
        header->total_length = htons((uint16_t)mbuf->pkt_len);
        header->fragment = 0;
        ipv4_seal(header);
    }

    struct rte_mbuf *copy = packet_copy(mbuf, 0, mbuf->pkt_len);

    packet_pull(mbuf, header_length);
    return copy;
}

NOINLINE bool raw_offer(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    const struct interface *interface = interface_of(engine, mbuf);
    struct flow flow = {&packet->destination, &packet->source, htons(packet->protocol), 0,
                        interface->index};
    bool is_heard = false;

    /* RFC 3542, section 3.1. */
    if (interface->is_shared ||
        (packet->protocol == IPPROTO_ICMPV6 &&
         !checksum_valid(packet_sum(mbuf) +
                         icmp_pseudo_sum(&packet->source, &packet->destination, mbuf->pkt_len))))
        return false;
    for (struct binding *group = engine->shared->l4_switch.ports[RAW_PLACE]; group;
         group = group->next_group) {
        for (struct binding *one = group; one; one = one->older) {
            if (!switch_hears_raw(one, &flow))
                continue;
            engine->pool_spare = 0;
            deliver_packet(engine, container_of(one, struct sock, binding), copy_of(mbuf));
            is_heard = true;
        }
    }
    return is_heard;
}
