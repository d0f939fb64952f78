/* SPDX-License-Identifier: BSD-3-Clause */
/* The packet path's clock, on this processor's own counter. */
#include "poller/base/clock.h"
#include "tests/unit/fixture.h"

/* With fewer, a whole number of ticks can be over 0.2% away from a microsecond. */
enum { LEAST_TICKS_PER_US = 500 };

static void assert_rate_is_right(void)
{
    uint64_t outer_ns = clock_monotonic_ns();
    uint64_t ticks = clock_now();
    uint64_t inner_ns = clock_monotonic_ns();

    sleep_us(10 * US_PER_MS);
    inner_ns = clock_monotonic_ns() - inner_ns;
    ticks = clock_now() - ticks;
    outer_ns = clock_monotonic_ns() - outer_ns;
    /* Loosely, since on x86 DPDK takes the rate from a sleep, which a busy host stretches. */
    assert_in_range(ticks * NS_PER_US / clock_ticks_per_us, inner_ns * 2 / 3, outer_ns * 3 / 2);
    assert_true(clock_ticks_per_us >= LEAST_TICKS_PER_US);
}

TEST(the_owners_rate_is_right)
{
    clock_calibrate();
    assert_rate_is_right();
}

TEST(a_measured_rate_is_right)
{
    clock_measure_rate();
    assert_rate_is_right();
}

UNIT_SUITE(clock)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_owners_rate_is_right),
        cmocka_unit_test(a_measured_rate_is_right),
    };

    return cmocka_run_group_tests(tests, start_eal, NULL);
}
