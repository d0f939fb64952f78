/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/unit/rig.h"

#include <rte_random.h>

static struct sock *sock;

static int set_up(void **state)
{
    rte_srand(1);
    rig_set_up(state);
    sock = open_sock(0, 9);
    for (unsigned peer = PEER; peer <= PEER + 1; peer++)
        inject_arp(ARP_REQUEST, peer, peer, US);
    discard_frames();
    return 0;
}

static uint16_t id_sent_to(unsigned peer, bool in_fragments)
{
    struct udp_frame frame;

    queue_datagrams(sock, host(peer), 1, 1);
    if (in_fragments)
        rte_pktmbuf_append(queue_peek(&sock->tx), DEFAULT_MTU);
    engine_transmit(engine);
    assert_true(take_frame(&frame));
    assert_int_equal(discard_frames(), in_fragments);
    return ntohs(frame.ip.id);
}

TEST(a_peer_sees_nothing_of_what_goes_to_another)
{
    uint16_t first = id_sent_to(PEER, false);

    assert_true((uint16_t)(id_sent_to(PEER + 1, false) - first) > 10);
    assert_int_equal(id_sent_to(PEER, false), (uint16_t)(first + 1));
}

TEST(the_ids_of_fragments_take_no_steady_step_and_repeat_as_late_as_can_be)
{
    static bool has_id[UINT16_MAX + 1];
    static uint16_t steps[UINT16_MAX + 1];
    uint16_t last = 0;

    for (unsigned i = 0; i <= UINT16_MAX; i++) {
        uint16_t id = id_sent_to(PEER, true);

        assert_false(has_id[id]);
        assert_true(++steps[(uint16_t)(id - last)] < 20);
        has_id[last = id] = true;
        if (i % 100 == 0)
            id_sent_to(PEER + 1, true);
    }
}

UNIT_SUITE(ip_id)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_peer_sees_nothing_of_what_goes_to_another, set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(
            the_ids_of_fragments_take_no_steady_step_and_repeat_as_late_as_can_be, set_up,
            rig_tear_down),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
