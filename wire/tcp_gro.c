/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/tcp_gro.h"

#include "wire/checksum.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"
#include "wire/tcp.h"

#include <netinet/ip.h>

static uint64_t pseudo_sum(const struct gso_layer *layer, size_t length)
{
    return checksum_pseudo_header(&layer->source, &layer->destination, IPPROTO_TCP,
                                  (uint16_t)(length - layer->transport));
}

/* The kernel would check no merged segment, and give a damaged one a right checksum. */
static bool is_intact(const struct gso_layer *layer, const struct iovec *packet)
{
    return checksum_valid(checksum_add(pseudo_sum(layer, packet->iov_len),
                                       (const uint8_t *)packet->iov_base + layer->transport,
                                       packet->iov_len - layer->transport));
}

/* Plain data, without IP options or extension headers, that no router may fragment. */
static bool may_begin(const struct gso_frame *first)
{
    const struct gso_layer *layer = first->layers;
    const struct ipv4_header *v4 = (const void *)first->data;
    const struct tcp_header *tcp = (const void *)(first->data + layer->transport);

    return layer->protocol == IPPROTO_TCP && (tcp->flags & ~TCP_ECE) == TCP_ACK &&
           (layer->is_ipv4 ? layer->transport == sizeof(*v4) && v4->fragment == htons(IP_DF)
                           : layer->transport == sizeof(struct ipv6_header));
}

/* Writes the first's headers as they are in a packet of `length` bytes, `index` segments later. */
static struct tcp_header *write_headers(const struct gso_frame *first, size_t length,
                                        unsigned index, uint8_t *headers)
{
    struct tcp_header *tcp = (void *)(headers + first->layers[0].transport);

    memcpy(headers, first->data, first->header_length);
    gso_write_ip(headers, first->layers[0].is_ipv4, length, index);
    tcp->sequence =
        htonl(ntohl(tcp->sequence) + index * (uint32_t)(first->length - first->header_length));
    return tcp;
}

static const struct tcp_header *tcp_of(const struct gso_frame *first, const struct iovec *packet)
{
    return (const void *)((const uint8_t *)packet->iov_base + first->layers[0].transport);
}

static bool follows(const struct gso_frame *first, const struct iovec *packet, unsigned index)
{
    uint8_t expected[GSO_MAX_HEADERS];

    if (packet->iov_len <= first->header_length || packet->iov_len > first->length)
        return false;

    struct tcp_header *tcp = write_headers(first, packet->iov_len, index, expected);

    tcp->flags |= tcp_of(first, packet)->flags & TCP_PSH;
    tcp->checksum = tcp_of(first, packet)->checksum;
    return memcmp(expected, packet->iov_base, first->header_length) == 0 &&
           is_intact(first->layers, packet);
}

unsigned tcp_gro_merge(const struct iovec *packets, unsigned count, struct tcp_gro_packet *merged)
{
    struct gso_frame first;
    size_t length = packets[0].iov_len;
    unsigned taken = 1;
    uint8_t push = 0;

    if (count == 1 || !gso_parse_packet(packets[0].iov_base, length, length, &first) ||
        !may_begin(&first))
        return 1;
    /* A short segment, or a pushed one, is the last. */
    while (taken < count && !push && packets[taken - 1].iov_len == first.length &&
           length + packets[taken].iov_len - first.header_length <= IPV4_MAX_LENGTH &&
           follows(&first, &packets[taken], taken)) {
        push = tcp_of(&first, &packets[taken])->flags & TCP_PSH;
        length += packets[taken++].iov_len - first.header_length;
    }
    if (taken == 1 || !is_intact(first.layers, packets))
        return 1;

    struct tcp_header *tcp = write_headers(&first, length, 0, merged->headers);

    tcp->flags |= push;
    tcp->checksum = checksum_fold(pseudo_sum(first.layers, length));
    merged->header_length = first.header_length;
    merged->transport = first.layers[0].transport;
    merged->segment_size = first.length - first.header_length;
    merged->is_ipv4 = first.layers[0].is_ipv4;
    return taken;
}
