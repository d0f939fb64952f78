/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/split.h"

#include "poller/shm/path_mtu.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"
#include "wire/udp.h"

#include <errno.h>
#include <netinet/ip.h>

_Static_assert(IPV4_MAX_LENGTH / ((PATH_LEAST_IPV4_MTU - sizeof(struct ipv4_header)) & ~7U) <
                   MAX_PIECES,
               "the largest packet has room for its fragments on the narrowest path");

enum { FRAGMENT_UNIT = 8 };

/* Puts the whole packet's header, made a fragment's, before the piece of payload at `offset`. */
static void add_fragment_header(struct rte_mbuf *piece, const void *whole, uint32_t id,
                                uint32_t offset, bool is_last)
{
    if (ip_is_v4(&packet_of(piece)->destination)) {
        struct ipv4_header *header = packet_push(piece, sizeof(*header));

        *header = *(const struct ipv4_header *)whole;
        header->total_length = htons((uint16_t)piece->pkt_len);
        header->id = htons((uint16_t)id);
        header->fragment = htons((uint16_t)(offset / FRAGMENT_UNIT | (is_last ? 0 : IP_MF)));
        ipv4_seal(header);
        return;
    }

    struct ipv6_fragment_header *fragment = packet_push(piece, sizeof(*fragment));
    struct ipv6_header *header = packet_push(piece, sizeof(*header));

    *header = *(const struct ipv6_header *)whole;
    *fragment = (struct ipv6_fragment_header){header->next_header, 0,
                                              htons((uint16_t)(offset | !is_last)), id};
    header->next_header = IPPROTO_FRAGMENT;
    header->payload_length = htons((uint16_t)(piece->pkt_len - sizeof(*header)));
}

int split_into_fragments(struct rte_mbuf *mbuf, uint32_t id, struct rte_mbuf *pieces[MAX_PIECES])
{
    bool is_v4 = ip_is_v4(&packet_of(mbuf)->destination);
    uint32_t header_size = is_v4 ? sizeof(struct ipv4_header) : sizeof(struct ipv6_header);
    uint32_t room =
        packet_of(mbuf)->mtu - header_size - (is_v4 ? 0 : sizeof(struct ipv6_fragment_header));
    int count = 0;

    room -= room % FRAGMENT_UNIT;
    for (uint32_t at = header_size; at < mbuf->pkt_len; at += room) {
        struct rte_mbuf *piece = count < MAX_PIECES ? packet_copy(mbuf, at, room) : NULL;

        if (!piece) {
            packet_free_burst(pieces, (unsigned)count);
            return -ENOBUFS;
        }
        add_fragment_header(piece, rte_pktmbuf_mtod(mbuf, void *), id, at - header_size,
                            at + room >= mbuf->pkt_len);
        pieces[count++] = piece;
    }
    packet_free(mbuf);
    return count;
}

static void add_udp_header(struct rte_mbuf *segment, const struct udp_header *ports)
{
    struct packet *packet = packet_of(segment);
    size_t length = segment->pkt_len;
    uint64_t sum = packet_sum(segment);
    struct udp_header *header = packet_push(segment, sizeof(*header));

    packet->flags &= ~PACKET_SEGMENTED;
    udp_write(header, &(struct endpoint){packet->source, ports->source_port},
              &(struct endpoint){packet->destination, ports->destination_port}, length);
    udp_finish(header, sum);
}

int split_into_segments(struct rte_mbuf *mbuf, struct rte_mbuf *pieces[MAX_PIECES])
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);
    uint32_t size = mbuf->tso_segsz;
    int count = 0;

    for (uint32_t at = sizeof(*header); at < mbuf->pkt_len; at += size) {
        pieces[count] = packet_copy(mbuf, at, size);
        if (!pieces[count]) {
            packet_free_burst(pieces, (unsigned)count);
            return -ENOBUFS;
        }
        add_udp_header(pieces[count++], header);
    }
    packet_free(mbuf);
    return count;
}
