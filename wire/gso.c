/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/gso.h"

#include "wire/ether.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"
#include "wire/tcp.h"
#include "wire/vxlan.h"

/* These four read the header at `header_length`, and move that past it. */

static bool read_ip(struct gso_frame *frame, struct gso_layer *layer)
{
    const uint8_t *header = frame->data + frame->header_length;
    size_t left = frame->length - frame->header_length;
    struct ipv4_fields v4;
    struct ipv6_fields v6;
    struct ipv6_chain chain;

    if (layer->is_ipv4) {
        if (ipv4_parse(header, left, left, false, &v4) != IPV4_VALID || ipv4_is_fragment(&v4) ||
            (size_t)v4.header_length + v4.payload_length != left)
            return false;
        layer->source = ip_from_v4(v4.source);
        layer->destination = ip_from_v4(v4.destination);
        layer->protocol = v4.protocol;
        frame->header_length += v4.header_length;
        return true;
    }
    if (!ipv6_parse(header, left, &v6) || sizeof(struct ipv6_header) + v6.payload_length != left ||
        !ipv6_follow_chain(header + sizeof(struct ipv6_header), v6.payload_length, v6.next_header,
                           &chain) ||
        chain.is_fragment)
        return false;
    layer->source = v6.source;
    layer->destination = v6.destination;
    layer->protocol = chain.protocol;
    frame->header_length += sizeof(struct ipv6_header) + chain.length;
    return true;
}

static bool read_transport(struct gso_frame *frame, uint8_t protocol)
{
    const struct tcp_header *tcp = (const void *)(frame->data + frame->header_length);

    if (protocol == IPPROTO_UDP) {
        frame->header_length += sizeof(struct udp_header);
        return true;
    }
    if (protocol != IPPROTO_TCP || frame->header_length + sizeof(*tcp) > frame->length)
        return false;
    frame->header_length += tcp_header_length(tcp);
    return tcp_header_length(tcp) >= sizeof(*tcp);
}

static bool read_packet(struct gso_frame *frame, struct gso_layer *layer)
{
    layer->ip = frame->header_length;
    if (!read_ip(frame, layer))
        return false;
    layer->transport = frame->header_length;
    return read_transport(frame, layer->protocol);
}

static bool read_layer(struct gso_frame *frame)
{
    struct gso_layer *layer = &frame->layers[frame->layer_count++];

    if (frame->header_length + sizeof(struct ethernet_header) > frame->length)
        return false;

    const struct ethernet_header *ethernet = (const void *)(frame->data + frame->header_length);

    layer->is_ipv4 = ethernet->type == htons(ETHER_TYPE_IPV4);
    frame->header_length += sizeof(*ethernet);
    return (layer->is_ipv4 || ethernet->type == htons(ETHER_TYPE_IPV6)) &&
           read_packet(frame, layer);
}

static bool can_be_cut(const struct gso_frame *frame)
{
    return frame->segment_size > 0 && frame->header_length < frame->length &&
           frame->header_length <= GSO_MAX_HEADERS;
}

bool gso_parse(const void *data, size_t length, size_t transport, size_t segment_size,
               struct gso_frame *frame)
{
    *frame = (struct gso_frame){.data = data, .length = length, .segment_size = segment_size};
    if (!read_layer(frame))
        return false;
    if (transport != 0 && transport != frame->layers[0].transport) {
        frame->header_length += sizeof(struct vxlan_header);
        if (frame->layers[0].protocol != IPPROTO_UDP || !read_layer(frame) ||
            transport != frame->layers[1].transport)
            return false;
    }
    return can_be_cut(frame);
}

bool gso_parse_packet(const void *data, size_t length, size_t segment_size, struct gso_frame *frame)
{
    *frame = (struct gso_frame){
        .data = data, .length = length, .segment_size = segment_size, .layer_count = 1};
    frame->layers[0].is_ipv4 = length > 0 && frame->data[0] >> 4 == 4;
    return read_packet(frame, frame->layers) && can_be_cut(frame);
}

struct segment {
    uint8_t *headers;
    size_t length; /* including the headers */
    size_t before; /* the payload of earlier segments */
    bool is_last;
    uint64_t payload_sum;
};

void gso_write_ip(void *header, bool is_ipv4, size_t length, size_t index)
{
    struct ipv4_header *v4 = header;
    struct ipv6_header *v6 = header;

    if (!is_ipv4) {
        v6->payload_length = htons((uint16_t)(length - sizeof(*v6)));
        return;
    }
    v4->total_length = htons((uint16_t)length);
    v4->id = htons((uint16_t)(ntohs(v4->id) + index));
    ipv4_seal(v4);
}

static uint64_t pseudo_sum(const struct gso_layer *layer, size_t frame_length)
{
    return checksum_pseudo_header(&layer->source, &layer->destination, layer->protocol,
                                  (uint16_t)(frame_length - layer->transport));
}

static void write_layer(const struct gso_frame *frame, const struct gso_layer *layer,
                        const struct segment *segment)
{
    struct udp_header *udp = (void *)(segment->headers + layer->transport);
    struct tcp_header *tcp = (void *)udp;
    size_t headers = frame->header_length - layer->transport;
    uint64_t sum = pseudo_sum(layer, segment->length) + segment->payload_sum;

    gso_write_ip(segment->headers + layer->ip, layer->is_ipv4, segment->length - layer->ip,
                 segment->before / frame->segment_size);
    if (layer->protocol == IPPROTO_TCP) {
        tcp->sequence = htonl(ntohl(tcp->sequence) + (uint32_t)segment->before);
        if (segment->before > 0)
            tcp->flags &= (uint8_t)~TCP_CWR;
        if (!segment->is_last)
            tcp->flags &= (uint8_t) ~(TCP_FIN | TCP_PSH);
        tcp->checksum = 0;
        tcp->checksum = checksum_finish(checksum_add(sum, tcp, headers));
        return;
    }
    udp->length = htons((uint16_t)(segment->length - layer->transport));
    /* A tunnel's outer checksum may be zero, and then stays so. */
    if (udp->checksum != 0 || layer == &frame->layers[frame->layer_count - 1]) {
        udp->checksum = 0;
        udp->checksum = udp_checksum_of(checksum_add(sum, udp, headers));
    }
}

size_t gso_write_headers(const struct gso_frame *frame, size_t offset, void *headers)
{
    bool is_last = frame->length - offset <= frame->segment_size;
    size_t size = is_last ? frame->length - offset : frame->segment_size;
    struct segment segment = {headers, frame->header_length + size, offset - frame->header_length,
                              is_last, checksum_add(0, frame->data + offset, size)};

    memcpy(headers, frame->data, frame->header_length);
    /* The outer checksum covers the inner headers. */
    for (unsigned i = frame->layer_count; i-- > 0;)
        write_layer(frame, &frame->layers[i], &segment);
    return size;
}

bool gso_checksum_is_unfinished(const void *data, size_t length)
{
    struct gso_frame frame = {.data = data, .length = length};
    const struct gso_layer *layer = frame.layers;

    if (!read_layer(&frame) || frame.header_length > length)
        return false;

    const struct udp_header *udp = (const void *)(frame.data + layer->transport);
    const struct tcp_header *tcp = (const void *)udp;

    return (layer->protocol == IPPROTO_TCP ? tcp->checksum : udp->checksum) ==
           checksum_fold(pseudo_sum(layer, length));
}

bool gso_finish_checksum(void *data, size_t length, size_t start, size_t field)
{
    uint16_t checksum;

    if (start + field + sizeof(checksum) > length)
        return false;
    /* The field holds the pseudo-header's sum. */
    checksum = udp_checksum_of(checksum_add(0, (uint8_t *)data + start, length - start));
    memcpy((uint8_t *)data + start + field, &checksum, sizeof(checksum));
    return true;
}
