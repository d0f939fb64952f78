/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/raw.h"

#include "poller/engine/datapath.h"
#include "wire/icmp.h"

static uint8_t first_byte(const struct tx_message *message)
{
    const struct iovec *part = message->parts;

    while (part->iov_len == 0)
        part++;
    return *(const uint8_t *)part->iov_base;
}

static bool needs_checksum(const struct packet *meta)
{
    return !(meta->flags & PACKET_HDRINCL) && meta->protocol == IPPROTO_ICMPV6 &&
           !ip_is_v4(&meta->destination);
}

/* For at least a fixed header's bytes. */
static bool header_fits(enum ip_family family, uint8_t first, size_t length)
{
    return family == FAMILY_IPV6 || (ipv4_header_length(first) >= sizeof(struct ipv4_header) &&
                                     ipv4_header_length(first) <= length);
}

int raw_check(const struct packet *meta, const struct tx_message *message)
{
    enum ip_family family = ip_family_of(&meta->destination);
    bool is_valid = true;

    if (needs_checksum(meta) && !(message->flags & MSG_MORE))
        is_valid = message->length >= offsetof(struct icmp_header, checksum) + sizeof(uint16_t);
    else if (meta->flags & PACKET_HDRINCL)
        is_valid = message->length >= ip_header_size(family) &&
                   header_fits(family, first_byte(message), message->length);
    return is_valid ? 0 : -EINVAL;
}

bool raw_can_forward(const struct packet *meta, const struct tx_message *message)
{
    const struct ipv4_header *header = RTE_PTR_ADD(message->mbuf->buf_addr, message->offset);
    enum ip_family family = ip_family_of(&meta->destination);

    return message->length >= ip_header_size(family) &&
           header_fits(family, header->version_and_length, message->length) &&
           (family == FAMILY_IPV6 || header->source != 0);
}

void raw_finish(struct rte_mbuf *mbuf)
{
    const uint8_t *bytes = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    struct packet *meta = packet_of(mbuf);

    if (meta->flags & PACKET_HDRINCL) {
        meta->tos =
            ip_is_v4(&meta->destination) ? bytes[1] : (uint8_t)(bytes[0] << 4 | bytes[1] >> 4);
    } else if (needs_checksum(meta)) {
        struct icmp_header *header = rte_pktmbuf_mtod(mbuf, struct icmp_header *);

        header->checksum = 0;
        icmp_seal(header, packet_sum(mbuf) +
                              icmp_pseudo_sum(&meta->source, &meta->destination, mbuf->pkt_len));
    }
}
