/* SPDX-License-Identifier: BSD-3-Clause */
/* Clocks for measuring and pacing. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND UINT64_C(1000000000)
#define NS_PER_MS UINT64_C(1000000)
#define MS_PER_SECOND UINT64_C(1000)

static inline uint64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t now_ns(void)
{
    return read_clock_ns(CLOCK_MONOTONIC);
}

/* Up to a few milliseconds behind now_ns(), and cheap enough to read for every packet. */
static inline uint64_t coarse_now_ns(void)
{
    return read_clock_ns(CLOCK_MONOTONIC_COARSE);
}

/* A signal ends it early. */
static inline void sleep_ns(uint64_t ns)
{
    nanosleep(&(struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)}, NULL);
}
