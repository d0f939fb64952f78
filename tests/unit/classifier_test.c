/* SPDX-License-Identifier: BSD-3-Clause */
/* Steering, slices toward a socket and a port, and overflow, in the engine. */
#include "poller/engine/policy.h"
#include "poller/qos/classifier.h"
#include "tests/unit/users.h"

#include <udpdk/udpdk.h>
#include <unistd.h>

enum { TEIDS = 128 };

static struct sock *join_group(unsigned index, int by)
{
    struct sock *sock = open_sock(index, (uint16_t)(100 + index));
    uint64_t now = engine->now;

    assert_int_equal(classifiers_provide(shared), 0);
    engine->now = now;
    switch_unbind(&shared->l4_switch, &sock->binding);
    sock->binding.reuse_port = true;
    sock->settings.steering = by;
    switch_bind(&shared->l4_switch, &sock->binding, &(struct endpoint){ip_from_v4(0), htons(GTPU)},
                0);
    indirs_follow_port(shared, htons(GTPU));
    engine_step(engine, STEP_ONCE);
    return sock;
}

static void give_round(uint32_t round)
{
    for (uint32_t teid = 0; teid < TEIDS; teid++)
        give(in_gtpu(teid, user_frame(80, 0, round * TEIDS + teid)));
}

static uint32_t rounds_read[TEIDS];

/* Each TEID's must come in order, whichever socket has them. Returns how many. */
static unsigned read_all(struct sock *sock)
{
    unsigned count = 0;

    for (long number; (number = read_number(sock)) >= 0; count++)
        assert_int_equal(number / TEIDS, rounds_read[number % TEIDS]++);
    return count;
}

static void join_under_load(void)
{
    struct sock *first = join_group(0, UDPDK_STEER_TEID);

    memset(rounds_read, 0, sizeof(rounds_read));
    give_round(0);

    struct sock *second = join_group(1, 0);

    give_round(1);
    assert_true(read_all(second) <= TEIDS);

    unsigned count = read_all(first) + read_all(second);

    give_round(2);
    assert_in_range(read_all(second), TEIDS * 4 / 10, TEIDS * 6 / 10);
    assert_true(count + read_all(first) >= TEIDS);
    for (unsigned teid = 0; teid < TEIDS; teid++)
        assert_int_equal(rounds_read[teid], 3);
}

TEST(a_socket_that_joins_gets_its_flows_once_their_last_owner_is_done_with_them)
{
    join_under_load();
}

TEST(the_same_holds_for_what_waits_in_slices)
{
    change(POLICY_SLICE_ADD, "a");
    join_under_load();
}

TEST(a_socket_that_closes_hands_on_what_it_has_not_read)
{
    struct sock *members[] = {join_group(0, UDPDK_STEER_TEID), join_group(1, 0), join_group(2, 0)};

    memset(rounds_read, 0, sizeof(rounds_read));
    give_round(0);
    classifiers_forget_sock(shared, members[0]);
    switch_unbind(&shared->l4_switch, &members[0]->binding);
    indirs_follow_port(shared, htons(GTPU));
    give_round(1);
    assert_int_equal(read_all(members[1]) + read_all(members[2]), 2 * TEIDS);
}

TEST(the_same_holds_for_more_than_the_pool_has_buffers)
{
    enum { ROUNDS = 400 };
    struct sock *members[] = {join_group(0, UDPDK_STEER_TEID), join_group(1, 0), join_group(2, 0)};

    spill_memory_attach(spill_memory_create(&shared->spill_memory, UINT64_MAX));
    memset(rounds_read, 0, sizeof(rounds_read));
    for (unsigned i = 0; i < RTE_DIM(members); i++)
        members[i]->rx.limit = INT_MAX;
    for (uint32_t round = 0; round < ROUNDS; round++)
        give_round(round);
    assert_true(queue_length(&members[0]->rx) > pool->size);
    classifiers_forget_sock(shared, members[0]);
    switch_unbind(&shared->l4_switch, &members[0]->binding);
    indirs_follow_port(shared, htons(GTPU));
    give_round(ROUNDS);
    assert_int_equal(read_all(members[1]) + read_all(members[2]), (ROUNDS + 1) * TEIDS);
    advance_ms(10000);
    close(spill_memory_detach());
}

TEST(a_heavy_flow_keeps_its_socket_and_loses_its_neighbours)
{
    struct sock *members[] = {join_group(0, UDPDK_STEER_INNER), join_group(1, 0)};
    int owner = -1;
    unsigned neighbours = 0;

    for (uint32_t i = 0; i < 4000; i++) {
        give(in_gtpu(7, user_frame(i % 4 ? 1 : (uint16_t)(2 + i / 4 % 50), 0, i % 4 != 0)));
        for (int k = 0; k < 2; k++) {
            long is_heavy = read_number(members[k]);

            assert_true(is_heavy < 1 || owner < 0 || owner == k);
            owner = is_heavy == 1 ? k : owner;
            neighbours += is_heavy == 0 && owner == k;
        }
        if (i == 2000) {
            assert_true(neighbours > 100);
            advance_ms(TIMER_PERIOD_MS);
            neighbours = 0;
        }
    }
    assert_int_equal(neighbours, 0);
}

TEST(every_socket_of_a_large_group_gets_flows)
{
    enum { MEMBERS = 300, FLOWS = 4096 };
    struct sock *members[MEMBERS];
    unsigned total = 0;

    for (unsigned i = 0; i < MEMBERS; i++)
        members[i] = join_group(i, UDPDK_STEER_TEID);
    for (uint32_t teid = 0; teid < FLOWS; teid++)
        give(in_gtpu(teid, user_frame(80, 0, teid)));
    for (unsigned i = 0; i < MEMBERS; i++) {
        unsigned count = 0;

        while (read_number(members[i]) >= 0)
            count++;
        assert_in_range(count, 1, 2 * FLOWS / MEMBERS);
        total += count;
    }
    assert_int_equal(total, FLOWS);
}

TEST(a_rule_names_a_socket_of_the_group)
{
    struct sock *members[] = {join_group(0, 0), join_group(1, 0), join_group(2, 0)};

    change(POLICY_RULE_LOAD, "teid=0 socket=2\nteid=1 socket=0\nteid=2 socket=1\nteid=3 socket=3");
    for (uint32_t teid = 0; teid < 3; teid++) {
        give(in_gtpu(teid, user_frame(80, 0, teid)));
        assert_int_equal(read_number(members[(teid + 2) % 3]), teid);
    }
    give(in_gtpu(3, user_frame(80, 0, 3)));
    assert_int_equal(read_number(members[0]) + read_number(members[1]) + read_number(members[2]),
                     1);
}

TEST(an_urgent_packet_passes_a_flood_that_its_socket_cannot_take)
{
    struct sock *sock = open_sock(0, GTPU);
    int place = 0;

    change(POLICY_SLICE_ADD, "urgent priority=1");
    change(POLICY_RULE_ADD, "teid=2 slice=urgent");
    for (unsigned i = 0; i < 3000; i++)
        give(in_gtpu(1, user_frame(80, 0, 0)));
    give(in_gtpu(1, user_frame(80, 46, 1)));
    give(in_gtpu(2, user_frame(80, 0, 2)));
    expect_drops(DROP_SLICE_FULL, 3002 - SCHED_QUEUE_BUFFERS - queue_length(&sock->rx));
    while (read_number(sock) != 2)
        assert_true(++place <= 2);
    assert_int_equal(read_number(sock), 1);
}

TEST(an_urgent_packet_passes_those_that_wait_for_a_limited_port)
{
    struct sock *sock = open_sock(0, GTPU);
    struct udp_frame frame;

    shared->policy.port_paces[0].cost = pace_cost(66 * 8 * 1000); /* one of these a millisecond */
    change(POLICY_SLICE_ADD, "urgent priority=1");
    change(POLICY_RULE_LOAD, "src_port=0x202 slice=urgent set_dscp=46\nsrc_port=0x303 drop");
    queue_datagrams(sock, host(PEER), 0x101, 200);
    for (int ms = 0; ms < 100; ms++)
        advance_ms(1);
    assert_in_range(discard_frames(), 100, 105);
    queue_datagrams(sock, host(PEER), 0x303, 1);
    queue_datagrams(sock, host(PEER), 0x202, 1);
    advance_ms(0);
    advance_ms(1);
    assert_true(take_frame(&frame));
    assert_int_equal(frame.udp.source_port, 0x202);
    assert_int_equal(frame.ip.tos, 46 << 2);
    expect_drops(DROP_RULE, 1);
    for (int ms = 0; ms < 100; ms++)
        advance_ms(1);
}

/* As a sender that blocks, for as long as the port stands still. Returns how many it has sent. */
static unsigned flood(struct sock *sock, unsigned most)
{
    unsigned sent = 0;

    for (; sent < most && queue_has_room(&sock->tx); sent++) {
        queue_datagrams(sock, host(PEER), 0x101, 1);
        advance_ms(0);
    }
    return sent;
}

static unsigned drain_port(void)
{
    unsigned total = 0;

    shared->policy.port_paces[0] = (struct pace){0};
    advance_ms(1);
    for (unsigned count; (count = discard_frames()) > 0; advance_ms(1))
        total += count;
    return total;
}

static void stall_port_with_slices(void)
{
    change(POLICY_SLICE_ADD, "urgent priority=1");
    change(POLICY_RULE_ADD, "src_port=0x202 slice=urgent");
    shared->policy.port_paces[0] = (struct pace){pace_cost(66 * 8 * 1000), engine->now + 1};
}

TEST(a_full_port_holds_its_sender_back_and_lets_an_urgent_one_pass)
{
    struct sock *bulk = open_sock(0, GTPU);
    struct udp_frame frame;

    stall_port_with_slices();

    unsigned sent = flood(bulk, 2 * SCHED_QUEUE_BUFFERS);

    assert_false(queue_has_room(&bulk->tx));
    queue_datagrams(open_sock(1, VXLAN), host(PEER), 0x202, 100);
    advance_ms(0);
    for (int urgent = 0; urgent < 100;) {
        advance_ms(1);
        for (; urgent < 100 && take_frame(&frame); urgent++)
            assert_int_equal(frame.udp.source_port, 0x202);
    }
    assert_int_equal(drain_port(), sent);
}

TEST(a_forwarder_may_push_out_instead)
{
    struct sock *sock = open_sock(0, GTPU);
    struct udp_frame frame;

    stall_port_with_slices();
    sock->settings.pushes_out = true;
    assert_int_equal(flood(sock, 2 * SCHED_QUEUE_BUFFERS), 2 * SCHED_QUEUE_BUFFERS);
    queue_datagrams(sock, host(PEER), 0x202, 1);
    advance_ms(0);
    advance_ms(1);
    assert_true(take_frame(&frame));
    assert_int_equal(frame.udp.source_port, 0x202);
    expect_drops(DROP_SLICE_FULL, SCHED_QUEUE_BUFFERS);
    assert_int_equal(drain_port(), SCHED_QUEUE_BUFFERS);
}

TEST(sockets_that_are_not_read_leave_buffers_for_one_that_is)
{
    struct sock *read = open_sock(0, GTPU);

    change(POLICY_SLICE_ADD, "a");
    for (uint16_t port = 1; port <= 40; port++) {
        open_sock(port, port);
        for (unsigned i = 0; i < (port < 8 ? SCHED_QUEUE_BUFFERS : 200); i++)
            give(in_udp(BETWEEN(PEERS4, OURS4), port, "", 0, (const uint8_t *)&i, sizeof(i)));
    }
    assert_true(engine->drops.count[DROP_SLICE_FULL] > 0);
    engine->drops.count[DROP_SLICE_FULL] = 0;
    assert_int_equal(read_number(read), -1);
    for (uint32_t i = 0; i < 500; i++)
        give(in_gtpu(1, user_frame(80, 0, i)));
    for (long i = 0; i < 500; i++)
        assert_int_equal(read_number(read), i);
}

TEST(a_slice_above_its_maximum_takes_no_room_from_lower_ones)
{
    struct sock *sock = open_sock(0, GTPU);
    unsigned others = 0;

    change(POLICY_SLICE_ADD, "capped priority=7 max=100k");
    change(POLICY_RULE_ADD, "teid=2 slice=capped");
    for (uint32_t i = 0; i < 3000; i++)
        give(in_gtpu(i < 2500 ? 2 : 1, user_frame(80, 0, i >= 2500)));
    for (long number; (number = read_number(sock)) >= 0;)
        others += number == 1;
    assert_int_equal(others, 500);
    engine->drops.count[DROP_SLICE_FULL] = 0;
}

TEST(nothing_passes_what_still_waits_when_the_last_slice_has_gone)
{
    struct sock *sock = open_sock(0, GTPU);

    change(POLICY_SLICE_ADD, "a");
    for (uint32_t i = 0; i < 200; i++) {
        if (i == 100)
            change(POLICY_SLICE_DEL, "a");
        give(in_gtpu(1, user_frame(80, 0, i)));
    }
    for (long i = 0; i < 200; i++)
        assert_int_equal(read_number(sock), i);
    advance_ms(TIMER_PERIOD_MS);
    assert_false(engine->classifies_input || engine->classifies_output);
}

TEST(each_segment_of_a_send_meets_the_rules)
{
    struct {
        struct udp_header udp;
        uint8_t segments[3][8];
    } batch = {{.destination_port = htons(GTPU)},
               {{0x30, 0xff, [7] = 7}, {0x30, 0xff, [7] = 1}, {0x30, 0xff, [7] = 2}}};
    struct rte_mbuf *mbuf = mbuf_with(&batch, sizeof(batch));
    struct route route;

    change(POLICY_RULE_ADD, "dir=out teid=7 drop");
    assert_int_equal(route_to(host(PEER), &route), 0);
    *packet_of(mbuf) =
        (struct packet){.source = route.source, .destination = host(PEER), .protocol = IPPROTO_UDP};
    route_apply(&shared->interfaces, &route, packet_of(mbuf));
    packet_set_segment_size(mbuf, sizeof(batch.segments[0]));
    assert_int_equal(classify_output(engine, mbuf, false), 0);
    advance_ms(1);
    assert_int_equal(discard_frames(), 2);
    expect_drops(DROP_RULE, 1);
}

/* For a millisecond, in which the reader takes `taken`. Returns how many were passed on. */
static unsigned offer_16_flows(struct sock *sock, unsigned taken)
{
    unsigned passed_on = 0;

    for (uint16_t flow = 0; flow < 16; flow++)
        give(in_gtpu(flow < 8, user_frame(flow, 0, flow)));
    while (taken-- > 0)
        read_number(sock);
    advance_ms(1);
    for (uint8_t bytes[FRAME_ROOM]; take_bytes(bytes, sizeof(bytes)) > 0; passed_on++) {
        struct flow_key key;

        flow_key_of_frame(&key, bytes, sizeof(bytes));
        assert_true(key.has & KEY_GTPU && key.teid == 0 && key.outer.dscp == OVERFLOW_DSCP);
        assert_address(key.outer.source, PEERS4);
        assert_address(key.outer.destination, "192.0.2.3");
    }
    return passed_on;
}

TEST(what_has_no_priority_overflows_and_comes_home)
{
    struct sock *sock = open_sock(0, GTPU);
    unsigned passed_on = 0;

    change(POLICY_SLICE_ADD, "urgent priority=1");
    change(POLICY_RULE_ADD, "teid=1 slice=urgent");
    change(POLICY_OVERFLOW, "192.0.2.3");
    for (int ms = 0; ms < 1000; ms++)
        passed_on += offer_16_flows(sock, 12);
    assert_in_range(passed_on, 3000, 6000);
    for (int ms = 0; ms < 2000; ms++)
        passed_on = offer_16_flows(sock, 32) + (ms > 1800 ? passed_on : 0);
    assert_int_equal(passed_on, 0);
}

TEST(what_has_been_passed_on_is_not_passed_on_again)
{
    open_sock(0, PORT);
    change(POLICY_OVERFLOW, "192.0.2.3");
    for (unsigned i = 0; i < SCHED_QUEUE_BUFFERS + 10; i++)
        give_datagram((struct envelope){.from = PEERS4, .to = OURS4, .tos = OVERFLOW_DSCP << 2}, 9);
    assert_int_equal(discard_frames(), 0);
    expect_drops(DROP_SLICE_FULL, 8);
    assert_int_equal(try_change(POLICY_OVERFLOW, OURS4), -EINVAL);
}

UNIT_SUITE(classifier)
{
    const struct CMUnitTest tests[] = {
        POLICY_TEST(a_socket_that_joins_gets_its_flows_once_their_last_owner_is_done_with_them),
        POLICY_TEST(the_same_holds_for_what_waits_in_slices),
        POLICY_TEST(a_socket_that_closes_hands_on_what_it_has_not_read),
        POLICY_TEST(the_same_holds_for_more_than_the_pool_has_buffers),
        POLICY_TEST(a_heavy_flow_keeps_its_socket_and_loses_its_neighbours),
        POLICY_TEST(every_socket_of_a_large_group_gets_flows),
        POLICY_TEST(a_rule_names_a_socket_of_the_group),
        POLICY_TEST(an_urgent_packet_passes_a_flood_that_its_socket_cannot_take),
        POLICY_TEST(an_urgent_packet_passes_those_that_wait_for_a_limited_port),
        POLICY_TEST(a_full_port_holds_its_sender_back_and_lets_an_urgent_one_pass),
        POLICY_TEST(a_forwarder_may_push_out_instead),
        POLICY_TEST(sockets_that_are_not_read_leave_buffers_for_one_that_is),
        POLICY_TEST(a_slice_above_its_maximum_takes_no_room_from_lower_ones),
        POLICY_TEST(nothing_passes_what_still_waits_when_the_last_slice_has_gone),
        POLICY_TEST(each_segment_of_a_send_meets_the_rules),
        POLICY_TEST(what_has_no_priority_overflows_and_comes_home),
        POLICY_TEST(what_has_been_passed_on_is_not_passed_on_again),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
