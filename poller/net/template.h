/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Header templates: all that lies in front of a flow's payloads, from the outermost MAC address to
 * the UDP header. A template is made under the engine's lock, and then turns payloads into finished
 * frames without it. It is valid until the engine's `template_generation` changes.
 */
#pragma once

#include "poller/net/output.h"
#include "poller/net/vxlan.h"

enum {
    MAX_TEMPLATE_SIZE = VXLAN_MAX_OUTER_HEADERS + sizeof(struct ethernet_header) +
                        sizeof(struct ipv6_header) + sizeof(struct udp_header),
};

_Static_assert(MAX_TEMPLATE_SIZE <= 144, "template_copy() covers it");

/* What a finished frame carries, in the place of the device's hash. The mbuf's `port` is set. */
struct frame_meta {
    uint32_t ip_payload; /* the length that the socket's counters get */
    uint8_t outer_size;  /* of the tunnel's headers; zero without a tunnel */
    uint8_t tunnel;
} __attribute__((may_alias));

/* An IP header, and the UDP header that follows it. */
struct template_layer {
    uint64_t udp_sum; /* these two are of the fields that never change */
    uint32_t ip_sum;
    struct ip_id_range ids;
    bool is_ipv4;
};

struct header_template {
    uint32_t generation;
    uint32_t payload_limit; /* a shorter payload fits a frame. Zero: the template cannot be used */
    size_t size;
    size_t least_payload; /* a shorter one is padded */
    uint16_t port;
    struct frame_meta meta;
    uint64_t ol_flags; /* nonzero if the device computes the UDP checksum */
    uint64_t tx_offload;
    struct template_layer inner;
    uint8_t bytes[MAX_TEMPLATE_SIZE];
    struct template_layer outer; /* VXLAN's */
};

/*
 * Makes the template for packets with this metadata and these UDP ports; for PACKET_HDRINCL, only
 * the link's header. Needs the engine's lock. -EAGAIN, and an unusable template, if such packets
 * must take ip_output(): the link is down, a neighbour is unresolved, or a tunnel floods.
 */
int template_make(struct engine *engine, struct header_template *template,
                  const struct packet *packet, const struct udp_header *ports);

/* The part of template_push() that only a tunnel needs. */
void template_finish_outer(struct header_template *template, struct rte_mbuf *frame,
                           uint64_t payload_sum);

/* Makes a finished frame of a PACKET_HDRINCL packet that has its metadata. */
void template_push_link(struct engine *engine, const struct header_template *template,
                        struct rte_mbuf *mbuf);

static inline struct frame_meta *frame_meta_of(struct rte_mbuf *frame)
{
    _Static_assert(sizeof(struct frame_meta) == sizeof(frame->hash), "it fits");
    return (struct frame_meta *)&frame->hash;
}

static inline bool is_finished_frame(const struct rte_mbuf *mbuf)
{
    return mbuf->port != RTE_MBUF_PORT_INVALID;
}

/* What SO_SNDBUF is charged, whether or not the datagram has its headers yet. */
static inline uint32_t ip_payload_length(struct rte_mbuf *mbuf)
{
    return is_finished_frame(mbuf) ? frame_meta_of(mbuf)->ip_payload : mbuf->pkt_len;
}

/* Sets the IP header's length, id and checksum. `length` is the UDP header's. */
static inline void template_finish_ip(struct template_layer *layer, struct udp_header *udp,
                                      uint32_t length)
{
    if (likely(layer->is_ipv4)) {
        struct ipv4_header *ip = (struct ipv4_header *)udp - 1;
        uint32_t length_and_id =
            htonl((uint32_t)(length + sizeof(*ip)) << 16 | ip_id_next(&layer->ids));
        uint32_t sum = layer->ip_sum + length_and_id;

        sum += sum < length_and_id;
        memcpy((char *)ip + offsetof(struct ipv4_header, total_length), &length_and_id,
               sizeof(length_and_id));
        ip->checksum = (uint16_t)(~(sum + (sum << 16 | sum >> 16)) >> 16);
    } else {
        ((struct ipv6_header *)udp - 1)->payload_length = htons((uint16_t)length);
    }
}

/* In blocks of a fixed size, which need no call. The last overlaps, to spare the payload. */
static inline void template_copy(const struct header_template *template, size_t size,
                                 uint8_t *frame)
{
    enum { BLOCK = 16 };

    memcpy(frame, template->bytes, 2 * BLOCK);
    memcpy(frame + size - BLOCK, template->bytes + size - BLOCK, BLOCK);
    if (likely(size <= 3 * BLOCK))
        return;
    memcpy(frame + 2 * BLOCK, template->bytes + 2 * BLOCK, BLOCK);
    if (size <= 4 * BLOCK)
        return;
    memcpy(frame + size - 3 * BLOCK, template->bytes + size - 3 * BLOCK, 2 * BLOCK);
    if (size > 6 * BLOCK)
        memcpy(frame + 3 * BLOCK, template->bytes + 3 * BLOCK, 3 * BLOCK);
}

/*
 * Makes a finished frame of a UDP payload that lies `offset` bytes into an mbuf, with room for the
 * headers and the padding. It sets all of the mbuf that a driver reads. `payload_sum` is ignored if
 * the device computes the checksum.
 */
static inline void template_push(struct header_template *template, struct rte_mbuf *mbuf,
                                 size_t offset, size_t length, uint64_t payload_sum)
{
    size_t size = template->size;
    uint8_t *payload = (uint8_t *)mbuf->buf_addr + offset;
    struct udp_header *udp = (struct udp_header *)payload - 1;
    uint32_t udp_length = (uint32_t)(length + sizeof(*udp));
    uint64_t length_field = htons((uint16_t)udp_length);

    if (unlikely(length < template->least_payload)) {
        memset(payload + length, 0, template->least_payload - length);
        length = template->least_payload;
    }
    mbuf->data_off = (uint16_t)(offset - size);
    mbuf->port = template->port;
    mbuf->ol_flags = template->ol_flags;
    mbuf->pkt_len = (uint32_t)(size + length);
    mbuf->data_len = (uint16_t)(size + length);
    *frame_meta_of(mbuf) = template->meta;
    frame_meta_of(mbuf)->ip_payload = udp_length;
    template_copy(template, size, payload - size);
    template_finish_ip(&template->inner, udp, udp_length);
    udp->length = (uint16_t)length_field;
    if (template->ol_flags) {
        udp->checksum = checksum_fold(template->inner.udp_sum + length_field);
        mbuf->tx_offload = template->tx_offload;
        return;
    }
    udp->checksum = udp_checksum_of(template->inner.udp_sum + 2 * length_field + payload_sum);
    if (unlikely(template->meta.outer_size))
        template_finish_outer(template, mbuf, payload_sum);
}
