/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Without CAP_PERFMON the verifier follows speculative paths too, and limits arithmetic on
 * pointers. These keep the program within its rules. Comparing a pointer with NULL is allowed only
 * for a helper's result.
 */
#pragma once

#include "poller/bpf/rules.h"

#include <bpf/bpf_helpers.h>

/* It would follow a loop past its end. */
#define UNROLLED _Pragma("clang loop unroll(full)")

/* Keeps clang from making a pointer into the frame by an offset that it has chosen by a branch. */
static __always_inline const void *opaque(const void *pointer)
{
    __asm__ volatile("" : "+r"(pointer));
    return pointer;
}

/* The same for a pointer into a map. */
#define READ_HERE(field) (*(const volatile __typeof__(field) *)&(field))

/* An index must have the same known bounds on every path, so this makes the verifier forget them.
 */
static __always_inline __u16 any_index(const struct xdp_rules *rules, __u16 index)
{
    return index ^ rules->zero;
}

/*
 * Before Linux 6.7, a stack slot that begins with a known number may be rewritten only as a whole.
 * So what lies on the stack has fields of 64 bits, or is written in pairs of 32.
 */
static __always_inline __u64 pair(__u32 first, __u32 second)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first is the low half");
    return (__u64)second << 32 | first;
}
