/* SPDX-License-Identifier: BSD-3-Clause */
/* IP and Ethernet addresses. */
#pragma once

#include <arpa/inet.h>
#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* For headers, which lie at any alignment in a buffer of bytes. */
#define WIRE_LAYOUT __attribute__((packed, may_alias))

/* An address of either family, in network byte order. IPv4 is mapped: ::ffff:a.b.c.d. */
struct ip_address {
    /* Accessed 64 bits at a time, as it is written: a wider load of fresh data stalls. */
    uint64_t high;
    uint64_t low;
};

/* An index into per-family arrays. */
enum ip_family { FAMILY_IPV4, FAMILY_IPV6, FAMILY_COUNT };

struct mac_address {
    uint8_t bytes[6];
};

/* Builds an address from its two halves, which are in host byte order. */
static inline struct ip_address ip_from_halves(uint64_t high, uint64_t low)
{
    return (struct ip_address){htobe64(high), htobe64(low)};
}

#define IPV6_ALL_NODES ip_from_halves(UINT64_C(0xff02) << 48, 1)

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

static inline struct ip_address ip_from_v6(const void *bytes)
{
    struct ip_address address;

    memcpy(&address, bytes, sizeof(address));
    return address;
}

static inline bool ip_is_v4(const struct ip_address *address)
{
    return address->high == 0 &&
           (address->low & htobe64(~UINT64_C(0) << 32)) == htobe64(UINT64_C(0xffff) << 32);
}

static inline enum ip_family ip_family_of(const struct ip_address *address)
{
    return ip_is_v4(address) ? FAMILY_IPV4 : FAMILY_IPV6;
}

/* Reads or writes an address as a header of its family has it: 4 or 16 bytes. */
static inline size_t ip_size(enum ip_family family)
{
    return family == FAMILY_IPV4 ? sizeof(in_addr_t) : sizeof(struct ip_address);
}

static inline struct ip_address ip_read(enum ip_family family, const void *bytes)
{
    struct ip_address address = ip_from_v4(0);

    memcpy((char *)(&address + 1) - ip_size(family), bytes, ip_size(family));
    return address;
}

static inline void *ip_write(void *bytes, const struct ip_address *address)
{
    size_t size = ip_size(ip_family_of(address));

    return mempcpy(bytes, (const char *)(address + 1) - size, size);
}

static inline bool ip_equal(const struct ip_address *a, const struct ip_address *b)
{
    return a->low == b->low && a->high == b->high;
}

static inline struct ip_address ip_any(enum ip_family family)
{
    return family == FAMILY_IPV4 ? ip_from_v4(htonl(INADDR_ANY)) : (struct ip_address){0};
}

static inline struct ip_address ip_loopback(enum ip_family family)
{
    return family == FAMILY_IPV4 ? ip_from_v4(htonl(INADDR_LOOPBACK)) : ip_from_halves(0, 1);
}

static inline bool ip_is_any(const struct ip_address *address)
{
    return address->high == 0 && (address->low == ip_any(FAMILY_IPV4).low || address->low == 0);
}

static inline bool ip_is_loopback(const struct ip_address *address)
{
    if (ip_is_v4(address))
        return ntohl(ip_to_v4(address)) >> 24 == IN_LOOPBACKNET;
    return address->high == 0 && address->low == htobe64(1);
}

static inline bool ip_is_multicast(const struct ip_address *address)
{
    if (ip_is_v4(address))
        return IN_MULTICAST(ntohl(ip_to_v4(address)));
    return be64toh(address->high) >> 56 == 0xff;
}

static inline bool ip_is_limited_broadcast(const struct ip_address *address)
{
    return ip_is_v4(address) && ip_to_v4(address) == htonl(INADDR_BROADCAST);
}

enum { SCOPE_INTERFACE = 1, SCOPE_LINK = 2, SCOPE_GLOBAL = 14 };

/* RFC 4007. IPv4 has no scopes here. */
static inline unsigned ip_scope(const struct ip_address *address)
{
    unsigned first = (unsigned)(be64toh(address->high) >> 48);

    if (first >> 8 == 0xff)
        return first & 0xf;
    return first >> 6 == 0xfe80 >> 6 ? SCOPE_LINK : SCOPE_GLOBAL;
}

/* Whether the address means something only together with an interface. */
static inline bool ip_needs_interface(const struct ip_address *address)
{
    return ip_scope(address) == SCOPE_INTERFACE || ip_scope(address) == SCOPE_LINK;
}

/* Whether a host on a link may have this address. */
static inline bool ip_is_host(const struct ip_address *address)
{
    return !ip_is_any(address) && !ip_is_loopback(address) && !ip_is_multicast(address) &&
           !ip_is_limited_broadcast(address);
}

/* Every bit of the result depends on all of the address and the seed. */
static inline uint64_t ip_hash(const struct ip_address *address, uint64_t seed)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15); /* 2^64 over the golden ratio */
    uint64_t hash = (seed ^ address->high) * odd;

    hash = (hash ^ hash >> 32 ^ address->low) * odd;
    hash = (hash ^ hash >> 32) * odd;
    return hash ^ hash >> 32;
}

/* How many leading bits of the 128 are the same. */
static inline unsigned ip_common_bits(const struct ip_address *a, const struct ip_address *b)
{
    if (a->high != b->high)
        return (unsigned)__builtin_clzll(be64toh(a->high ^ b->high));
    return a->low != b->low ? 64 + (unsigned)__builtin_clzll(be64toh(a->low ^ b->low)) : 128;
}

/* An address and the length of its subnet's prefix, as its family counts it. */
struct ip_prefix {
    struct ip_address address;
    uint8_t length;
};

static inline unsigned prefix_max_length(const struct ip_prefix *prefix)
{
    return ip_is_v4(&prefix->address) ? 32 : 128;
}

static inline bool prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address)
{
    if (ip_is_v4(&prefix->address))
        return ip_common_bits(&prefix->address, address) >= 96U + prefix->length;
    return !ip_is_v4(address) && ip_common_bits(&prefix->address, address) >= prefix->length;
}

static inline struct ip_address prefix_mask(const struct ip_prefix *prefix)
{
    unsigned host_bits = prefix_max_length(prefix) - prefix->length;

    if (host_bits < 64)
        return ip_from_halves(UINT64_MAX, UINT64_MAX << host_bits);
    return ip_from_halves(host_bits < 128 ? UINT64_MAX << (host_bits - 64) : 0, 0);
}

/* The last address of an IPv4 subnet. */
static inline struct ip_address prefix_last(const struct ip_prefix *prefix)
{
    return ip_from_v4(ip_to_v4(&prefix->address) | htonl(UINT64_C(0xffffffff) >> prefix->length));
}

/* A /31 (RFC 3021) or a /32 has no broadcast address. */
static inline bool prefix_has_broadcast(const struct ip_prefix *prefix)
{
    return ip_is_v4(&prefix->address) && prefix->length < 31;
}

static inline bool prefix_is_broadcast(const struct ip_prefix *prefix,
                                       const struct ip_address *address)
{
    return prefix_has_broadcast(prefix) && address->high == 0 &&
           address->low == prefix_last(prefix).low;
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

/* Whether the address is unicast and not zero, so that an interface may have it. */
static inline bool mac_is_station(const struct mac_address *mac)
{
    return !mac_is_group(mac) && !mac_equal(mac, &(struct mac_address){{0}});
}

/* RFC 1112, section 6.4, and RFC 2464, section 7. */
static inline struct mac_address mac_from_multicast(const struct ip_address *group)
{
    uint32_t low = (uint32_t)be64toh(group->low);
    const uint8_t last[] = {low >> 24, low >> 16 & 0xff, low >> 8 & 0xff, low & 0xff};

    if (ip_is_v4(group))
        return (struct mac_address){{1, 0, 0x5e, last[1] & 0x7f, last[2], last[3]}};
    return (struct mac_address){{0x33, 0x33, last[0], last[1], last[2], last[3]}};
}

/* RFC 4291, appendix A. */
static inline struct ip_address ip_link_local_from_mac(const struct mac_address *mac)
{
    const uint8_t *b = mac->bytes;

    return ip_from_v6(
        (uint8_t[16]){0xfe, 0x80, [8] = b[0] ^ 2, b[1], b[2], 0xff, 0xfe, b[3], b[4], b[5]});
}

/* RFC 4291, section 2.7.1. */
static inline struct ip_address ip_solicited_node(const struct ip_address *address)
{
    return ip_from_halves(UINT64_C(0xff02) << 48,
                          UINT64_C(0x1ff000000) | (be64toh(address->low) & 0xffffff));
}
