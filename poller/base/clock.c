/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/base/clock.h"

#include "poller/base/compiler.h"
#include "poller/base/dpdk.h"

#include <sys/syscall.h>
#include <unistd.h>

_Atomic uint64_t clock_ticks_per_us;

void clock_calibrate(void)
{
#ifdef __aarch64__
    uint64_t hz = clock_scale(__rte_arm64_cntfrq());
#else
    uint64_t hz = dpdk.rte_get_tsc_hz();
#endif

    clock_ticks_per_us = RTE_MAX(hz / US_PER_S, UINT64_C(1));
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

/* The counter at a time of the system's clock. The quickest try is one that was not preempted. */
static uint64_t read_both(uint64_t *ns)
{
    enum { TRIES = 8 };
    uint64_t least = UINT64_MAX;
    uint64_t ticks = 0;

    for (unsigned i = 0; i < TRIES; i++) {
        uint64_t before = clock_now();
        uint64_t read = clock_monotonic_ns();
        uint64_t spent = clock_now() - before;

        if (spent < least) {
            least = spent;
            ticks = before + spent / 2;
            *ns = read;
        }
    }
    return ticks;
}

void clock_measure_rate(void)
{
    enum { SPAN_US = 200 };
    uint64_t start_ns = 0;
    uint64_t end_ns = 0;
    uint64_t start = read_both(&start_ns);

    sleep_us(SPAN_US);

    uint64_t ticks = read_both(&end_ns) - start;

    clock_set_rate(
        RTE_MAX(ticks * NS_PER_US / RTE_MAX(end_ns - start_ns, UINT64_C(1)), UINT64_C(1)));
}
