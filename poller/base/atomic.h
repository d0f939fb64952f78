/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Short names for the weaker memory orders. A plain <stdatomic.h> call in this project is
 * sequentially consistent on purpose: it is one side of a "store, fence, load" pair. That orders it
 * only with other such calls; see fence_after_atomic().
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define load_acquire(object) atomic_load_explicit(object, memory_order_acquire)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)

/*
 * Makes the sequentially consistent store or read-modify-write before it a full fence. On x86 it is
 * one already. On arm64 a later access of a weaker order can pass its store.
 */
static inline void fence_after_atomic(void)
{
#ifdef __x86_64__
    atomic_signal_fence(memory_order_seq_cst);
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* For a counter with one writer at a time, and readers anywhere. */
static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
    store_release(counter, load_relaxed(counter) + amount);
}

/* The same for a plain statistic, whose readers need no order. */
static inline void stat_add(uint64_t *statistic, uint64_t amount)
{
    __atomic_store_n(statistic, *statistic + amount, __ATOMIC_RELAXED);
}
