/* SPDX-License-Identifier: BSD-3-Clause */
/* The programs' arithmetic. */
#include "apps/common/histogram.h"
#include "apps/pktgen/meter.h"
#include "tests/check.h"

#include <endian.h>

TEST(quantiles_are_exact_when_small_and_close_when_large)
{
    static struct histogram small;
    static struct histogram large;

    for (uint64_t i = 1; i <= 1000; i++) {
        histogram_add(&small, i + 1000);
        histogram_add(&large, i * 1000003);
    }
    assert_int_equal(histogram_quantile(&small, 0), 1001);
    assert_int_equal(histogram_quantile(&small, 500), 1500);
    assert_int_equal(histogram_quantile(&small, 999), 1999);
    assert_int_equal(histogram_between(&small, 1500, 2000), 500);
    assert_in_range(histogram_quantile(&large, 990), 989000000, 990002970);
    assert_int_equal(histogram_quantile(&large, 1000), 1000003000);
    histogram_add(&large, UINT64_MAX);
    assert_int_equal(large.cells[HISTOGRAM_CELLS - 1], 1);
}

TEST(a_gap_is_loss_until_its_datagram_turns_up)
{
    static const uint64_t arrivals[][2] = {{1, 100}, {1, 101}, {2, 0}, {1, 105},
                                           {2, 1},   {1, 103}, {1, 99}};
    struct meter meter;

    meter_start(&meter, NULL, false);
    for (size_t i = 0; i < COUNT_OF(arrivals); i++)
        meter_follow(&meter, &(struct stamp){(uint32_t)arrivals[i][0], htobe64(arrivals[i][1])});
    assert_int_equal(meter.total.lost, 2);
    assert_int_equal(meter.total.reordered, 2);
}

UNIT_SUITE(apps)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_exact_when_small_and_close_when_large),
        cmocka_unit_test(a_gap_is_loss_until_its_datagram_turns_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
