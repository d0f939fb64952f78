/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses, prefixes, and the Internet checksum. */
#pragma once

#include <endian.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct prefix {
    uint8_t bytes[sizeof(struct in6_addr)];
    uint8_t length;
    uint8_t family; /* AF_UNSPEC matches every address */
};

/* "ADDRESS/LENGTH", or one address, of either family. Clears the bits past the length. */
bool prefix_read(const char *text, struct prefix *prefix);

enum { PREFIX_TEXT_SIZE = INET6_ADDRSTRLEN + sizeof("/128") };

const char *prefix_text(const struct prefix *prefix, char text[PREFIX_TEXT_SIZE]);

/* Of an address's bytes. */
struct prefix prefix_make(int family, const void *address, unsigned length);

static inline bool prefix_has(const struct prefix *prefix, int family, const void *address)
{
    uint64_t ours[2];
    uint64_t given[2];

    if (prefix->family != family)
        return prefix->family == AF_UNSPEC;
    if (family == AF_INET) {
        in_addr_t network, host;

        memcpy(&network, prefix->bytes, sizeof(network));
        memcpy(&host, address, sizeof(host));
        return (uint64_t)ntohl(network ^ host) >> (32 - prefix->length) == 0;
    }
    memcpy(ours, prefix->bytes, sizeof(ours));
    memcpy(given, address, sizeof(given));
    if (prefix->length <= 64)
        return prefix->length == 0 || be64toh(ours[0] ^ given[0]) >> (64 - prefix->length) == 0;
    return ours[0] == given[0] && be64toh(ours[1] ^ given[1]) >> (128 - prefix->length) == 0;
}

/* An address of either family. IPv4 is ::ffff:a.b.c.d, and all zeros is none. */
struct ip_addr {
    uint32_t words[4];
};

union ip_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static inline struct ip_addr ip_addr_v4(in_addr_t address)
{
    return (struct ip_addr){{0, 0, htonl(UINT16_MAX), address}};
}

/* Of an address's bytes. NULL is none. */
static inline struct ip_addr ip_addr_make(int family, const void *bytes)
{
    struct ip_addr address = bytes && family == AF_INET ? ip_addr_v4(0) : (struct ip_addr){{0}};

    if (bytes && family == AF_INET)
        memcpy(&address.words[3], bytes, sizeof(in_addr_t));
    else if (bytes)
        memcpy(&address, bytes, sizeof(address));
    return address;
}

static inline bool ip_addr_is_set(struct ip_addr address)
{
    return address.words[2] || address.words[0] || address.words[1] || address.words[3];
}

/* Also an index into arrays that have an entry for each family. */
static inline bool ip_addr_is_v6(struct ip_addr address)
{
    return address.words[0] || address.words[1] || address.words[2] != htonl(UINT16_MAX);
}

static inline bool ip_addr_equal(struct ip_addr a, struct ip_addr b)
{
    return memcmp(&a, &b, sizeof(a)) == 0;
}

static inline int ip_addr_family(struct ip_addr address)
{
    return ip_addr_is_v6(address) ? AF_INET6 : AF_INET;
}

static inline size_t ip_addr_size(struct ip_addr address)
{
    return ip_addr_is_v6(address) ? sizeof(struct in6_addr) : sizeof(in_addr_t);
}

static inline const void *ip_addr_bytes(const struct ip_addr *address)
{
    return ip_addr_is_v6(*address) ? address->words : address->words + 3;
}

static inline bool ip_addr_is_loopback(struct ip_addr address)
{
    return ip_addr_is_v6(address) ? ip_addr_equal(address, (struct ip_addr){{0, 0, 0, htonl(1)}})
                                  : ntohl(address.words[3]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* Differs for all IPv4 addresses, and nearly all others. */
static inline uint64_t ip_addr_hash(struct ip_addr address)
{
    return ((uint64_t)address.words[0] << 32 | address.words[1]) * UINT64_C(0x9e3779b97f4a7c15) ^
           ((uint64_t)address.words[2] << 32 | address.words[3]);
}

static inline struct ip_addr ip_addr_of(const struct sockaddr *address)
{
    const union ip_sockaddr *either = (const void *)address;

    return address->sa_family == AF_INET6 ? ip_addr_make(AF_INET6, &either->v6.sin6_addr)
                                          : ip_addr_v4(either->v4.sin_addr.s_addr);
}

static inline union ip_sockaddr ip_addr_with_port(struct ip_addr address, uint16_t port)
{
    union ip_sockaddr result = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};

    if (ip_addr_is_v6(address))
        memcpy(&result.v6.sin6_addr, &address, sizeof(address));
    else
        result.v4 = (struct sockaddr_in){AF_INET, htons(port), {address.words[3]}, {0}};
    return result;
}

const char *ip_addr_text(struct ip_addr address, char text[INET6_ADDRSTRLEN]);

static inline bool is_one_other_host(in_addr_t address)
{
    uint32_t network = ntohl(address) >> IN_CLASSA_NSHIFT;

    return network != 0 && network != IN_LOOPBACKNET && ntohl(address) < INADDR_UNSPEC_GROUP;
}

/* Unicast, and beyond the link's scope. */
static inline bool ip_addr_is_one_other_host(struct ip_addr address)
{
    const uint8_t *bytes = (const uint8_t *)address.words;

    if (!ip_addr_is_v6(address))
        return is_one_other_host(address.words[3]);
    return bytes[0] != 0 && bytes[0] != 0xff && (bytes[0] != 0xfe || (bytes[1] & 0xc0) != 0x80);
}
