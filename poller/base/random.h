/* SPDX-License-Identifier: BSD-3-Clause */
/* Numbers that others cannot guess. Each costs a system call, which is no cancellation point. */
#pragma once

#include <stdint.h>

uint64_t random_u64(void);

/* `bound` is not zero, and far below 2^64. */
static inline uint64_t random_below(uint64_t bound)
{
    return random_u64() % bound;
}
