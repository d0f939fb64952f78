/* SPDX-License-Identifier: BSD-3-Clause */
/* Neighbour discovery. Ageing is ARP's too, and is in output_test.c. */
#include "tests/unit/traffic.h"

enum { SOLICITATION = 135, ADVERTISEMENT = 136, SOLICITED = 0x40, OVERRIDE = 0x20, NO_MAC = 0 };

#define OUR_GROUP "ff02::1:ff00:1"
#define NO_FIXED_HOP "[port0]\nip6_addr = " OURS6 "\n"

struct message {
    uint8_t bytes[32];
    size_t length;
};

static struct message message_of(uint8_t type, uint8_t flags, const char *target, uint8_t mac)
{
    struct message message = {
        {type, [4] = flags, [24] = type == SOLICITATION ? 1 : 2, 1, 2, [31] = mac}, mac ? 32 : 24};

    inet_pton(AF_INET6, target, message.bytes + 8);
    return message;
}

static void give_message(const char *from, const char *to, struct message message)
{
    give(icmp_frame((struct envelope){.from = from, .to = to, .ttl = 255}, message.bytes,
                    message.length));
}

static struct sent expect_message(const char *from, const char *to, struct message message)
{
    struct sent sent = take_sent();

    assert_address(sent.from, from);
    assert_address(sent.to, to);
    assert_int_equal(sent.ttl, 255);
    assert_int_equal(sent.length, message.length);
    sent.payload[2] = sent.payload[3] = 0;
    assert_memory_equal(sent.payload, message.bytes, message.length);
    return sent;
}

static void send_to_peer(struct sock *sock)
{
    queue_datagrams(sock, address(PEERS6), 0, 1);
    advance_ms(0);
}

TEST(a_solicitation_is_answered_and_its_sender_learnt)
{
    struct message answer = message_of(ADVERTISEMENT, SOLICITED | OVERRIDE, OURS6, US);

    configure(NO_FIXED_HOP);
    give_message(PEERS6, OUR_GROUP, message_of(SOLICITATION, 0, OURS6, 7));
    assert_mac(expect_message(OURS6, PEERS6, answer).mac, mac_of(7));
    send_to_peer(open_sock(0, PORT));
    assert_mac(take_sent().mac, mac_of(7));

    give_message("fe80::2", OURS6, message_of(SOLICITATION, 0, OURS6, NO_MAC));
    assert_mac(expect_message(OURS6, "fe80::2", answer).mac, mac_of(PEER));
}

TEST(our_address_is_defended_against_a_newcomer)
{
    give_message("::", OUR_GROUP, message_of(SOLICITATION, 0, OURS6, NO_MAC));
    assert_mac(expect_message(OURS6, "ff02::1", message_of(ADVERTISEMENT, OVERRIDE, OURS6, US)).mac,
               (struct mac_address){{0x33, 0x33, 0, 0, 0, 1}});
}

TEST(a_datagram_waits_for_the_advertisement)
{
    configure(NO_FIXED_HOP);
    send_to_peer(open_sock(0, PORT));
    assert_mac(expect_message(OURS6, "ff02::1:ff00:2", message_of(SOLICITATION, 0, PEERS6, US)).mac,
               (struct mac_address){{0x33, 0x33, 0xff, 0, 0, 2}});
    assert_int_equal(discard_frames(), 0);
    give_message(PEERS6, OURS6, message_of(ADVERTISEMENT, SOLICITED, PEERS6, 7));
    assert_mac(take_sent().mac, mac_of(7));
}

TEST(only_an_override_changes_a_known_address)
{
    struct sock *sock = open_sock(0, PORT);

    configure(NO_FIXED_HOP);
    give_message(PEERS6, OUR_GROUP, message_of(SOLICITATION, 0, OURS6, 7));
    discard_frames();
    give_message(PEERS6, "ff02::1", message_of(ADVERTISEMENT, 0, PEERS6, 8));
    send_to_peer(sock);
    assert_mac(take_sent().mac, mac_of(7));
    give_message(PEERS6, "ff02::1", message_of(ADVERTISEMENT, OVERRIDE, PEERS6, 8));
    send_to_peer(sock);
    assert_mac(take_sent().mac, mac_of(8));
}

TEST(silence_ends_in_an_error_for_the_sender)
{
    struct sock *sock = open_dual_sock(0, PORT);

    configure(NO_FIXED_HOP);
    sock->flags |= FLAG_IPV6_RECVERR;
    queue_datagrams(sock, address(PEERS6), htons(PORT), 1);
    advance_ms(0);
    advance_ms(NEIGHBOUR_PROBES * (NEIGHBOUR_PROBE_INTERVAL_MS + TIMER_PERIOD_MS));
    assert_int_equal(discard_frames(), NEIGHBOUR_PROBES);
    expect_drops(DROP_NEIGHBOUR_SILENT, 1);
    assert_int_equal(sock->error, EHOSTUNREACH);
    rte_pktmbuf_free(packet_list_pop(&sock->errors));
}

TEST(a_link_that_comes_up_hears_of_every_address)
{
    configure(NO_FIXED_HOP);
    engine_set_link(engine, 0, true);
    assert_address(take_sent().to, "ff02::16"); /* both addresses have one group */
    expect_message(OURS6, "ff02::1", message_of(ADVERTISEMENT, OVERRIDE, OURS6, US));
    expect_message(OUR_LINK_LOCAL, "ff02::1",
                   message_of(ADVERTISEMENT, OVERRIDE, OUR_LINK_LOCAL, US));
}

TEST(a_malformed_message_is_a_named_drop)
{
    /* The code, a multicast target, two lengths of the option, and a group's MAC address. */
    static const uint8_t changes[][2] = {{1, 1}, {8, 0xff}, {25, 0}, {25, 2}, {26, 1}};
    const struct message valid = message_of(SOLICITATION, 0, OURS6, PEER);

    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct message message = valid;

        message.bytes[changes[i][0]] = changes[i][1];
        give_message(PEERS6, OUR_GROUP, message);
        expect_drops(DROP_NDP_MALFORMED, 1);
    }
    give(icmp_frame((struct envelope){.from = PEERS6, .to = OURS6, .ttl = 254}, valid.bytes, 32));
    give(icmp_frame((struct envelope){.from = PEERS6, .to = OURS6, .ttl = 255}, valid.bytes, 16));
    expect_drops(DROP_NDP_MALFORMED, 2);
    assert_int_equal(discard_frames(), 0);
}

/* RFC 4861, sections 7.1.1 and 7.1.2. */
TEST(a_message_that_contradicts_its_addresses_is_malformed)
{
    give_message("::", OUR_GROUP, message_of(SOLICITATION, 0, OURS6, PEER));
    give_message("::", "ff02::1", message_of(SOLICITATION, 0, OURS6, NO_MAC));
    give_message(PEERS6, "ff02::1", message_of(ADVERTISEMENT, SOLICITED, PEERS6, PEER));
    expect_drops(DROP_NDP_MALFORMED, 3);
    assert_int_equal(discard_frames(), 0);
}

TEST(a_message_about_another_host_is_a_named_drop)
{
    give_message(PEERS6, OUR_GROUP, message_of(SOLICITATION, 0, "2001:db8:9::1", PEER));
    give_message(PEERS6, OURS6, message_of(ADVERTISEMENT, SOLICITED, PEERS6, PEER));
    expect_drops(DROP_NDP_OTHER_HOST, 2);
    assert_int_equal(discard_frames(), 0);
}

TEST(a_claim_to_our_address_is_a_named_drop)
{
    give_message("fe80::2", "ff02::1", message_of(ADVERTISEMENT, OVERRIDE, OURS6, PEER));
    expect_drops(DROP_NDP_CONFLICT, 1);
    /* Linux, like us, advertises an address from that address. */
    give_message(OURS6, "ff02::1", message_of(ADVERTISEMENT, OVERRIDE, OURS6, PEER));
    expect_drops(DROP_NDP_CONFLICT, 1);
}

UNIT_SUITE(ndp)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(a_solicitation_is_answered_and_its_sender_learnt),
        SITE_TEST(our_address_is_defended_against_a_newcomer),
        SITE_TEST(a_datagram_waits_for_the_advertisement),
        SITE_TEST(only_an_override_changes_a_known_address),
        SITE_TEST(silence_ends_in_an_error_for_the_sender),
        SITE_TEST(a_link_that_comes_up_hears_of_every_address),
        SITE_TEST(a_malformed_message_is_a_named_drop),
        SITE_TEST(a_message_that_contradicts_its_addresses_is_malformed),
        SITE_TEST(a_message_about_another_host_is_a_named_drop),
        SITE_TEST(a_claim_to_our_address_is_a_named_drop),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
