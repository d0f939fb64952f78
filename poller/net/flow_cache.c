/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/flow_cache.h"

struct tagged_headers {
    struct ethernet_header ethernet;
    struct vlan_tag tag;
    union {
        struct ipv4_header v4;
        struct ipv6_header v6;
    };
    struct udp_header room_for_udp;
} WIRE_LAYOUT;

/* The fields in which the datagrams of one flow differ. */
static const struct tagged_headers varying[FAMILY_COUNT] = {
    [FAMILY_IPV4].v4 = {.total_length = UINT16_MAX, .id = UINT16_MAX, .checksum = UINT16_MAX},
    [FAMILY_IPV6].v6 = {.payload_length = UINT16_MAX},
};

void flow_cache_store(struct cached_flow *flow, const struct shared *shared, uint64_t generation,
                      const uint8_t *frame, struct rte_mbuf *mbuf, struct binding *binding)
{
    const struct packet *packet = packet_of(mbuf);
    enum ip_family family = ip_family_of(&packet->source);
    bool is_tagged = ((const struct ethernet_header *)frame)->type == htons(ETHER_TYPE_VLAN);
    size_t left_out = is_tagged ? 0 : sizeof(struct vlan_tag);
    size_t offset =
        offsetof(struct tagged_headers, v4) - left_out +
        (family == FAMILY_IPV4 ? sizeof(struct ipv4_header) : sizeof(struct ipv6_header)) +
        sizeof(struct udp_header);

    if (rte_pktmbuf_mtod(mbuf, const uint8_t *) != frame + offset)
        return;

    struct header_vectors ignored =
        header_vectors_load((const uint8_t *)&varying[family] + left_out, offset);

    for (size_t i = 0; i < RTE_DIM(ignored.parts); i++)
        flow->mask.parts[i] = ~ignored.parts[i];
    flow->headers = header_vectors_load(frame, offset);
    flow->meta = *packet;
    flow->meta.cookie = 0;
    flow->expires = generation + 1;
    flow->binding = binding;
    flow->pseudo_sum =
        checksum_pseudo_header(&packet->source, &packet->destination, IPPROTO_UDP, 0);
    if (family == FAMILY_IPV4) {
        const struct ipv4_header *ip =
            (const void *)(frame + offset - sizeof(struct udp_header) - sizeof(*ip));

        flow->ip_sum = checksum_fold(checksum_add(0, ip, sizeof(*ip)) + 3 * 0xffff -
                                     ip->total_length - ip->id - ip->checksum);
    }
    flow->stripped_tag = stripped_tag(mbuf);
    flow->payload_offset = offset;
    flow->is_ipv4 = family == FAMILY_IPV4;
    flow->trusts_unfinished_sums =
        shared->interfaces.entries[packet->interface].trusts_unfinished_sums;
}
