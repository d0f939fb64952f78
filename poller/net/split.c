/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/split.h"

#include "poller/shm/path_mtu.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"
#include "wire/udp.h"

#include <errno.h>
#include <rte_ip_frag.h>

_Static_assert(IPV4_MAX_LENGTH / ((PATH_LEAST_IPV4_MTU - sizeof(struct ipv4_header)) & ~7U) <
                   MAX_PIECES,
               "the largest packet has room for its fragments on the narrowest path");

static int32_t fragment_ipv4(struct rte_mbuf *mbuf, uint32_t id, struct rte_mbuf **pieces)
{
    rte_pktmbuf_mtod(mbuf, struct ipv4_header *)->id = htons((uint16_t)id);

    int32_t count = rte_ipv4_fragment_copy_nonseg_packet(mbuf, pieces, MAX_PIECES,
                                                         packet_of(mbuf)->mtu, mbuf->pool);

    for (int32_t i = 0; i < count; i++)
        ipv4_seal(rte_pktmbuf_mtod(pieces[i], struct ipv4_header *));
    return count;
}

/* The library makes chains, and gives every packet the id zero. */
static int32_t fragment_ipv6(struct rte_mbuf *mbuf, uint32_t id, struct rte_mbuf **pieces)
{
    int32_t count = rte_ipv6_fragment_packet(mbuf, pieces, MAX_PIECES, packet_of(mbuf)->mtu,
                                             mbuf->pool, mbuf->pool);

    for (int32_t i = 0; i < count; i++) {
        rte_pktmbuf_linearize(pieces[i]); /* cannot fail: a buffer holds a frame */
        rte_pktmbuf_mtod_offset(pieces[i], struct ipv6_fragment_header *,
                                sizeof(struct ipv6_header))
            ->id = id;
    }
    return count;
}

int split_into_fragments(struct rte_mbuf *mbuf, uint32_t id, struct rte_mbuf *pieces[MAX_PIECES])
{
    int32_t count = ip_is_v4(&packet_of(mbuf)->destination) ? fragment_ipv4(mbuf, id, pieces)
                                                            : fragment_ipv6(mbuf, id, pieces);

    if (count <= 0)
        return -ENOBUFS;
    rte_pktmbuf_free(mbuf);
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
            rte_pktmbuf_free_bulk(pieces, (unsigned)count);
            return -ENOBUFS;
        }
        add_udp_header(pieces[count++], header);
    }
    rte_pktmbuf_free(mbuf);
    return count;
}
