/* SPDX-License-Identifier: BSD-3-Clause */
/* The Internet checksum (RFC 1071). Sums are kept in the byte order of the data. */
#pragma once

#include "wire/address.h"

/* Adds up to 64 KiB to a running sum. `data` must lie at an even offset in the message. */
static inline uint64_t checksum_add(uint64_t sum, const void *data, size_t length)
{
    const uint8_t *bytes = data;

    for (; length >= sizeof(uint64_t); length -= sizeof(uint64_t), bytes += sizeof(uint64_t)) {
        uint64_t words;

        memcpy(&words, bytes, sizeof(words));
        sum += (words >> 32) + (uint32_t)words;
    }
    for (; length >= sizeof(uint16_t); length -= sizeof(uint16_t), bytes += sizeof(uint16_t)) {
        uint16_t word;

        memcpy(&word, bytes, sizeof(word));
        sum += word;
    }
    return length ? sum + htons((uint16_t)(bytes[0] << 8)) : sum;
}

static inline uint16_t checksum_fold(uint64_t sum)
{
    sum = (sum >> 32) + (uint32_t)sum;
    sum = (sum >> 16) + (uint16_t)sum;
    sum = (sum >> 16) + (uint16_t)sum;
    return (uint16_t)((sum >> 16) + sum);
}

/* The value for the checksum field, which was zero while `sum` was taken. */
static inline uint16_t checksum_finish(uint64_t sum)
{
    return (uint16_t)~checksum_fold(sum);
}

/* Whether a message is intact, given a sum that includes its checksum field. */
static inline bool checksum_valid(uint64_t sum)
{
    return checksum_fold(sum) == 0xffff;
}

static inline uint64_t checksum_pseudo_header(const struct ip_address *source,
                                              const struct ip_address *destination,
                                              uint8_t protocol, uint16_t length)
{
    return (uint64_t)ip_to_v4(source) + ip_to_v4(destination) + htons(protocol) + htons(length);
}
