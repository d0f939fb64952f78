/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's lock: who gets it, and what its holder does for those who do not. */
#include "tests/unit/rig.h"

#include <pthread.h>

enum { PORT = 9 };

TEST(the_holder_polls_for_a_receiver_that_it_has_kept_out)
{
    struct sock *sock = open_sock(0, PORT);
    struct udp_frame frame = frame_to_port(PORT);

    assert_true(engine_try_lock(engine, clock_now()));
    stage(&frame, sizeof(frame), 0);
    assert_int_equal(engine_try_step(engine, clock_now(), STEP_ONCE), -EBUSY);
    assert_int_equal(queue_length(&sock->rx), 0);
    engine_unlock(engine);
    assert_int_equal(queue_length(&sock->rx), 1);
    rte_pktmbuf_free(queue_pop(&sock->rx));
}

static void *lock_and_unlock(void *unused)
{
    (void)unused;
    if (engine_lock(engine) == 0)
        engine_unlock(engine);
    return NULL;
}

static pthread_t start_waiter(void)
{
    pthread_t waiter;

    assert_true(engine_try_lock(engine, clock_now()));
    assert_int_equal(pthread_create(&waiter, NULL, lock_and_unlock, NULL), 0);
    while (!engine_is_wanted(engine))
        sched_yield();
    return waiter;
}

TEST(a_sender_yields_the_lock_to_a_waiting_thread_which_then_sends_for_it)
{
    struct sock *sock = open_sock(0, PORT);

    engine->now = clock_now();
    inject_arp(ARP_REQUEST, PEER, PEER, US);
    discard_frames();

    pthread_t waiter = start_waiter();
    uint32_t waiting = atomic_load(&engine->lock_requests);

    /* The waiter's mark, without the waiter, keeps the free lock from others. */
    engine_unlock(engine);
    pthread_join(waiter, NULL);
    engine->lock_requests += waiting;
    assert_false(engine_try_lock(engine, clock_now()));
    queue_datagrams(sock, host(PEER), 1, 3);
    engine_flush(engine, clock_now());
    assert_int_equal(queue_length(&sock->tx), 3);
    engine->lock_requests -= waiting;
    lock_and_unlock(NULL);
    assert_int_equal(queue_length(&sock->tx), 0);
    assert_int_equal(discard_frames(), 3);
}

TEST(the_holder_allocates_through_the_engines_cache_and_nobody_else_does)
{
    struct rte_mbuf *mbufs[1000];

    assert_true(engine_try_lock(engine, clock_now()));
    for (size_t i = 0; i < COUNT_OF(mbufs); i++)
        assert_non_null(mbufs[i] = rte_pktmbuf_alloc(pool));
    assert_int_equal(rte_mempool_in_use_count(pool), COUNT_OF(mbufs));
    rte_pktmbuf_free_bulk(mbufs + 1, COUNT_OF(mbufs) - 1);

    unsigned spare = pool_spare(pool);

    assert_in_range(pool->size - spare, 2, 300);
    rte_pktmbuf_free(rte_pktmbuf_alloc(pool));
    assert_int_equal(pool_spare(pool), spare);
    engine_unlock(engine);
    rte_pktmbuf_free(mbufs[0]);
    assert_int_equal(pool_spare(pool), spare + 1);
}

TEST(a_holder_that_never_comes_back_fails_the_instance)
{
    assert_true(engine_try_lock(engine, clock_now()));
    assert_int_equal(engine_lock(engine), -ENETDOWN);
    assert_true(shared->failed);
    engine_unlock(engine);
}

UNIT_SUITE(lock)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_holder_polls_for_a_receiver_that_it_has_kept_out,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(
            a_sender_yields_the_lock_to_a_waiting_thread_which_then_sends_for_it, rig_set_up,
            rig_tear_down),
        cmocka_unit_test_setup_teardown(
            the_holder_allocates_through_the_engines_cache_and_nobody_else_does, rig_set_up,
            rig_tear_down),
        cmocka_unit_test_setup_teardown(a_holder_that_never_comes_back_fails_the_instance,
                                        rig_set_up, rig_tear_down),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
