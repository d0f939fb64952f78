/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An asymmetric fence. Two threads that each store and then load the other's variable need a fence
 * in between. Here the frequent side only restrains the compiler, and the rare side has the kernel
 * run a fence on every core where this process is running.
 */
#pragma once

#include <stdatomic.h>

static inline void fence_light(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

/* Takes microseconds. A process's first waits for an RCU grace period, if it has threads. */
void fence_heavy(void);
