/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses, prefixes, and the Internet checksum. */
#pragma once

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

bool prefix_has(const struct prefix *prefix, int family, const void *address);

static inline bool is_one_other_host(in_addr_t address)
{
    uint32_t network = ntohl(address) >> IN_CLASSA_NSHIFT;

    return network != 0 && network != IN_LOOPBACKNET && ntohl(address) < INADDR_UNSPEC_GROUP;
}

/* The checksum field for a sum of words, which is zero if they include a field that is right. */
static inline uint16_t checksum_of(uint64_t sum)
{
    sum = (sum >> 16) + (uint16_t)sum;
    sum = (sum >> 16) + (uint16_t)sum;
    return (uint16_t) ~(sum + (sum >> 16));
}
