/* SPDX-License-Identifier: BSD-3-Clause */
/* The biased lock, with two threads standing in for the library's list of callers. */
#include "lib/fd/biased_lock.h"
#include "tests/check.h"

#include <unistd.h>

enum { ROUNDS = 200, USES = 3000 };

_Thread_local struct caller *this_caller FAST_TLS;

static struct caller callers[2];
static struct biased_lock lock;
static unsigned guarded;

bool callers_any(bool (*test)(struct caller *caller, const void *context), const void *context)
{
    return test(&callers[0], context) || test(&callers[1], context);
}

static int begin(void **state)
{
    (void)state;
    memset(&lock, 0, sizeof(lock));
    guarded = 0;
    this_caller = &callers[0];
    return 0;
}

static void add(unsigned times)
{
    while (times-- > 0) {
        biased_lock(&lock);
        guarded++;
        biased_unlock(&lock);
    }
}

static void *add_once(void *caller)
{
    this_caller = caller;
    add(1);
    return NULL;
}

static bool holds_without_mutex(void)
{
    return load_relaxed(&this_caller->biased) == &lock;
}

TEST(another_thread_waits_for_the_biased_one_which_then_earns_the_bias_again)
{
    struct caller *others[] = {&callers[1], NULL /* one of the library's own threads */};

    for (size_t i = 0; i < COUNT_OF(others); i++) {
        pthread_t other;

        add(USES);
        guarded = 0;
        biased_lock(&lock);
        assert_true(holds_without_mutex());
        assert_int_equal(pthread_create(&other, NULL, add_once, others[i]), 0);
        while (atomic_load(&lock.biased_to))
            usleep(100);
        usleep(20000);
        assert_int_equal(guarded, 0);
        biased_unlock(&lock);
        pthread_join(other, NULL);
        biased_lock(&lock);
        assert_false(holds_without_mutex());
        assert_int_equal(guarded, 1);
        biased_unlock(&lock);
    }
}

static void *add_in_spells(void *caller)
{
    this_caller = caller;
    for (unsigned round = 0; round < ROUNDS; round++) {
        add(USES);
        usleep(round % 3 * 20);
    }
    return NULL;
}

TEST(no_update_is_lost_while_the_bias_moves)
{
    pthread_t other;

    assert_int_equal(pthread_create(&other, NULL, add_in_spells, &callers[1]), 0);
    add_in_spells(&callers[0]);
    pthread_join(other, NULL);
    assert_int_equal(guarded, 2 * ROUNDS * USES);
}

UNIT_SUITE(biased_lock)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(
            another_thread_waits_for_the_biased_one_which_then_earns_the_bias_again, begin),
        cmocka_unit_test_setup(no_update_is_lost_while_the_bias_moves, begin),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
