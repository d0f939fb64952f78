/* SPDX-License-Identifier: BSD-3-Clause */
/* UDP (RFC 768). */
#pragma once

#include "wire/checksum.h"

enum { UDP_MAX_PAYLOAD = 65507, UDP_MAX_IPV6_PAYLOAD = 65527 };

struct udp_header {
    uint16_t source_port;
    uint16_t destination_port;
    uint16_t length;
    uint16_t checksum;
} WIRE_LAYOUT;

/* An address, and a port in network byte order. */
struct endpoint {
    struct ip_address address;
    uint16_t port;
};

/* Whether the header's length fits an IP payload of `available` bytes. A shorter one may. */
static inline bool udp_length_valid(const struct udp_header *header, size_t available)
{
    return ntohs(header->length) >= sizeof(*header) && ntohs(header->length) <= available;
}

/*
 * Writes a header whose checksum is unfinished: the field holds the pseudo-header's sum. That is
 * how a device that computes checksums wants it; for any other, udp_finish() follows.
 */
static inline void udp_write(struct udp_header *header, const struct endpoint *from,
                             const struct endpoint *to, size_t payload_length)
{
    uint16_t length = (uint16_t)(payload_length + sizeof(*header));

    header->source_port = from->port;
    header->destination_port = to->port;
    header->length = htons(length);
    header->checksum =
        checksum_fold(checksum_pseudo_header(&from->address, &to->address, IPPROTO_UDP, length));
}

/* The checksum field for this sum. It is never zero, which means "none". */
static inline uint16_t udp_checksum_of(uint64_t sum)
{
    uint16_t checksum = checksum_finish(sum);

    return checksum ? checksum : 0xffff;
}

static inline void udp_finish(struct udp_header *header, uint64_t payload_sum)
{
    header->checksum =
        udp_checksum_of(payload_sum + header->source_port + header->destination_port +
                        header->length + header->checksum);
}

/* Whether the sender left the checksum to a device, as udp_write() does. */
static inline bool udp_checksum_unfinished(const struct udp_header *header, uint64_t pseudo_sum)
{
    return header->checksum == checksum_fold(pseudo_sum);
}
