/* SPDX-License-Identifier: BSD-3-Clause */
/* IPv6 and its extension headers (RFC 8200). */
#pragma once

#include "wire/address.h"

enum { IPV6_MAX_PAYLOAD = 65535, IPV6_LEAST_MTU = 1280 };

struct ipv6_header {
    uint32_t version_class_flow;
    uint16_t payload_length;
    uint8_t next_header;
    uint8_t hop_limit;
    uint8_t source[16];
    uint8_t destination[16];
} WIRE_LAYOUT;

struct ipv6_fragment_header {
    uint8_t next_header;
    uint8_t reserved;
    uint16_t offset_and_more;
    uint32_t id;
} WIRE_LAYOUT;

/* The parsed fixed header. */
struct ipv6_fields {
    struct ip_address source;
    struct ip_address destination;
    uint16_t payload_length;
    uint8_t next_header;
    uint8_t hop_limit;
    uint8_t traffic_class;
};

/* False if the `contiguous` bytes at `data` do not start with a header. No length is checked. */
bool ipv6_parse(const void *data, size_t contiguous, struct ipv6_fields *fields);

void ipv6_write(struct ipv6_header *header, const struct ipv6_fields *fields);

/* Where a chain of extension headers ends: at a protocol, or after a fragment header. */
struct ipv6_chain {
    uint16_t length;
    uint8_t protocol;
    bool is_fragment; /* false for an atomic fragment (RFC 6946) */
    bool more_fragments;
    uint16_t fragment_offset; /* in bytes */
    uint32_t id;
};

/*
 * Skips the extension headers at `data`, the first of which is `next_header`. False if they are
 * malformed, route the packet onward, or have an option that must not be skipped.
 */
bool ipv6_follow_chain(const void *data, size_t length, uint8_t next_header,
                       struct ipv6_chain *chain);

enum { IPV6_ROUTER_ALERT_LENGTH = 8 };

/* Writes a hop-by-hop header that tells routers of an MLD message (RFC 2711). */
void ipv6_write_router_alert(void *data);
