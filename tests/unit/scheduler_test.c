/* SPDX-License-Identifier: BSD-3-Clause */
/* Slices and lanes, on a simulated clock. */
#include "poller/shm/scheduler.h"
#include "tests/unit/fixture.h"

enum { SLICES = 4, SIZE = 1000 };

static struct scheduler scheduler;
static struct slice slices[MAX_SLICES];
static uint32_t sizes[SLICES];
static uint64_t served[SLICES];
static uint64_t now;

static int set_up(void **state)
{
    (void)state;
    memset(slices, 0, sizeof(slices));
    now = ticks_from_ms(1000000);
    for (unsigned i = 0; i < SLICES; i++)
        sizes[i] = SIZE;
    return 0;
}

static int tear_down(void **state)
{
    struct packet_list left = scheduler_empty(&scheduler);

    packet_list_drop(&left, &(struct drop_counters){0}, DROP_SOCKET_CLOSED);
    assert_int_equal(scheduler.buffers, 0);
    return check_pool_is_full(state);
}

static void add(unsigned slice, unsigned lane, unsigned count)
{
    static const uint8_t zeros[2 * SIZE];

    while (count-- > 0) {
        struct rte_mbuf *mbuf = mbuf_with(zeros, sizes[slice]);

        *tag_of(mbuf) = (struct tag){.slice = (uint8_t)slice, .lane = (uint8_t)lane};
        scheduler_add(&scheduler, mbuf);
    }
}

/* Returns its slice and lane as two digits. */
static int digits_of(struct rte_mbuf *mbuf)
{
    int digits = mbuf ? tag_of(mbuf)->slice * 10 + tag_of(mbuf)->lane : -1;

    rte_pktmbuf_free(mbuf);
    return digits;
}

/* A second on a link of 100 Mbit/s, in which the slices with a bit in `busy` always have more. */
static void run_a_second(unsigned busy)
{
    memset(served, 0, sizeof(served));
    for (uint64_t end = now + ticks_from_ms(1000); now < end;) {
        for (unsigned i = 0; i < SLICES; i++)
            add(i, 0, (busy >> i & 1) && scheduler.shares[i].buffers == 0);

        int slice = digits_of(scheduler_next(&scheduler, slices, INBOUND, now));

        if (slice >= 0)
            served[slice / 10] += sizes[slice / 10];
        now += ticks_from_us(slice >= 0 ? sizes[slice / 10] : 100) * 8 / 100;
    }
}

static void assert_megabits(unsigned slice, uint64_t expected)
{
    assert_in_range(served[slice] * 8, expected * 990000, expected * 1010000 + 8 * SIZE);
}

static void set_rates(unsigned slice, uint64_t guaranteed, uint64_t max)
{
    slices[slice].guarantee[INBOUND].cost = pace_cost(guaranteed * 1000000);
    slices[slice].ceiling[INBOUND].cost = pace_cost(max * 1000000);
}

TEST(priorities_and_then_lanes_are_strict)
{
    static const int order[] = {21, 17, 17, 13, 10, 7, -1};

    slices[1].priority = 1;
    slices[2].priority = 15;
    add(0, 7, 1);
    add(1, 0, 1);
    add(1, 7, 2);
    add(1, 3, 1);
    add(2, 1, 1);
    for (size_t i = 0; i < COUNT_OF(order); i++)
        assert_int_equal(digits_of(scheduler_next(&scheduler, slices, INBOUND, now)), order[i]);
}

TEST(equals_get_equal_bytes_whatever_their_sizes_and_their_past)
{
    sizes[0] = 100;
    sizes[1] = 1500;
    run_a_second(1);
    run_a_second(0xf);
    for (unsigned i = 0; i < SLICES; i++)
        assert_megabits(i, 25);
}

TEST(a_guarantee_goes_before_any_priority)
{
    slices[0].priority = 9;
    set_rates(1, 20, 0);
    run_a_second(7);
    assert_megabits(0, 80);
    assert_megabits(1, 20);
    assert_megabits(2, 0);
}

TEST(a_maximum_leaves_the_rest_to_others_or_unused)
{
    slices[0].priority = 9;
    set_rates(0, 10, 30);
    set_rates(1, 0, 10);
    run_a_second(0xf);
    assert_megabits(0, 30);
    assert_megabits(1, 10);
    assert_megabits(2, 30);
    assert_megabits(3, 30);
    run_a_second(1);
    assert_megabits(0, 30);
}

TEST(a_rate_that_was_not_used_is_not_saved_up)
{
    slices[0].priority = 9;
    set_rates(1, 20, 0);
    run_a_second(2);
    run_a_second(1);
    run_a_second(3);
    assert_megabits(1, 20);
}

TEST(the_longest_slice_of_the_lowest_priority_loses_its_lowest_lane)
{
    slices[2].priority = 1;
    add(2, 0, 3 * SLICE_RESERVE);
    add(1, 7, SLICE_RESERVE);
    add(1, 2, 2);
    add(0, 5, SLICE_RESERVE + 1);
    assert_int_equal(digits_of(scheduler_evict(&scheduler, slices, INBOUND, now)), 12);
    assert_int_equal(digits_of(scheduler_evict(&scheduler, slices, INBOUND, now)), 5);
    assert_int_equal(digits_of(scheduler_evict(&scheduler, slices, INBOUND, now)), 12);
    assert_int_equal(digits_of(scheduler_evict(&scheduler, slices, INBOUND, now)), 20);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

UNIT_SUITE(scheduler)
{
    const struct CMUnitTest tests[] = {
        CASE(priorities_and_then_lanes_are_strict),
        CASE(equals_get_equal_bytes_whatever_their_sizes_and_their_past),
        CASE(a_guarantee_goes_before_any_priority),
        CASE(a_maximum_leaves_the_rest_to_others_or_unused),
        CASE(a_rate_that_was_not_used_is_not_saved_up),
        CASE(the_longest_slice_of_the_lowest_priority_loses_its_lowest_lane),
    };

    return cmocka_run_group_tests(tests, start_eal, NULL);
}
