/* SPDX-License-Identifier: BSD-3-Clause */
/* Prefixes, and the checksum of an IPv4 header. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct prefix {
    uint8_t bytes[sizeof(struct in6_addr)];
    uint8_t length;
    uint8_t family; /* AF_UNSPEC has every address */
};

/* "ADDRESS/LENGTH", or one address, of either family. Clears the bits past the length. */
bool prefix_read(const char *text, struct prefix *prefix);

bool prefix_has(const struct prefix *prefix, int family, const void *address);

/* Of whole 32-bit words. Zero if they include a checksum that is right. */
static inline uint16_t header_checksum(const void *header, size_t length)
{
    uint64_t sum = 0;

    for (size_t at = 0; at < length; at += sizeof(uint32_t)) {
        uint32_t word;

        memcpy(&word, (const char *)header + at, sizeof(word));
        sum += word;
    }
    while (sum > UINT16_MAX)
        sum = (sum >> 16) + (uint16_t)sum;
    return (uint16_t)~sum;
}
