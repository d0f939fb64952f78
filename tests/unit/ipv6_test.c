/* SPDX-License-Identifier: BSD-3-Clause */
/* IPv6 input: what is delivered, and under which reason the rest is dropped. */
#include "poller/net/errors.h"
#include "tests/unit/traffic.h"

#include <rte_random.h>

enum { PAYLOAD_AT = IP_AT + sizeof(struct ipv6_header) };

#define TO_US BETWEEN(PEERS6, OURS6)

static struct envelope extended(uint8_t first, const uint8_t *headers, size_t length)
{
    return (struct envelope){.from = PEERS6,
                             .to = OURS6,
                             .first_extension = first,
                             .extensions = headers,
                             .extensions_length = length};
}

TEST(a_datagram_arrives_without_padding_and_with_its_fields)
{
    struct sock *sock = open_dual_sock(0, PORT);
    struct frame frame = datagram_frame(
        (struct envelope){.from = PEERS6, .to = OURS6, .ttl = 9, .tos = 0xb9}, PEER_PORT, PORT, 5);

    frame.length += 7;
    give(frame);

    const struct packet *packet = packet_of(queue_peek(&sock->rx));

    assert_address(packet->source, PEERS6);
    assert_int_equal(packet->ttl, 9);
    assert_int_equal(packet->tos, 0xb9);
    assert_receives(sock, 5);
}

TEST(one_wrong_byte_is_a_named_drop)
{
    static const struct {
        size_t offset;
        uint8_t value;
        enum drop_reason reason;
    } cases[] = {
        {IP_AT, 0x40, DROP_IP_MALFORMED},
        {IP_AT + 5, 19, DROP_IP_MALFORMED},
        {IP_AT + 5, 17, DROP_UDP_MALFORMED},
        {IP_AT + 6, IPPROTO_TCP, DROP_IP_PROTOCOL},
        {IP_AT + 6, IPPROTO_IGMP, DROP_IP_PROTOCOL},
        {IP_AT + 6, IPPROTO_NONE, DROP_IP_PROTOCOL},
        {IP_AT + 6, IPPROTO_ICMPV6, DROP_ICMP_MALFORMED},
        {PAYLOAD_AT + 8, 0xff, DROP_UDP_CHECKSUM},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct frame frame = datagram_frame(TO_US, PEER_PORT, PORT, 10);

        frame.bytes[cases[i].offset] = cases[i].value;
        give(frame);
        expect_drops(cases[i].reason, 1);
    }
}

TEST(a_checksum_is_required)
{
    struct frame frame = datagram_frame(TO_US, PEER_PORT, PORT, 10);

    ((struct udp_header *)(frame.bytes + PAYLOAD_AT))->checksum = 0;
    give(frame);
    expect_drops(DROP_UDP_CHECKSUM, 1);
}

TEST(impossible_addresses_are_named_drops)
{
    static const struct {
        const char *from;
        const char *to;
        enum drop_reason reason;
    } cases[] = {
        {"::ffff:192.0.2.2", OURS6, DROP_IP_MALFORMED},
        {"::", OURS6, DROP_IP_SOURCE},
        {"::1", OURS6, DROP_IP_SOURCE},
        {"ff02::1", OURS6, DROP_IP_SOURCE},
        {OURS6, OURS6, DROP_IP_SOURCE},
        {OUR_LINK_LOCAL, OURS6, DROP_IP_SOURCE},
        {PEERS6, "2001:db8::9", DROP_IP_OTHER_HOST},
        {PEERS6, "fe80::9", DROP_IP_OTHER_HOST},
        {PEERS6, "::1", DROP_IP_OTHER_HOST},
        {PEERS6, "ff01::1", DROP_IP_OTHER_HOST},
        {PEERS6, "ff02::9", DROP_IP_OTHER_HOST},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        give_datagram(BETWEEN(cases[i].from, cases[i].to), 10);
        expect_drops(cases[i].reason, 1);
    }
}

TEST(extension_headers_are_skipped_or_refused)
{
    enum { UDP = IPPROTO_UDP };
    static const struct {
        uint8_t first;
        uint8_t length;
        bool passes;
        uint8_t bytes[16];
    } cases[] = {
        {IPPROTO_HOPOPTS, 16, true, {IPPROTO_DSTOPTS, 0, 1, 4, [8] = UDP, 0, 0x1e, 4}},
        {IPPROTO_ROUTING, 16, true, {UDP, 1}},
        {IPPROTO_FRAGMENT, 8, true, {UDP}},             /* the whole packet */
        {IPPROTO_ROUTING, 8, false, {UDP, 0, 0, 1}},    /* a segment is left */
        {IPPROTO_DSTOPTS, 8, false, {UDP, 0, 0x5e, 4}}, /* must be understood */
        {IPPROTO_DSTOPTS, 8, false, {UDP, 0, 1, 5}},    /* overruns its header */
        {IPPROTO_DSTOPTS, 8, false, {UDP, 0, [7] = 1}}, /* lacks a length */
        {IPPROTO_ROUTING, 8, false, {UDP, 9}},          /* overruns the packet */
        {IPPROTO_DSTOPTS, 16, false, {IPPROTO_HOPOPTS, [8] = UDP}},
    };
    struct sock *sock = open_dual_sock(0, PORT);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        give_datagram(extended(cases[i].first, cases[i].bytes, cases[i].length), 10);
        expect_drops(DROP_IP_OPTIONS, !cases[i].passes);
        if (cases[i].passes)
            assert_receives(sock, 10);
    }
}

/* Cuts a frame's payload after 16 bytes, and gives the second half first. */
static void give_in_fragments(struct frame whole)
{
    uint8_t header[8] = {whole.bytes[IP_AT + 6], 0, 0, 16, 1, 2, 3, 4};
    struct envelope envelope = extended(IPPROTO_FRAGMENT, header, sizeof(header));

    give(ip_frame(envelope, 0, whole.bytes + PAYLOAD_AT + 16, whole.length - PAYLOAD_AT - 16));
    header[3] = 1;
    give(ip_frame(envelope, 0, whole.bytes + PAYLOAD_AT, 16));
}

TEST(fragments_may_hold_options_but_no_fragments)
{
    struct sock *sock = open_dual_sock(0, PORT);
    const uint8_t options[8] = {IPPROTO_UDP};
    const uint8_t fragment[8] = {IPPROTO_UDP, 0, 0, 1};

    give_in_fragments(datagram_frame(extended(IPPROTO_DSTOPTS, options, 8), PEER_PORT, PORT, 99));
    assert_receives(sock, 99);
    give_in_fragments(datagram_frame(extended(IPPROTO_FRAGMENT, fragment, 8), PEER_PORT, PORT, 96));
    expect_drops(DROP_IP_OPTIONS, 1);
}

TEST(an_echo_is_answered_from_the_address_that_suits)
{
    static const char *const cases[][3] = {
        {PEERS6, OURS6, OURS6},
        {"fe80::2", OURS6, OURS6},
        {"fe80::2", "ff02::1", OUR_LINK_LOCAL},
        {PEERS6, "ff02::1", OURS6},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        give_echo_request(BETWEEN(cases[i][0], cases[i][1]), 21);

        struct sent reply = take_sent();

        assert_int_equal(reply.payload[0], ICMP6_TYPE_ECHO_REPLY);
        assert_int_equal(reply.length, 21);
        assert_address(reply.to, cases[i][0]);
        assert_address(reply.from, cases[i][2]);
    }
}

/* Gives damage to an ICMP or IGMP message a right checksum, so that the parsers see it. */
static void reseal(struct frame *frame)
{
    bool is_v4 = frame->bytes[IP_AT] >> 4 == 4;
    size_t at = is_v4 ? IP_AT + sizeof(struct ipv4_header) : PAYLOAD_AT;
    struct icmp_header *header = (void *)(frame->bytes + at);
    struct ip_address from = is_v4 ? ip_any(FAMILY_IPV4) : ip_from_v6(frame->bytes + IP_AT + 8);
    struct ip_address to = ip_from_v6(frame->bytes + IP_AT + 24);

    if (frame->length < at + sizeof(*header))
        return;
    /* The low byte of the length, so that a message that was cut passes too. */
    frame->bytes[IP_AT + (is_v4 ? 3 : 5)] = (uint8_t)(frame->length - (is_v4 ? IP_AT : at));
    header->checksum = 0;
    icmp_seal(header, checksum_add(icmp_pseudo_sum(&from, &to, frame->length - at), header,
                                   frame->length - at));
}

static struct frame damage(struct frame frame)
{
    for (uint64_t changes = rte_rand_max(4); changes > 0; changes--)
        frame.bytes[rte_rand_max(frame.length)] = (uint8_t)(rte_rand() >> (rte_rand() & 1) * 61);
    if (rte_rand_max(4) == 0)
        frame.length = rte_rand_max(frame.length);
    if (rte_rand_max(4) > 0)
        reseal(&frame);
    return frame;
}

/* Under the sanitizers this is a search for overruns; the tear-down looks for leaks. */
TEST(damaged_frames_do_no_harm)
{
    const uint8_t chain[24] = {
        IPPROTO_ROUTING, 0, 1, 4, [8] = IPPROTO_FRAGMENT, [16] = IPPROTO_UDP};
    const struct envelope near = {.from = "fe80::2", .to = "ff02::1", .ttl = 255};
    const struct frame seeds[] = {
        datagram_frame(TO_US, PEER_PORT, PORT + 1, 10),
        datagram_frame(extended(IPPROTO_HOPOPTS, chain, sizeof(chain)), PEER_PORT, PORT, 8),
        icmp_frame(near, (uint8_t[32]){135, [8] = 0x20, 1, 0xd, 0xb8, [23] = 1, 1, 1, 2}, 32),
        icmp_frame(near, (uint8_t[32]){136, [8] = 0x20, 1, 0xd, 0xb8, [23] = 1, 2, 1, 2}, 32),
        icmp_frame(near, (uint8_t[32]){136, [4] = 0x40, [8] = 0x20, [24] = 2, 1, 2}, 32),
        icmp_frame(near, (uint8_t[32]){135, [8] = 0x20, [24] = 1, 1, 2}, 32),
        error_frame(ICMP_TYPE_UNREACHABLE, 4, 1000, PEERS4),
        error_frame(ICMP6_TYPE_TOO_BIG, 0, 1300, PEERS6),
        icmp_frame(BETWEEN(PEERS4, "224.0.0.1"), (uint8_t[12]){0x11, 10}, 12),
        icmp_frame((struct envelope){.from = "fe80::2", .to = "ff02::1", .ttl = 1},
                   (uint8_t[28]){130}, 28),
    };
    static const enum drop_reason reached[] = {
        DROP_IP_OPTIONS,   DROP_NDP_MALFORMED,   DROP_NDP_OTHER_HOST,   DROP_NDP_CONFLICT,
        DROP_ICMP_IGNORED, DROP_QUERY_MALFORMED, DROP_FRAGMENT_EXPIRED, DROP_NO_SOCKET};
    struct sock *sock = open_dual_sock(0, PORT);

    sock->flags |= FLAG_IP_RECVERR | FLAG_IPV6_RECVERR;
    rte_srand(6);
    for (unsigned i = 0; i < 200000; i++) {
        struct frame frame = damage(seeds[i % COUNT_OF(seeds)]);

        engine->now += ticks_from_ms(1);
        inject(frame.bytes, frame.length, RTE_MBUF_F_RX_IP_CKSUM_GOOD);
        queue_purge(&sock->rx, &engine->drops);
        errors_purge(engine, sock);
        discard_frames();
    }
    for (size_t i = 0; i < COUNT_OF(reached); i++)
        if (engine->drops.count[reached[i]] == 0)
            fail_msg("no frame was dropped as %s", drop_name(reached[i]));
    engine->drops = (struct drop_counters){0};
}

UNIT_SUITE(ipv6)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(a_datagram_arrives_without_padding_and_with_its_fields),
        SITE_TEST(one_wrong_byte_is_a_named_drop),
        SITE_TEST(a_checksum_is_required),
        SITE_TEST(impossible_addresses_are_named_drops),
        SITE_TEST(extension_headers_are_skipped_or_refused),
        SITE_TEST(fragments_may_hold_options_but_no_fragments),
        SITE_TEST(an_echo_is_answered_from_the_address_that_suits),
        SITE_TEST(damaged_frames_do_no_harm),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
