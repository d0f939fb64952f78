/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/raw.h"

#include "wire/ipv4.h"
#include "wire/udp.h"

#include <netinet/tcp.h>

NOINLINE void raw_finish_checksum(struct rte_mbuf *mbuf)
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

struct rte_mbuf *raw_copy(struct rte_mbuf *mbuf)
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
    if (copy)
        packet_of(copy)->queued = (struct queued){0};
    return copy;
}
