/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of udpdk-upf that a scenario cannot drive far enough. */
#include "apps/common/timing.h"
#include "apps/upf/answers.h"
#include "apps/upf/filter.h"
#include "apps/upf/index.h"
#include "apps/upf/scaling.h"
#include "apps/upf/timers.h"
#include "tests/check.h"

#include <stdio.h>
#include <stdlib.h>

TEST(the_index_agrees_with_an_array_as_it_grows_and_empties)
{
    enum { KEYS = 3000 };
    static struct session *model[KEYS];
    static struct session one;
    struct index index = {0};
    unsigned seed = 1;

    for (unsigned round = 0; round < 200000; round++) {
        uint64_t key = (unsigned)rand_r(&seed) % KEYS;
        bool adds = (unsigned)rand_r(&seed) % 10 < round / 10000 % 10;

        assert_ptr_equal(index_find(&index, key * key * key), model[key]);
        assert_true(index_reserve(&index, 1));
        index_set(&index, key * key * key, model[key] = adds ? &one : NULL);
    }
    for (uint64_t key = 0; key < KEYS; key++)
        index_set(&index, key * key * key, NULL);
    assert_int_equal(index.count, 0);
    free(index.entries);
}

TEST(timers_come_in_order_however_they_are_moved)
{
    enum { COUNT = 50 };
    struct session *sessions[COUNT];
    uint64_t model[COUNT];
    struct timers timers = {0};
    unsigned seed = 1;

    assert_true(timers_reserve(&timers, COUNT));
    for (unsigned i = 0; i < COUNT; i++) {
        assert_non_null(sessions[i] = calloc(1, sizeof(struct session)));
        sessions[i]->seid = i;
        model[i] = NEVER;
    }
    for (unsigned round = 0; round < 20000; round++) {
        unsigned moved = (unsigned)rand_r(&seed) % COUNT;
        uint64_t first = NEVER;

        model[moved] = rand_r(&seed) % 3 ? 1 + (uint64_t)rand_r(&seed) % 1000 : NEVER;
        timers_set(&timers, sessions[moved], model[moved]);
        for (unsigned i = 0; i < COUNT; i++)
            first = model[i] < first ? model[i] : first;
        assert_null(timers_due(&timers, first - 1));
        if (first != NEVER)
            assert_int_equal(model[timers_due(&timers, first)->seid], first);
    }
    for (unsigned i = 0; i < COUNT; i++)
        free(sessions[i]);
    free(timers.heap);
}

TEST(answers_last_until_they_are_old_or_overwritten)
{
    enum { SIZE = 1000, COUNT = 3 * ANSWER_RING_BYTES / SIZE, STRIDE = ANSWER_BUCKETS / 4096 };
    static struct answers answers;
    static struct pfcp_writer answer;
    unsigned kept = 0;

    for (uint64_t i = 0; i < COUNT; i++) {
        answer.length = SIZE - i % 7;
        memset(answer.bytes, (int)(i % 251), answer.length);
        answers_keep(&answers, i * STRIDE, 0, &answer);
    }
    for (uint64_t i = 0; i < COUNT; i++) {
        bool is_there = answers_recall(&answers, i * STRIDE, 29 * NS_PER_SECOND, &answer);

        assert_true(is_there ? answer.length == SIZE - i % 7 && answer.bytes[0] == i % 251
                             : kept == 0);
        kept += is_there;
    }
    assert_in_range(kept, COUNT / 3 * 95 / 100, COUNT / 3);
    assert_false(
        answers_recall(&answers, (COUNT - 1) * (uint64_t)STRIDE, 31 * NS_PER_SECOND, &answer));
}

enum { LONG = 1 << 20 };

static struct scaling scaling;
static struct load load;

static unsigned workers_after(unsigned workers, unsigned ms, unsigned per_ms, uint32_t queue)
{
    for (load.longest_queue = queue; ms > 0; ms--) {
        load.now_ns += NS_PER_SECOND / 1000;
        load.packets += per_ms;
        workers = scaling_decide(&scaling, load, workers, 3);
    }
    return workers;
}

TEST(workers_follow_lasting_queues_and_stay_while_they_are_needed)
{
    assert_int_equal(workers_after(1, 2, 1000, LONG), 1);
    assert_int_equal(workers_after(1, 5000, 700, 0), 1);
    assert_int_equal(workers_after(1, 3, 1000, LONG), 2);
    assert_int_equal(workers_after(2, 5000, 1500, 0), 2);
    assert_int_equal(workers_after(2, 100, 2000, LONG), 3);
    assert_int_equal(workers_after(3, 900, 1000, 0), 3);
    assert_int_equal(workers_after(3, 5000, 1000, 0), 2);
    assert_int_equal(workers_after(2, 5000, 0, 0), 1);
}

TEST(workers_that_a_stall_has_called_go_again)
{
    scaling = (struct scaling){0};
    assert_int_equal(workers_after(1, 3, 0, LONG), 2);
    assert_int_equal(workers_after(2, 1100, 4, 0), 1);

    assert_int_equal(workers_after(1, 3000, 1000, 0), 1);
    assert_int_equal(workers_after(1, 10, 0, LONG), 3);
    assert_int_equal(workers_after(3, 2100, 1020, 0), 1);

    /* If one is too few again at once, it was no stall. */
    assert_int_equal(workers_after(1, 3, 1000, LONG), 2);
    assert_int_equal(workers_after(2, 5000, 1020, 0), 2);
}

static bool is_a_filter(const char *text)
{
    char copy[100];

    snprintf(copy, sizeof(copy), "%s", text);
    return filter_read(copy, &(struct filter){0});
}

TEST(a_filter_is_taken_whole_or_not_at_all)
{
    assert_true(is_a_filter("permit out ip from any to assigned"));
    assert_true(is_a_filter("permit  out 58 from ff02::2/128 to 10.0.0.1 0-65535 "));
    assert_false(is_a_filter("permit out ip from any"));
    assert_false(is_a_filter("permit out 256 from any to any"));
    assert_false(is_a_filter("permit out 6 from any 80,443 to any"));
    assert_false(is_a_filter("permit out 6 from any 9-8 to any"));
    assert_false(is_a_filter("permit out 6 from !10.0.0.0/8 to any"));
    assert_false(is_a_filter("permit out 6 from any to any 80 setup"));
}

UNIT_SUITE(upf)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_agrees_with_an_array_as_it_grows_and_empties),
        cmocka_unit_test(timers_come_in_order_however_they_are_moved),
        cmocka_unit_test(answers_last_until_they_are_old_or_overwritten),
        cmocka_unit_test(workers_follow_lasting_queues_and_stay_while_they_are_needed),
        cmocka_unit_test(workers_that_a_stall_has_called_go_again),
        cmocka_unit_test(a_filter_is_taken_whole_or_not_at_all),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
