/* SPDX-License-Identifier: BSD-3-Clause */
/* The packet path's time: ticks of the cycle counter, which all cores and processes share. */
#pragma once

#include <rte_cycles.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum { NS_PER_US = 1000, US_PER_MS = 1000, NS_PER_MS = 1000000 };

/* Atomic, since calls on epoll sets read it while another thread starts udpdk. */
extern _Atomic uint64_t clock_ticks_per_us;

/* In the owner, after the EAL has started. */
void clock_calibrate(void);

/* In a process that has neither, against CLOCK_MONOTONIC. Takes 200 us. */
void clock_measure_rate(void);

/* In any other process, with the owner's rate. */
void clock_set_rate(uint64_t ticks_per_us);

/* CLOCK_MONOTONIC, for the timeouts that users set: the tick rate is known only to about 0.2%. */
uint64_t clock_monotonic_ns(void);

/* CLOCK_REALTIME, for timestamps. */
uint64_t clock_real_ns(void);

struct timespec timespec_from_ns(uint64_t ns);

/* Not a cancellation point. */
void sleep_us(uint64_t us);

#ifdef __aarch64__
/*
 * The generic timer may tick as slowly as 19.2 MHz, where whole ticks can hold neither a
 * microsecond nor a frame's time on a link. So it is scaled to between 2 and 4.3 GHz.
 */
static inline uint64_t clock_scale(uint64_t count)
{
    return count << __builtin_clz((uint32_t)__rte_arm64_cntfrq() | 1);
}

/* Not rte_rdtsc(), which DPDK can be built to take from a counter of each core's own. */
static inline uint64_t clock_now(void)
{
    return clock_scale(__rte_arm64_cntvct());
}
#else
static inline uint64_t clock_now(void)
{
    return rte_rdtsc();
}
#endif

static inline uint64_t ticks_from_us(uint64_t us)
{
    return us * atomic_load_explicit(&clock_ticks_per_us, memory_order_relaxed);
}

static inline uint64_t ticks_from_ms(uint64_t ms)
{
    return ticks_from_us(ms * US_PER_MS);
}

/* Signed, because another thread may have stamped `then` after this one read `now`. */
static inline bool within_us(uint64_t now, uint64_t then, uint64_t us)
{
    return (int64_t)(now - then) < (int64_t)ticks_from_us(us);
}

static inline bool within_ms(uint64_t now, uint64_t then, uint64_t ms)
{
    return within_us(now, then, ms * US_PER_MS);
}
