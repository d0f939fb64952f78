/* SPDX-License-Identifier: BSD-3-Clause */
/* The Internet checksum (RFC 1071). Sums are kept in the byte order of the data. */
#pragma once

#include "wire/address.h"

#include <endian.h>

enum { CHECKSUM_BLOCK = 64 };

/* Sums full blocks. The first uses the processor's widest vectors, and the second no extension. */
uint64_t checksum_of_blocks(const void *data, size_t length);
uint64_t checksum_of_blocks_anywhere(const void *data, size_t length);

/* Sums full blocks while it copies them to `to`. */
uint64_t checksum_copy_blocks(void *to, const void *from, size_t length);

/* Adds up to 64 KiB to a running sum. `data` must lie at an even offset in the message. */
static inline uint64_t checksum_add(uint64_t sum, const void *data, size_t length)
{
    const uint8_t *bytes = data;
    uint64_t words;

    if (__builtin_expect(length < sizeof(words), false)) {
        for (size_t at = 0; at < length; at++)
            sum += htons((uint16_t)(bytes[at] << (at % 2 ? 0 : 8)));
        return sum;
    }

    /* The last eight bytes may overlap the words before them. The overlap is shifted out. */
    const uint8_t *last = bytes + length - sizeof(words);

    memcpy(&words, last, sizeof(words));

    uint64_t wide = htole64(le64toh(words) >> -length * 8 % 64);

    if (length >= 2 * CHECKSUM_BLOCK) {
        size_t in_blocks = (length - 1) / CHECKSUM_BLOCK * CHECKSUM_BLOCK;

        sum += checksum_of_blocks(bytes, in_blocks);
        bytes += in_blocks;
    }
    /* 2^64 is 1 in this arithmetic, so each carry out of `wide` counts as one. */
    for (; bytes < last; bytes += sizeof(words)) {
        memcpy(&words, bytes, sizeof(words));
        sum += __builtin_add_overflow(wide, words, &wide);
    }
    return sum + (wide >> 32) + (uint32_t)wide;
}

/* Copies up to 64 KiB and returns their sum, in one pass. */
static inline uint64_t checksum_copy(void *to, const void *from, size_t length)
{
    uint8_t *out = to;
    const uint8_t *in = from;
    uint64_t blocks_sum = 0;
    size_t blocks = 0;
    uint64_t words;

    if (__builtin_expect(length - sizeof(words) >= 2 * CHECKSUM_BLOCK - sizeof(words), false)) {
        if (length < sizeof(words))
            return checksum_add(0, memcpy(to, from, length), length);
        blocks = (length - 1) / CHECKSUM_BLOCK * CHECKSUM_BLOCK;
        blocks_sum = checksum_copy_blocks(to, from, blocks);
    }
    /* The last eight bytes overlap those before them. The overlap is shifted out of the sum. */
    memcpy(&words, in + length - sizeof(words), sizeof(words));
    memcpy(out + length - sizeof(words), &words, sizeof(words));

    uint64_t sum = htole64(le64toh(words) >> (-length * 8 & 63));

    for (size_t end = (length - 1) & ~(size_t)7; end != blocks; end -= sizeof(words)) {
        memcpy(&words, in + end - sizeof(words), sizeof(words));
        memcpy(out + end - sizeof(words), &words, sizeof(words));
        sum += words;
        sum += sum < words;
    }
    return blocks_sum + (sum >> 32) + (uint32_t)sum;
}

static inline uint16_t checksum_fold(uint64_t sum)
{
    /* Adding a number to its own rotation leaves the sum of its halves, with carry, on top. */
    uint32_t half = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);

    return (uint16_t)((half + (half << 16 | half >> 16)) >> 16);
}

/* The value for the checksum field, which was zero while `sum` was taken. */
static inline uint16_t checksum_finish(uint64_t sum)
{
    return (uint16_t)~checksum_fold(sum);
}

/* Whether a message is intact, given a sum that includes its checksum field. */
static inline bool checksum_valid(uint64_t sum)
{
    /* That is, it folds to 0xffff. This takes one multiplication. */
    return sum % 0xffff == 0 && sum != 0;
}

static inline uint64_t checksum_pseudo_header(const struct ip_address *source,
                                              const struct ip_address *destination,
                                              uint8_t protocol, uint16_t length)
{
    uint64_t sum = (uint64_t)htons(protocol) + htons(length);

    if (ip_is_v4(source))
        return sum + ip_to_v4(source) + ip_to_v4(destination);
    return checksum_add(checksum_add(sum, source, sizeof(*source)), destination,
                        sizeof(*destination));
}

/* SCTP's (RFC 9260, appendix A). */
uint32_t checksum_crc32c(const void *data, size_t length);
