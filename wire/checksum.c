/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/checksum.h"

typedef uint32_t lanes __attribute__((vector_size(32)));

/* A lane adds at most 2,048 halves of each kind, so neither of the true sums overflows it. */
static inline __attribute__((always_inline)) uint64_t sum_lanes(const uint8_t *bytes, size_t length)
{
    lanes wrapped = {0};
    lanes high = {0};
    uint64_t sum = 0;

    for (const uint8_t *end = bytes + length; bytes < end; bytes += CHECKSUM_BLOCK) {
        lanes first;
        lanes second;

        memcpy(&first, bytes, sizeof(first));
        memcpy(&second, bytes + sizeof(first), sizeof(second));
        wrapped += first + second;
        high += (first >> 16) + (second >> 16);
    }

    lanes halves = wrapped - (high << 16) + high;

    for (size_t i = 0; i < sizeof(lanes) / sizeof(halves[0]); i++)
        sum += halves[i];
    return sum;
}

uint64_t checksum_of_blocks_anywhere(const void *data, size_t length)
{
    return sum_lanes(data, length);
}

#ifdef __x86_64__
static __attribute__((target("avx2"))) uint64_t sum_with_avx2(const void *data, size_t length)
{
    return sum_lanes(data, length);
}
#endif

__attribute__((noinline)) uint64_t checksum_of_blocks(const void *data, size_t length)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return sum_with_avx2(data, length);
#endif
    return checksum_of_blocks_anywhere(data, length);
}
