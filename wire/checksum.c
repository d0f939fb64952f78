/* SPDX-License-Identifier: BSD-3-Clause */
#include "wire/checksum.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

typedef uint32_t lanes __attribute__((vector_size(32)));

/* A lane adds at most 2,048 halves of each kind, so neither of the true sums overflows it. The
 * blocks are also copied, unless `to` is NULL. */
static inline __attribute__((always_inline)) uint64_t sum_lanes(uint8_t *to, const uint8_t *bytes,
                                                                size_t length)
{
    lanes wrapped = {0};
    lanes high = {0};
    uint64_t sum = 0;

    for (size_t at = 0; at < length; at += CHECKSUM_BLOCK) {
        lanes first;
        lanes second;

        memcpy(&first, bytes + at, sizeof(first));
        memcpy(&second, bytes + at + sizeof(first), sizeof(second));
        if (to) {
            memcpy(to + at, &first, sizeof(first));
            memcpy(to + at + sizeof(first), &second, sizeof(second));
        }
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
    return sum_lanes(NULL, data, length);
}

#ifdef __x86_64__
static __attribute__((target("avx2"))) uint64_t sum_with_avx2(const void *data, size_t length)
{
    return sum_lanes(NULL, data, length);
}

static __attribute__((target("avx2"), nonnull)) uint64_t copy_with_avx2(void *to, const void *from,
                                                                        size_t length)
{
    return sum_lanes(to, from, length);
}
#elif defined(__aarch64__)
/* As sum_lanes(). One instruction adds eight 16-bit words to four 32-bit lanes, and each quarter of
 * a block has lanes of its own, so that none waits for another. */
static inline __attribute__((always_inline)) uint64_t
sum_with_neon(uint8_t *to, const uint8_t *from, size_t length)
{
    uint32x4_t sums[4] = {0};

    for (size_t at = 0; at < length; at += CHECKSUM_BLOCK) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            uint8x16_t quarter = vld1q_u8(from + at + i * sizeof(quarter));

            if (to)
                vst1q_u8(to + at + i * sizeof(quarter), quarter);
            sums[i] = vpadalq_u16(sums[i], vreinterpretq_u16_u8(quarter));
        }
    }
    return vaddlvq_u32(vaddq_u32(vaddq_u32(sums[0], sums[1]), vaddq_u32(sums[2], sums[3])));
}

static __attribute__((nonnull)) uint64_t copy_with_neon(void *to, const void *from, size_t length)
{
    return sum_with_neon(to, from, length);
}
#endif

__attribute__((noinline)) uint64_t checksum_of_blocks(const void *data, size_t length)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return sum_with_avx2(data, length);
#elif defined(__aarch64__)
    return sum_with_neon(NULL, data, length);
#endif
    return checksum_of_blocks_anywhere(data, length);
}

__attribute__((noinline)) uint64_t checksum_copy_blocks(void *to, const void *from, size_t length)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return copy_with_avx2(to, from, length);
#elif defined(__aarch64__)
    return copy_with_neon(to, from, length);
#endif
    return sum_lanes(to, from, length);
}

uint32_t checksum_crc32c(const void *data, size_t length)
{
    uint32_t crc = UINT32_MAX;

    for (const uint8_t *byte = data; length > 0; length--, byte++) {
#ifdef __SSE4_2__
        crc = __builtin_ia32_crc32qi(crc, *byte);
#else
        crc ^= *byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? UINT32_C(0x82f63b78) : 0);
#endif
    }
    return ~crc;
}
