/* SPDX-License-Identifier: BSD-3-Clause */
/* UDP_GRO gathers a burst's datagrams, and UDP_SEGMENT splits a sender's. */
#include "tests/unit/traffic.h"

#define TO_US BETWEEN(PEERS4, OURS4)

static struct sock *open_gatherer(unsigned index, uint16_t port)
{
    struct sock *sock = open_dual_sock(index, port);

    sock->flags |= FLAG_GRO;
    return sock;
}

static void add(struct envelope envelope, uint16_t from_port, uint16_t to_port, size_t length)
{
    struct frame frame = datagram_frame(envelope, from_port, to_port, length);

    stage(frame.bytes, frame.length, 0);
}

/* A segment size of zero: a single datagram. */
static void expect_merged(struct sock *sock, size_t length, size_t segment_size)
{
    struct rte_mbuf *mbuf = queue_pop(&sock->rx);
    size_t step = segment_size ? segment_size : length;

    assert_non_null(mbuf);
    rte_mbuf_sanity_check(mbuf, 1);
    assert_int_equal(mbuf->pkt_len, length);
    assert_int_equal(packet_of(mbuf)->flags & PACKET_SEGMENTED ? mbuf->tso_segsz : 0, segment_size);
    for (size_t at = 0; at < length; at += step) {
        struct rte_mbuf *segment = packet_copy(mbuf, (uint32_t)at, (uint32_t)step);

        assert_pattern(segment, RTE_MIN(step, length - at));
        rte_pktmbuf_free(segment);
    }
    rte_pktmbuf_free(mbuf);
}

TEST(a_shorter_datagram_ends_a_train_and_a_longer_starts_one)
{
    static const size_t lengths[] = {100, 100, 100, 40, 40, 41, 41, 0, 0, 7};
    struct sock *sock = open_gatherer(0, PORT);

    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        add(TO_US, PEER_PORT, PORT, lengths[i]);
    advance_ms(0);
    expect_merged(sock, 340, 100);
    expect_merged(sock, 40, 0);
    expect_merged(sock, 82, 41);
    expect_merged(sock, 0, 0);
    expect_merged(sock, 0, 0);
    expect_merged(sock, 7, 0);
}

TEST(datagrams_that_differ_in_what_the_receiver_can_see_stay_apart)
{
    static const struct envelope others[] = {
        {.from = "192.0.2.3", .to = OURS4},
        {.from = PEERS4, .to = "192.0.2.255"},
        {.from = PEERS4, .to = OURS4, .ttl = 9},
        {.from = PEERS4, .to = OURS4, .tos = 1},
    };
    struct sock *sock = open_gatherer(0, PORT);

    for (size_t i = 0; i < COUNT_OF(others); i++) {
        add(others[i], PEER_PORT, PORT, 10);
        add(TO_US, PEER_PORT, PORT, 10);
    }
    add(TO_US, PEER_PORT + 1, PORT, 10);
    advance_ms(0);
    assert_int_equal(queue_length(&sock->rx), 2 * COUNT_OF(others) + 1);
}

TEST(each_socket_gets_its_own_and_as_it_asked)
{
    struct sock *first = open_gatherer(0, PORT);
    struct sock *second = open_gatherer(1, PORT + 1);
    struct sock *plain = open_dual_sock(2, PORT + 2);

    for (unsigned i = 0; i < 6; i++)
        add(BETWEEN(PEERS6, OURS6), PEER_PORT, (uint16_t)(PORT + i / 2), 10);
    advance_ms(0);
    expect_merged(first, 20, 10);
    expect_merged(second, 20, 10);
    expect_merged(plain, 10, 0);
    expect_merged(plain, 10, 0);
}

TEST(a_full_socket_drops_a_whole_gro_datagram)
{
    struct sock *sock = open_gatherer(0, PORT);

    sock->rx.limit = 1;
    give_datagram(TO_US, 10);
    add(TO_US, PEER_PORT, PORT, 10);
    add(TO_US, PEER_PORT, PORT, 10);
    advance_ms(0);
    expect_drops(DROP_SOCKET_FULL, 1);
    expect_merged(sock, 10, 0);
}

TEST(each_segment_leaves_as_a_datagram_of_its_own)
{
    enum { SIZE = 251, LENGTH = 2 * SIZE + 9 }; /* the pattern starts again with each */
    struct sock *sock = open_sock(0, PORT);

    for (enum ip_family family = 0; family < FAMILY_COUNT; family++) {
        queue_datagrams(sock, address(peers[family]), htons(PORT), 1);

        struct rte_mbuf *mbuf = queue_pop(&sock->tx);

        fill_pattern((uint8_t *)rte_pktmbuf_append(mbuf, LENGTH), 0, LENGTH);
        packet_set_segment_size(mbuf, SIZE);
        queue_push(&sock->tx, &mbuf, 1, queue_room(&sock->tx), INT64_MAX, packet_length, NULL);
        advance_ms(0);
        for (size_t at = 0; at < LENGTH; at += SIZE) {
            size_t length = RTE_MIN((size_t)SIZE, LENGTH - at);
            struct frame alone =
                datagram_frame(BETWEEN(ours[family], peers[family]), PORT, 0, length);
            struct sent sent = take_sent();

            assert_int_equal(sent.length, sizeof(struct udp_header) + length);
            assert_memory_equal(sent.payload, alone.bytes + alone.length - sent.length,
                                sent.length);
        }
    }
}

UNIT_SUITE(gro)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(a_shorter_datagram_ends_a_train_and_a_longer_starts_one),
        SITE_TEST(datagrams_that_differ_in_what_the_receiver_can_see_stay_apart),
        SITE_TEST(each_socket_gets_its_own_and_as_it_asked),
        SITE_TEST(a_full_socket_drops_a_whole_gro_datagram),
        SITE_TEST(each_segment_leaves_as_a_datagram_of_its_own),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
