/* SPDX-License-Identifier: BSD-3-Clause */
/* ICMP errors: those that we send, their rate, and what those that we get mean to a socket. */
#include "poller/net/errors.h"
#include "tests/unit/traffic.h"

TEST(a_closed_port_is_refused_with_a_quote_that_fits_every_link)
{
    static const struct {
        enum ip_family family;
        size_t length;
        size_t quoted;
    } cases[] = {{FAMILY_IPV4, 5, 33},
                 {FAMILY_IPV4, 1400, 548},
                 {FAMILY_IPV6, 5, 53},
                 {FAMILY_IPV6, 1400, 1232}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        enum ip_family family = cases[i].family;
        struct frame frame =
            datagram_frame(BETWEEN(peers[family], ours[family]), PEER_PORT, PORT, cases[i].length);

        give(frame);
        expect_drops(DROP_NO_SOCKET, 1);

        struct sent error = take_sent();

        assert_address(error.from, ours[family]);
        assert_address(error.to, peers[family]);
        assert_memory_equal(error.payload, family == FAMILY_IPV4 ? "\3\3" : "\1\4", 2);
        assert_int_equal(error.length, 8 + cases[i].quoted);
        assert_memory_equal(error.payload + 8, frame.bytes + IP_AT, cases[i].quoted);
    }
}

TEST(what_was_sent_to_many_is_not_refused)
{
    struct frame frame = datagram_frame(BETWEEN(PEERS4, OURS4), PEER_PORT, PORT, 5);

    memset(frame.bytes, 0xff, sizeof(struct mac_address));
    give(frame);
    give_datagram(BETWEEN(PEERS4, "192.0.2.255"), 5);
    give_datagram(BETWEEN(PEERS4, "224.0.0.1"), 5);
    give_datagram(BETWEEN(PEERS6, "ff02::1"), 5);
    expect_drops(DROP_NO_SOCKET, 4);
    assert_int_equal(discard_frames(), 0);
}

static unsigned refusals(const char *from, unsigned datagrams)
{
    for (unsigned i = 0; i < datagrams; i++)
        give_datagram(BETWEEN(from, OURS4), 5);
    expect_drops(DROP_NO_SOCKET, datagrams);
    return discard_frames();
}

TEST(a_host_gets_a_burst_and_then_one_a_second)
{
    shared->l4_switch.seed = 1; /* with which the two hosts have different buckets */
    assert_int_equal(refusals(PEERS4, 20), 6);
    assert_int_equal(refusals("192.0.2.3", 20), 6);
    advance_ms(900);
    assert_int_equal(refusals(PEERS4, 20), 0);
    advance_ms(200);
    assert_int_equal(refusals(PEERS4, 20), 1);
    advance_ms(60000);
    assert_int_equal(refusals(PEERS4, 20), 6);
}

static unsigned refusals_to_many(void)
{
    unsigned count = 0;

    for (unsigned i = 2; i < 202; i++) {
        char from[32];

        snprintf(from, sizeof(from), "192.0.2.%u", i);
        count += refusals(from, 1);
    }
    return count;
}

TEST(all_hosts_together_get_a_burst_and_then_one_a_millisecond)
{
    assert_int_equal(refusals_to_many(), 50);
    advance_ms(10);
    assert_in_range(refusals_to_many(), 9, 10);
}

static struct sock *connected_to(const char *peer)
{
    struct sock *sock = open_dual_sock(0, PORT);

    switch_remove(&shared->l4_switch, &sock->binding);
    sock->binding.remote = (struct endpoint){address(peer), htons(PEER_PORT)};
    switch_readdress(
        &shared->l4_switch, &sock->binding,
        &(struct ip_address[]){address(OURS4), address(OURS6)}[strchr(peer, ':') != NULL]);
    switch_insert(&shared->l4_switch, &sock->binding);
    return sock;
}

TEST(a_connected_socket_hears_of_hard_errors_only)
{
    struct sock *sock = connected_to(PEERS4);

    give(error_frame(ICMP_TYPE_UNREACHABLE, 1, 0, PEERS4));
    give(error_frame(ICMP_TYPE_TIME_EXCEEDED, 0, 0, PEERS4));
    assert_int_equal(sock->error, 0);
    give(error_frame(ICMP_TYPE_UNREACHABLE, 3, 0, "192.0.2.3"));
    expect_drops(DROP_ICMP_IGNORED, 1);
    give(error_frame(ICMP_TYPE_UNREACHABLE, 3, 0, PEERS4));
    assert_int_equal(sock->error, ECONNREFUSED);
    assert_int_equal(sock->error_count, 0);
}

TEST(an_unconnected_socket_hears_of_errors_only_if_it_asks)
{
    static const struct {
        const char *to;
        uint8_t type;
        uint8_t code;
        int number;
    } cases[] = {
        {PEERS4, 3, 0, ENETUNREACH},   {PEERS4, 3, 3, ECONNREFUSED}, {PEERS4, 3, 15, EHOSTUNREACH},
        {PEERS4, 11, 0, EHOSTUNREACH}, {PEERS4, 12, 0, EPROTO},      {PEERS6, 1, 1, EACCES},
        {PEERS6, 1, 4, ECONNREFUSED},  {PEERS6, 1, 7, EPROTO},       {PEERS6, 3, 0, EHOSTUNREACH},
        {PEERS6, 100, 0, EPROTO},
    };
    struct sock *sock = open_dual_sock(0, PORT);

    give(error_frame(ICMP6_TYPE_UNREACHABLE, 4, 0, PEERS6));
    assert_int_equal(sock->error, 0);
    sock->flags |= FLAG_IP_RECVERR | FLAG_IPV6_RECVERR;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        give(error_frame(cases[i].type, cases[i].code, 0, cases[i].to));
        assert_int_equal(sock->error, cases[i].number);

        struct rte_mbuf *entry = errors_take(engine, sock);

        assert_address(rte_pktmbuf_mtod(entry, struct extended_error *)->to.address, cases[i].to);
        packet_pull(entry, sizeof(struct extended_error));
        assert_pattern(entry, 20);
        rte_pktmbuf_free(entry);
        assert_int_equal(sock->error, 0);
    }
}

TEST(an_error_without_a_whole_udp_header_is_ignored)
{
    open_dual_sock(0, PORT);
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++) {
        struct frame whole = error_frame(3, 0, 0, peers[family]);
        size_t header = family == FAMILY_IPV4 ? 20 : 40;
        struct icmp_header *message = (void *)(whole.bytes + IP_AT + header);

        message->checksum = 0;
        for (size_t quoted = 0; quoted <= header + 8; quoted++) {
            give(icmp_frame(BETWEEN(peers[family], ours[family]), message, 8 + quoted));
            expect_drops(DROP_ICMP_IGNORED, quoted < header + 8);
        }
    }
}

TEST(the_error_queue_is_bounded_by_the_receive_buffer)
{
    struct sock *sock = open_dual_sock(0, PORT);

    sock->flags |= FLAG_IP_RECVERR;
    sock->rx.limit = 4 * QUEUE_BUFFER_CHARGE;
    for (unsigned i = 0; i < 10; i++)
        give(error_frame(ICMP_TYPE_UNREACHABLE, 3, 0, PEERS4));
    expect_drops(DROP_SOCKET_FULL, 6);
    errors_purge(engine, sock);
    expect_drops(DROP_SOCKET_CLOSED, 4);
}

UNIT_SUITE(icmp_error)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(a_closed_port_is_refused_with_a_quote_that_fits_every_link),
        SITE_TEST(what_was_sent_to_many_is_not_refused),
        SITE_TEST(a_host_gets_a_burst_and_then_one_a_second),
        SITE_TEST(all_hosts_together_get_a_burst_and_then_one_a_millisecond),
        SITE_TEST(a_connected_socket_hears_of_hard_errors_only),
        SITE_TEST(an_unconnected_socket_hears_of_errors_only_if_it_asks),
        SITE_TEST(an_error_without_a_whole_udp_header_is_ignored),
        SITE_TEST(the_error_queue_is_bounded_by_the_receive_buffer),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
