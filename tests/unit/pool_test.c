/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/unit/fixture.h"

#include <pthread.h>

enum { ROUNDS = 20000, THREADS = 4 };

TEST(every_buffer_has_an_index)
{
    assert_int_equal(pool_spare(pool), pool->size);
    for (uint32_t i = 0; i < pool->size; i++) {
        assert_int_equal(pool_index(pool_buffer(pool, i)), i);
        assert_ptr_equal(pool_buffer(pool, i)->pool, pool);
    }
}

TEST(a_get_takes_all_or_none)
{
    static struct rte_mbuf *taken[POOL_SHARED_BUFFERS];
    static bool is_spare[POOL_SHARED_BUFFERS];
    struct rte_mbuf *more[3];
    unsigned count = pool->size - 2;
    unsigned spare = 0;

    assert_int_equal(pool_get(pool, taken, count), 0);
    assert_int_equal(pool_get(pool, more, 3), -ENOBUFS);
    assert_int_equal(pool_spare(pool), 2);
    pool_list_spare(pool, is_spare);
    for (unsigned i = 0; i < pool->size; i++)
        spare += is_spare[i];
    assert_int_equal(spare, 2);
    assert_int_equal(pool_get(pool, more, 2), 0);
    assert_true(is_spare[pool_index(more[0])] && is_spare[pool_index(more[1])]);
    assert_int_equal(pool_spare(pool), 0);
    assert_null(packet_alloc(pool));
    pool_put(pool, more, 2);
    pool_put(pool, taken, count);
}

static _Atomic bool is_held[POOL_SHARED_BUFFERS];
static _Atomic unsigned faults;

static void *get_and_put(void *unused)
{
    struct rte_mbuf *mbufs[BURST];

    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned count = 1 + round % BURST;

        if (pool_get(pool, mbufs, count) < 0) {
            faults++;
            continue;
        }
        for (unsigned i = 0; i < count; i++)
            faults += atomic_exchange(&is_held[pool_index(mbufs[i])], true);
        for (unsigned i = 0; i < count; i++) {
            atomic_store(&is_held[pool_index(mbufs[i])], false);
            pool_put(pool, &mbufs[i], 1);
        }
    }
    return unused;
}

TEST(threads_never_share_a_buffer)
{
    pthread_t threads[THREADS];

    for (unsigned i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, get_and_put, NULL), 0);
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(faults, 0);
}

UNIT_SUITE(pool)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_buffer_has_an_index),
        cmocka_unit_test_teardown(a_get_takes_all_or_none, check_pool_is_full),
        cmocka_unit_test_teardown(threads_never_share_a_buffer, check_pool_is_full),
    };

    return cmocka_run_group_tests(tests, start_eal, NULL);
}
