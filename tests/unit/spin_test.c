/* SPDX-License-Identifier: BSD-3-Clause */
/* When a waiting thread spins, on a simulated clock. */
#include "poller/base/spin.h"
#include "tests/check.h"

enum { SPIN = DEFAULT_SPIN_US, SECOND = 1000000, WAKE_UP = 30 };

static struct spin_policy policy;
static uint32_t spin_us;
static uint64_t now_us;
static uint64_t spun_us;
static bool is_real_time;

static int begin(void **state)
{
    (void)state;
    clock_ticks_per_us = 1;
    policy = (struct spin_policy){0};
    spin_us = SPIN;
    now_us = SECOND;
    spun_us = 0;
    is_real_time = false;
    return 0;
}

/* A wait that takes `if_spun` or `if_slept`. Returns whether it was spun. */
static bool wait_either(uint64_t if_spun, uint64_t if_slept)
{
    uint32_t budget = spin_budget_us(&policy, spin_us, now_us);
    uint64_t start = now_us;
    bool is_won = budget > 0 && if_spun <= budget;

    now_us += budget > 0 ? if_spun : if_slept;
    spun_us += RTE_MIN(if_spun, (uint64_t)budget);
    if (budget > 0)
        spin_record(&policy, budget, is_won, start, is_won ? now_us : start + budget);
    if (budget > 0 && is_real_time)
        spin_rest(&policy, budget, start, is_won ? now_us : start + budget);
    if (!is_won)
        spin_record_wait(&policy, spin_us, start, now_us);
    return budget > 0;
}

static bool wait_us(uint64_t us)
{
    return wait_either(us, us + WAKE_UP);
}

TEST(bursts_of_round_trips_are_spun_in_spite_of_their_pauses)
{
    for (int i = 1; i < 1000; i++)
        assert_true(wait_us(i % 10 ? 5 : SECOND));
}

TEST(sparse_traffic_is_not_spun_for)
{
    for (int i = 0; i < 1000; i++)
        wait_us(1000);
    assert_int_equal(spun_us, SPIN_CREDIT / SPIN_LOSS * SPIN);
}

TEST(a_few_short_gaps_among_long_ones_cost_little)
{
    for (int i = 0; i < 10000; i++)
        wait_us(i % 4 ? 1300 : 100);
    assert_in_range(spun_us, 1, (now_us - SECOND) / 200);
}

TEST(spinning_resumes_when_the_traffic_quickens)
{
    for (int i = 0; i < 100; i++)
        wait_us(1000);
    assert_false(wait_us(5));
    for (int i = 0; i < 100; i++)
        assert_true(wait_us(5));
}

TEST(a_peer_that_needs_the_core_gets_it)
{
    int spins = 0;

    while (now_us < 2 * SECOND)
        spins += wait_either(SPIN + WAKE_UP, WAKE_UP);
    assert_in_range(spins, 1, 25);
    /* It has moved to another core. */
    for (uint64_t start = now_us; !wait_us(5);)
        assert_in_range(now_us - start, 0, SPIN_PAUSE_MAX_US + 2 * WAKE_UP);
}

TEST(a_thread_that_loses_its_core_pauses_although_it_wins)
{
    uint64_t back_at = now_us + 3000;

    spin_record(&policy, SPIN, true, now_us, back_at);
    assert_int_equal(spin_budget_us(&policy, SPIN, back_at), 0);
    assert_int_equal(spin_budget_us(&policy, SPIN, back_at + SPIN_PAUSE_MIN_US), SPIN);
}

TEST(a_long_spin_is_always_spun)
{
    spin_us = SECOND;
    for (int i = 0; i < 100; i++)
        assert_true(wait_us(2 * (uint64_t)SECOND));
}

TEST(a_real_time_thread_leaves_most_of_its_core_under_steady_traffic)
{
    is_real_time = true;
    for (uint64_t gap = 2 * SPIN_SHORT_US; gap < SPIN; gap += SPIN_SHORT_US) {
        uint64_t start = now_us;

        for (spun_us = 0; now_us < start + SECOND;)
            wait_either(gap, gap);
        assert_in_range(spun_us, 0, SECOND / 4);
    }
}

TEST(a_real_time_thread_spins_for_quick_answers)
{
    is_real_time = true;
    wait_either(SPIN / 2, SPIN / 2);
    for (int i = 0; i < 1000; i++)
        assert_true(wait_either(SPIN_SHORT_US / 2, WAKE_UP));
}

UNIT_SUITE(spin)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(bursts_of_round_trips_are_spun_in_spite_of_their_pauses, begin),
        cmocka_unit_test_setup(sparse_traffic_is_not_spun_for, begin),
        cmocka_unit_test_setup(a_few_short_gaps_among_long_ones_cost_little, begin),
        cmocka_unit_test_setup(spinning_resumes_when_the_traffic_quickens, begin),
        cmocka_unit_test_setup(a_peer_that_needs_the_core_gets_it, begin),
        cmocka_unit_test_setup(a_thread_that_loses_its_core_pauses_although_it_wins, begin),
        cmocka_unit_test_setup(a_real_time_thread_leaves_most_of_its_core_under_steady_traffic,
                               begin),
        cmocka_unit_test_setup(a_real_time_thread_spins_for_quick_answers, begin),
        cmocka_unit_test_setup(a_long_spin_is_always_spun, begin),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
