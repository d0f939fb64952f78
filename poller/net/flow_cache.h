/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The parser's memory. A frame whose headers equal those of its link's last datagram needs only its
 * lengths and checksums checked. The cache never drops: whatever it doubts goes to the parser.
 */
#pragma once

#include "poller/net/input.h"
#include "wire/ether.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"

static inline struct header_vectors header_vectors_load(const uint8_t *frame, size_t payload_offset)
{
    const uint8_t *ports_end =
        frame + payload_offset - sizeof(struct udp_header) + offsetof(struct udp_header, length);
    const size_t size = sizeof(struct header_vectors) / 4;
    struct header_vectors vectors;

    memcpy(&vectors.parts[0], frame, size);
    memcpy(&vectors.parts[1], frame + size, size);
    memcpy(&vectors.parts[2], ports_end - 2 * size, size);
    memcpy(&vectors.parts[3], ports_end - size, size);
    return vectors;
}

/* The VLAN tag that the device has taken off. Zero only if there was none. */
static inline uint32_t stripped_tag(const struct rte_mbuf *mbuf)
{
    return unlikely(mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) ? mbuf->vlan_tci + 1U : 0;
}

/*
 * Remembers a unicast datagram that the parser has reduced to its payload, unless it has IP options
 * or extension headers. `frame` is where its Ethernet header lies.
 */
void flow_cache_store(struct cached_flow *flow, const struct shared *shared, uint64_t generation,
                      const uint8_t *frame, struct rte_mbuf *mbuf, struct binding *binding);

static inline bool flow_has_headers_of(const struct cached_flow *flow, const uint8_t *frame)
{
    struct header_vectors seen = header_vectors_load(frame, flow->payload_offset);
    __auto_type difference = ((seen.parts[0] ^ flow->headers.parts[0]) & flow->mask.parts[0]) |
                             ((seen.parts[1] ^ flow->headers.parts[1]) & flow->mask.parts[1]) |
                             ((seen.parts[2] ^ flow->headers.parts[2]) & flow->mask.parts[2]) |
                             ((seen.parts[3] ^ flow->headers.parts[3]) & flow->mask.parts[3]);

    return (difference[0] | difference[1]) == 0;
}

/* Whether the IP header before `udp` is sound, and has nothing but that datagram in it. */
static inline bool flow_ip_is_intact(const struct cached_flow *flow, const struct rte_mbuf *mbuf,
                                     const struct udp_header *udp)
{
    if (!flow->is_ipv4)
        return ((const struct ipv6_header *)udp - 1)->payload_length == udp->length;

    const struct ipv4_header *ip = (const struct ipv4_header *)udp - 1;
    uint32_t sum = flow->ip_sum + ip->total_length + ip->id + ip->checksum;

    /* checksum_valid(), for a sum that is small and never zero. */
    return ntohs(ip->total_length) == sizeof(*ip) + ntohs(udp->length) &&
           (likely(sum % 0xffff == 0) || device_checked_ip(mbuf));
}

/* The length of its payload, or -EPROTO unless the frame is an intact datagram of the flow. */
static inline ssize_t flow_payload_length(const struct cached_flow *flow,
                                          const struct rte_mbuf *mbuf)
{
    const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    size_t offset = flow->payload_offset;

    if (unlikely(mbuf->data_len < offset || mbuf->nb_segs > 1 ||
                 !flow_has_headers_of(flow, frame) || stripped_tag(mbuf) != flow->stripped_tag))
        return -EPROTO;

    const struct udp_header *udp = (const struct udp_header *)(frame + offset) - 1;
    size_t length = ntohs(udp->length) - sizeof(*udp); /* huge if the field is too small */
    uint64_t pseudo_sum = flow->pseudo_sum + udp->length;

    if (unlikely(length > mbuf->data_len - offset || !flow_ip_is_intact(flow, mbuf, udp)))
        return -EPROTO;
    if (udp_sum_is_waived(mbuf, udp, pseudo_sum, flow->is_ipv4, flow->trusts_unfinished_sums) ||
        likely(udp->checksum &&
               checksum_valid(checksum_add(pseudo_sum, udp, sizeof(*udp) + length))))
        return (ssize_t)length;
    return -EPROTO;
}

/*
 * Returns how many of the first frames are intact datagrams of the cached flow. It leaves those as
 * the parser would, payloads with their metadata, and the rest untouched.
 */
static inline unsigned flow_cache_match(const struct cached_flow *flow, uint64_t generation,
                                        struct rte_mbuf **frames, unsigned count)
{
    struct rte_mbuf **next = frames;

    if (unlikely(generation >= flow->expires))
        return 0;
    for (; next < frames + count; next++) {
        struct rte_mbuf *mbuf = *next;
        ssize_t length = flow_payload_length(flow, mbuf);

        if (unlikely(length < 0))
            break;
        mbuf->data_off += flow->payload_offset;
        mbuf->data_len = (uint16_t)length;
        mbuf->pkt_len = (uint32_t)length;
        *packet_of(mbuf) = flow->meta;
    }
    return (unsigned)(next - frames);
}
