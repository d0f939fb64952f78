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

/* What a finished frame carries, in the place of the device's hash. The mbuf's `port` is set. */
struct frame_meta {
    uint32_t ip_payload; /* the length that the socket's counters get */
    uint8_t outer_size;  /* of the tunnel's headers; zero without a tunnel */
    uint8_t tunnel;
} __attribute__((may_alias));

/* An IP header, and the UDP header that follows it. */
struct template_layer {
    uint64_t ip_sum; /* these two are of the fields that never change */
    uint64_t udp_sum;
    struct ip_id_range ids;
    bool is_ipv4;
};

struct header_template {
    uint32_t generation;
    uint32_t payload_limit; /* a shorter payload fits a frame. Zero: the template cannot be used */
    uint8_t size;
    uint8_t least_payload; /* a shorter one is padded */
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

/* Sets the lengths, the IPv4 id and the IPv4 checksum. `length` is the UDP header's. */
static inline void template_finish_ip(struct template_layer *layer, struct udp_header *udp,
                                      uint16_t length)
{
    udp->length = htons(length);
    if (layer->is_ipv4) {
        struct ipv4_header *ip = (struct ipv4_header *)udp - 1;
        uint16_t total_length = htons((uint16_t)(length + sizeof(*ip)));
        uint16_t id = htons(ip_id_next(&layer->ids));

        ip->total_length = total_length;
        ip->id = id;
        ip->checksum = checksum_finish(layer->ip_sum + total_length + id);
    } else {
        ((struct ipv6_header *)udp - 1)->payload_length = htons(length);
    }
}

/* In blocks of a fixed size, which need no call. The last overlaps, to spare the payload. */
static inline void template_copy(const struct header_template *template, uint8_t *frame)
{
    enum { BLOCK = 16, SHORTEST = 2 * BLOCK };
    size_t last = template->size - BLOCK;

    memcpy(frame, template->bytes, SHORTEST);
    memcpy(frame + last, template->bytes + last, BLOCK);
    if (last > SHORTEST)
        memcpy(frame + SHORTEST, template->bytes + SHORTEST, BLOCK);
    if (unlikely(last > SHORTEST + BLOCK))
        memcpy(frame + SHORTEST, template->bytes + SHORTEST, last - SHORTEST);
}

/*
 * Makes a finished frame of an mbuf whose data is a UDP payload of `length` bytes, with room for
 * the headers and the padding. `payload_sum` is ignored if the device computes the checksum.
 */
static inline void template_push(struct header_template *template, struct rte_mbuf *mbuf,
                                 size_t length, uint64_t payload_sum)
{
    uint8_t *payload = rte_pktmbuf_mtod(mbuf, uint8_t *);
    struct udp_header *udp = (struct udp_header *)payload - 1;
    uint16_t udp_length = (uint16_t)(length + sizeof(*udp));
    uint64_t sum = template->inner.udp_sum + htons(udp_length);
    size_t size = template->size;

    if (unlikely(length < template->least_payload)) {
        memset(payload + length, 0, template->least_payload - length);
        length = template->least_payload;
    }
    mbuf->data_off -= (uint16_t)size;
    mbuf->pkt_len = mbuf->data_len = (uint16_t)(size + length);
    mbuf->port = template->port;
    *frame_meta_of(mbuf) = template->meta;
    frame_meta_of(mbuf)->ip_payload = udp_length;
    template_copy(template, payload - size);
    template_finish_ip(&template->inner, udp, udp_length);
    if (template->ol_flags) {
        udp->checksum = checksum_fold(sum);
        mbuf->ol_flags = template->ol_flags;
        mbuf->tx_offload = template->tx_offload;
        return;
    }
    udp->checksum = udp_checksum_of(sum + htons(udp_length) + payload_sum);
    if (unlikely(template->meta.outer_size))
        template_finish_outer(template, mbuf, payload_sum);
}
