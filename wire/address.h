/* SPDX-License-Identifier: BSD-3-Clause */
/* IP and Ethernet addresses. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* For headers, which lie at any alignment in a buffer of bytes. */
#define WIRE_LAYOUT __attribute__((packed, may_alias))

/* An address of either family, in network byte order. IPv4 is mapped: ::ffff:a.b.c.d. */
struct ip_address {
    /* In the width in which they are written: a wider read of fresh data stalls the processor. */
    uint64_t high;
    uint64_t low;
};

struct mac_address {
    uint8_t bytes[6];
};

static inline struct ip_address ip_from_v4(in_addr_t v4)
{
    uint32_t words[2] = {htonl(0xffff), v4};
    struct ip_address address = {0};

    memcpy(&address.low, words, sizeof(words));
    return address;
}

static inline in_addr_t ip_to_v4(const struct ip_address *address)
{
    uint32_t words[2];

    memcpy(words, &address->low, sizeof(words));
    return words[1];
}

static inline bool ip_equal(const struct ip_address *a, const struct ip_address *b)
{
    return a->low == b->low && a->high == b->high;
}

static inline bool ip_is_any(const struct ip_address *address)
{
    return ip_to_v4(address) == htonl(INADDR_ANY);
}

static inline bool ip_is_loopback(const struct ip_address *address)
{
    return ntohl(ip_to_v4(address)) >> 24 == IN_LOOPBACKNET;
}

static inline bool ip_is_multicast(const struct ip_address *address)
{
    return IN_MULTICAST(ntohl(ip_to_v4(address)));
}

static inline bool ip_is_limited_broadcast(const struct ip_address *address)
{
    return ip_to_v4(address) == htonl(INADDR_BROADCAST);
}

/* Whether a host on a link may have this address. */
static inline bool ip_is_host(const struct ip_address *address)
{
    return !ip_is_any(address) && !ip_is_loopback(address) && !ip_is_multicast(address) &&
           !ip_is_limited_broadcast(address);
}

/* A host's address and the length of its subnet's prefix. Length 0 puts everything on the link. */
struct ip_prefix {
    struct ip_address address;
    uint8_t length;
};

static inline in_addr_t prefix_host_mask(const struct ip_prefix *prefix)
{
    return htonl((uint32_t)(UINT64_C(0xffffffff) >> prefix->length));
}

static inline bool prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address)
{
    return ((ip_to_v4(&prefix->address) ^ ip_to_v4(address)) & ~prefix_host_mask(prefix)) == 0;
}

/* A /31 (RFC 3021) or a /32 has no broadcast address. */
static inline bool prefix_is_broadcast(const struct ip_prefix *prefix,
                                       const struct ip_address *address)
{
    return prefix->length < 31 &&
           ip_to_v4(address) == (ip_to_v4(&prefix->address) | prefix_host_mask(prefix));
}

#define MAC_BROADCAST ((struct mac_address){{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}})

static inline bool mac_equal(const struct mac_address *a, const struct mac_address *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool mac_is_group(const struct mac_address *mac)
{
    return mac->bytes[0] & 1;
}

/* Whether a station may have this address. */
static inline bool mac_is_station(const struct mac_address *mac)
{
    return !mac_is_group(mac) && !mac_equal(mac, &(struct mac_address){{0}});
}

/* RFC 1112, section 6.4. */
static inline struct mac_address mac_from_multicast(const struct ip_address *group)
{
    uint32_t low = ntohl(ip_to_v4(group));

    return (struct mac_address){{1, 0, 0x5e, (low >> 16) & 0x7f, (low >> 8) & 0xff, low & 0xff}};
}
