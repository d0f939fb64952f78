/* SPDX-License-Identifier: BSD-3-Clause */
/* The engine's lock: who gets it, and what its holder does for those who do not. */
#include "tests/unit/rig.h"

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

TEST(a_sender_gives_way_to_a_waiting_thread_which_then_sends_for_it)
{
    struct sock *sock = open_sock(0, PORT);

    engine->now = clock_now();
    inject_arp(ARP_REQUEST, PEER, PEER, US);
    discard_frames();
    engine->lock_wanted++;
    assert_false(engine_try_lock(engine, clock_now()));
    queue_datagrams(sock, host(PEER), 1, 3);
    engine_flush(engine, clock_now());
    assert_int_equal(queue_length(&sock->tx), 3);
    engine->lock_wanted--;
    assert_true(engine_lock(engine));
    engine_unlock(engine);
    assert_int_equal(queue_length(&sock->tx), 0);
    assert_int_equal(discard_frames(), 3);
}

TEST(a_holder_that_never_comes_back_fails_the_instance)
{
    assert_true(engine_try_lock(engine, clock_now()));
    assert_false(engine_lock(engine));
    assert_true(shared->failed);
    engine_unlock(engine);
}

UNIT_SUITE(lock)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_holder_polls_for_a_receiver_that_it_has_kept_out,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(
            a_sender_gives_way_to_a_waiting_thread_which_then_sends_for_it, rig_set_up,
            rig_tear_down),
        cmocka_unit_test_setup_teardown(a_holder_that_never_comes_back_fails_the_instance,
                                        rig_set_up, rig_tear_down),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
