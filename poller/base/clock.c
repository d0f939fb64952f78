/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/clock.h"

#include "poller/base/compiler.h"
#include "poller/base/dpdk.h"

#include <sys/syscall.h>
#include <unistd.h>

_Atomic uint64_t clock_ticks_per_us;

void clock_calibrate(void)
{
    clock_ticks_per_us = RTE_MAX(dpdk.rte_get_tsc_hz() / US_PER_S, UINT64_C(1));
}

void clock_set_rate(uint64_t ticks_per_us)
{
    clock_ticks_per_us = ticks_per_us;
}

static NOINLINE uint64_t read_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

uint64_t clock_monotonic_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

uint64_t clock_real_ns(void)
{
    return read_ns(CLOCK_REALTIME);
}

struct timespec timespec_from_ns(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
}

void sleep_us(uint64_t us)
{
    struct timespec pause = timespec_from_ns(us * NS_PER_US);

    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &pause, NULL);
}
