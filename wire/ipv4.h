/* SPDX-License-Identifier: BSD-3-Clause */
/* IPv4 (RFC 791). */
#pragma once

#include "wire/address.h"

enum { IPV4_MAX_LENGTH = 65535 };

struct ipv4_header {
    uint8_t version_and_length;
    uint8_t tos;
    uint16_t total_length;
    uint16_t id;
    uint16_t fragment;
    uint8_t ttl;
    uint8_t protocol;
    uint16_t checksum;
    uint32_t source;
    uint32_t destination;
} WIRE_LAYOUT;

/* A parsed header. Addresses are in network byte order, the rest in the host's. */
struct ipv4_fields {
    in_addr_t source;
    in_addr_t destination;
    uint16_t header_length;  /* with options; ipv4_write() ignores it and writes none */
    uint16_t payload_length; /* without the link's padding */
    uint16_t id;
    uint16_t fragment_offset; /* in bytes */
    bool more_fragments;
    bool dont_fragment;
    uint8_t protocol;
    uint8_t ttl;
    uint8_t tos;
};

enum ipv4_verdict {
    IPV4_VALID,
    IPV4_MALFORMED,
    IPV4_BAD_CHECKSUM,
    IPV4_BAD_OPTIONS, /* malformed, or a source route */
};

/*
 * Reads the header of a packet of `length` bytes, the first `contiguous` of which lie at `data`.
 * `checksum_checked` says that the device has verified the header.
 */
enum ipv4_verdict ipv4_parse(const void *data, size_t contiguous, size_t length,
                             bool checksum_checked, struct ipv4_fields *fields);

/* Writes a header without options. Its checksum is left zero unless `with_checksum`. */
void ipv4_write(struct ipv4_header *header, const struct ipv4_fields *fields, bool with_checksum);

/* Recomputes the checksum of a header, with its options. */
void ipv4_seal(struct ipv4_header *header);

/*
 * Completes an application's header as Linux does: the length and the checksum always, and the
 * source and the id if they are zero. A fragment, and a packet that must not become one, keep their
 * id.
 */
void ipv4_complete(struct ipv4_header *header, size_t total_length, in_addr_t source, uint16_t id);

static inline bool ipv4_lacks_id(const struct ipv4_header *header)
{
    return header->id == 0 && header->fragment == 0;
}

static inline size_t ipv4_header_length(uint8_t first_byte)
{
    return (first_byte & 0x0fU) * sizeof(uint32_t);
}

enum { IPV4_ROUTER_ALERT_LENGTH = 4 };

/*
 * Adds the router alert option (RFC 2113) to a header without options. The header lies the option's
 * length after `start`, and is moved there.
 */
void ipv4_add_router_alert(void *start);

static inline bool ipv4_is_fragment(const struct ipv4_fields *fields)
{
    return fields->more_fragments || fields->fragment_offset != 0;
}
