/* SPDX-License-Identifier: BSD-3-Clause */
/* Output: routes, ARP and its ageing, and a port that is full or down. */
#include "tests/unit/rig.h"

#include <rte_ethdev.h>

static void assert_arp(enum arp_operation operation, unsigned target)
{
    struct udp_frame frame;
    struct arp_message message = {0};
    struct ip_address expected = host(target);

    assert_true(take_frame(&frame));
    assert_int_equal(frame.ethernet.type, htons(ETHER_TYPE_ARP));
    assert_true(arp_parse(&frame.ip, ARP_LENGTH, &message));
    assert_int_equal(message.operation, operation);
    assert_int_equal(message.sender_mac.bytes[5], US);
    assert_true(ip_equal(&message.target, &expected));
}

static void assert_datagram(unsigned mac, uint16_t tag)
{
    struct udp_frame frame;

    assert_true(take_frame(&frame));
    assert_int_equal(frame.ethernet.type, htons(ETHER_TYPE_IPV4));
    assert_int_equal(frame.ethernet.destination.bytes[5], mac);
    assert_int_equal(frame.udp.source_port, tag);
}

static void send_to(struct sock *sock, unsigned peer, uint16_t tag, unsigned count)
{
    queue_datagrams(sock, host(peer), tag, count);
    advance_ms(0);
}

/* A socket, and PEER resolved. */
static struct sock *acquainted(void)
{
    inject_arp(ARP_REQUEST, PEER, PEER, US);
    assert_arp(ARP_REPLY, PEER);
    return open_sock(0, 9);
}

TEST(the_longest_prefix_wins_and_then_the_gateway)
{
    struct interface wide = {.addresses = {{host(1000), 16}}, .address_count = 1};
    struct ip_address far = ip_from_v4(inet_addr("203.0.113.1"));
    struct ip_address near = host(PEER);
    struct ip_address wider = host(2000);
    struct ip_address gateway = host(1001);
    struct route route;

    assert_int_equal(route_to(far, &route), -ENETUNREACH);
    interface_table_add(&shared->interfaces, &wide);
    interface_table_add_route(&shared->interfaces,
                              &(struct route_entry){{ip_any(FAMILY_IPV4), 0}, gateway, 1, false});
    assert_int_equal(route_to(near, &route), 0);
    assert_int_equal(route.interface, 0);
    assert_int_equal(route_to(wider, &route), 0);
    assert_true(route.interface == 1 && ip_equal(&route.next_hop, &wider));
    assert_int_equal(route_to(far, &route), 0);
    assert_true(ip_equal(&route.next_hop, &gateway));
    assert_true(ip_equal(&route.source, &wide.addresses[0].address));
}

TEST(a_link_that_comes_up_is_told_of_us_and_gets_what_waited)
{
    struct sock *sock = open_sock(0, 9);

    shared->ports[0].link = LINK_STARTING;
    send_to(sock, PEER, 1, 1);
    advance_ms(5000);
    assert_int_equal(discard_frames(), 0);
    engine_set_link(engine, 0, true);
    assert_arp(ARP_REQUEST, US);
    assert_arp(ARP_REQUEST, PEER);
    inject_arp(ARP_REPLY, PEER, PEER, US);
    assert_datagram(PEER, 1);
}

TEST(a_burst_to_a_new_peer_waits_in_order)
{
    struct sock *sock = open_sock(0, 9);

    for (uint16_t tag = 0; tag < 400; tag++)
        send_to(sock, PEER, tag, 1);
    assert_arp(ARP_REQUEST, PEER);
    assert_int_equal(discard_frames(), 0);
    inject_arp(ARP_REPLY, PEER, PEER, US);
    advance_ms(0);
    for (uint16_t tag = 0; tag < 400; tag++)
        assert_datagram(PEER, tag);
}

TEST(a_silent_peer_is_asked_three_times_and_soon_blocks_nobody)
{
    struct sock *sock = acquainted();

    send_to(sock, 9, 1, NEIGHBOUR_MAX_HELD + 10);
    send_to(sock, PEER, 2, 1);
    assert_arp(ARP_REQUEST, 9);
    advance_ms(NEIGHBOUR_PATIENCE_MS);
    expect_drops(DROP_NEIGHBOUR_BACKLOG, 10);
    assert_datagram(PEER, 2);

    advance_ms(3000);
    assert_arp(ARP_REQUEST, 9);
    assert_arp(ARP_REQUEST, 9);
    assert_int_equal(discard_frames(), 0);
    expect_drops(DROP_NEIGHBOUR_SILENT, NEIGHBOUR_MAX_HELD);

    /* The second time it holds nobody up at all. */
    send_to(sock, 9, 1, NEIGHBOUR_MAX_HELD + 1);
    expect_drops(DROP_NEIGHBOUR_BACKLOG, 1);
}

TEST(dead_peers_leave_room_for_a_first_datagram)
{
    struct sock *sock = open_sock(0, 9);

    for (unsigned dead = 10; dead < 16; dead++) {
        send_to(sock, dead, 1, NEIGHBOUR_MAX_HELD);
        advance_ms(NEIGHBOUR_PATIENCE_MS);
    }
    engine->drops.count[DROP_NEIGHBOUR_BACKLOG] = 0;
    send_to(sock, PEER, 2, 1);
    advance_ms(NEIGHBOUR_PATIENCE_MS);
    discard_frames();
    inject_arp(ARP_REPLY, PEER, PEER, US);
    assert_datagram(PEER, 2);
}

TEST(a_stale_neighbour_is_used_while_it_is_checked)
{
    struct sock *sock = acquainted();

    advance_ms(NEIGHBOUR_REACHABLE_MS - 1);
    send_to(sock, PEER, 1, 1);
    assert_datagram(PEER, 1);
    advance_ms(1);
    send_to(sock, PEER, 2, 1);
    assert_arp(ARP_REQUEST, PEER);
    assert_datagram(PEER, 2);

    inject_arp(ARP_REPLY, PEER, 77, US);
    advance_ms(5000);
    send_to(sock, PEER, 3, 1);
    assert_datagram(77, 3);
}

TEST(an_unused_neighbour_is_forgotten)
{
    struct sock *sock = acquainted();

    advance_ms(NEIGHBOUR_FORGET_MS + TIMER_PERIOD_MS);
    send_to(sock, PEER, 1, 1);
    assert_arp(ARP_REQUEST, PEER);
    assert_int_equal(discard_frames(), 0);
}

TEST(an_announcement_updates_a_neighbour_and_adds_none)
{
    struct sock *sock = acquainted();

    inject_arp(ARP_REQUEST, PEER, 77, PEER);
    send_to(sock, PEER, 1, 1);
    assert_datagram(77, 1);
    inject_arp(ARP_REQUEST, 9, 9, 9);
    send_to(sock, 9, 2, 1);
    assert_arp(ARP_REQUEST, 9);
    inject_arp(ARP_REQUEST, 8, 8, 7);
    expect_drops(DROP_ARP_OTHER_HOST, 1);
    inject_arp(ARP_REQUEST, US, 9, US);
    expect_drops(DROP_ARP_CONFLICT, 1);
    assert_int_equal(discard_frames(), 0);
}

TEST(a_full_table_makes_room_unless_all_are_awaited)
{
    struct sock *sock = open_sock(0, 9);

    shared->interfaces.entries[0].addresses[0].length = 8;
    shared->interfaces.routes[0].prefix.length = 8;
    for (unsigned i = 0; i < 2 * MAX_NEIGHBOURS; i++) {
        inject_arp(ARP_REQUEST, 5000 + i, PEER, US);
        assert_int_equal(discard_frames(), 1);
    }
    for (unsigned i = 0; i < MAX_NEIGHBOURS; i++) {
        send_to(sock, 1000 + i, 1, 1);
        assert_arp(ARP_REQUEST, 1000 + i);
    }
    send_to(sock, PEER, 1, 1);
    expect_drops(DROP_NEIGHBOUR_TABLE, 1);
}

static void fill_the_port(struct sock *sock)
{
    while (queue_length(&sock->tx) == 0)
        send_to(sock, PEER, 0, 1);
}

TEST(a_full_port_holds_senders_back_and_then_serves_them_round_robin)
{
    struct sock *first = acquainted();
    unsigned served[3] = {0};
    struct udp_frame frame;

    fill_the_port(first);
    send_to(first, PEER, 1, 400);
    send_to(open_sock(1, 10), PEER, 2, 400);
    assert_true(engine_has_backlog(engine));

    /* The wire takes one frame at a time. */
    while (served[1] + served[2] < 400 && take_frame(&frame)) {
        served[frame.udp.source_port % 3]++;
        advance_ms(0);
    }
    assert_in_range(served[1], 150, 250);
    while (take_frame(&frame)) {
        served[frame.udp.source_port % 3]++;
        advance_ms(0);
    }
    assert_int_equal(served[1], 400);
    assert_int_equal(served[2], 400);
}

TEST(arp_gets_a_bounded_place_in_a_full_port)
{
    fill_the_port(acquainted());
    for (unsigned i = 0; i < PORT_BACKLOG_FOR_LINK; i++)
        inject_arp(ARP_REQUEST, PEER, PEER, US);
    expect_drops(DROP_PORT_FULL, BURST);
}

TEST(a_link_that_goes_down_frees_its_senders)
{
    struct sock *sock = acquainted();

    fill_the_port(sock);
    engine_set_link(engine, 0, false);
    assert_false(engine_has_backlog(engine));
    expect_drops(DROP_LINK_DOWN, BURST + 1);
    assert_int_equal(engine->ports[0].counters.tx_packets, WIRE_SLOTS + 1);
}

static uint16_t refuse_all(void *queue, struct rte_mbuf **frames, uint16_t count)
{
    (void)queue;
    (void)frames;
    (void)count;
    return 0;
}

TEST(a_frame_that_the_driver_refuses_is_dropped)
{
    struct sock *sock = acquainted();
    eth_tx_prep_t *prepare = &rte_eth_fp_ops[shared->ports[0].id].tx_pkt_prepare;
    eth_tx_prep_t real = *prepare;

    shared->ports[0].needs_prepare = true;
    *prepare = refuse_all;
    send_to(sock, PEER, 1, 1);
    *prepare = real;
    expect_drops(DROP_PORT_REFUSED, 1);
}

UNIT_SUITE(output)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_longest_prefix_wins_and_then_the_gateway, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(a_link_that_comes_up_is_told_of_us_and_gets_what_waited,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(a_burst_to_a_new_peer_waits_in_order, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(a_silent_peer_is_asked_three_times_and_soon_blocks_nobody,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(dead_peers_leave_room_for_a_first_datagram, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(a_stale_neighbour_is_used_while_it_is_checked, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(an_unused_neighbour_is_forgotten, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(an_announcement_updates_a_neighbour_and_adds_none,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(a_full_table_makes_room_unless_all_are_awaited, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(
            a_full_port_holds_senders_back_and_then_serves_them_round_robin, rig_set_up,
            rig_tear_down),
        cmocka_unit_test_setup_teardown(arp_gets_a_bounded_place_in_a_full_port, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(a_link_that_goes_down_frees_its_senders, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(a_frame_that_the_driver_refuses_is_dropped, rig_set_up,
                                        rig_tear_down),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
