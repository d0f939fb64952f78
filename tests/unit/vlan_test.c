/* SPDX-License-Identifier: BSD-3-Clause */
/* 802.1Q: several interfaces on one port. */
#include "tests/unit/traffic.h"

#define SECTION(number, lines) \
    "[port" #number "_dst]\nmac_addr = 02:00:00:00:00:02\n[port" #number "]\ndevice = a\n" lines
#define TAGGED                                                                   \
    SECTION(0, "vlan = 5\nip_addr = 10.5.0.1/24\nip6_addr = fd05::1, fe80::5\n") \
    SECTION(1, "vlan = 4094\nip_addr = 10.6.0.1/24\nip6_addr = fd06::1, fe80::6\n")
#define MIXED TAGGED SECTION(2, "ip_addr = " OURS4 "/24\n")
#define ON(tag, source, destination) \
    ((struct envelope){.from = (source), .to = (destination), .vlan = (tag)})

static void assert_arrives_on(struct sock *sock, unsigned interface, size_t length)
{
    assert_int_equal(queue_length(&sock->rx), 1);
    assert_int_equal(packet_of(queue_peek(&sock->rx))->interface, interface);
    assert_receives(sock, length);
}

TEST(the_tag_chooses_the_interface)
{
    /* The top bits are a priority, and VLAN 0 is no VLAN. */
    static const uint16_t cases[][2] = {{5, 0}, {0xe005, 0}, {4094, 1}, {0, 2}, {0xe000, 2}};
    struct sock *sock = open_dual_sock(0, PORT);
    struct frame frame = datagram_frame(BETWEEN(PEERS4, OURS4), PEER_PORT, PORT, 5);

    configure(MIXED);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        give_datagram(ON(cases[i][0], PEERS4, OURS4), 5);
        assert_arrives_on(sock, cases[i][1], 5);
    }
    inject(frame.bytes, frame.length, RTE_MBUF_F_RX_VLAN_STRIPPED);
    assert_arrives_on(sock, 0, 5);
}

TEST(a_wrong_missing_or_cut_tag_is_a_named_drop)
{
    struct frame frame = datagram_frame(ON(5, PEERS4, "10.5.0.1"), PEER_PORT, PORT, 5);

    configure(TAGGED);
    give_datagram(ON(7, PEERS4, "10.5.0.1"), 5);
    give_datagram(ON(0, PEERS4, "10.5.0.1"), 5);
    inject(frame.bytes, IP_AT + 3, 0);
    expect_drops(DROP_FRAME_VLAN, 3);
    inject(frame.bytes, frame.length, RTE_MBUF_F_RX_VLAN_STRIPPED); /* two tags */
    expect_drops(DROP_FRAME_TYPE, 1);
}

TEST(what_is_sent_has_its_interfaces_tag)
{
    struct sock *sock = open_sock(0, PORT);

    configure(MIXED);
    queue_datagrams(sock, address("10.6.0.2"), 0, 1);
    queue_datagrams(sock, address("fd05::2"), 0, 1);
    queue_datagrams(sock, address(PEERS4), 0, 1);
    advance_ms(0);
    assert_int_equal(take_sent().vlan, 4094);
    assert_int_equal(take_sent().vlan, 5);
    assert_int_equal(take_sent().vlan, 0);
}

TEST(a_link_local_address_holds_on_its_own_vlan_only)
{
    configure(TAGGED);
    give_echo_request(ON(5, "fe80::2", "fe80::6"), 8);
    expect_drops(DROP_IP_OTHER_HOST, 1);
    give_echo_request(ON(4094, "fe80::5", "fe80::6"), 8);
    assert_int_equal(take_sent().vlan, 4094);
    /* The routes would choose the first section. */
    give_echo_request(ON(4094, PEERS6, "fe80::6"), 8);
    assert_int_equal(take_sent().vlan, 4094);
}

TEST(fragments_to_a_group_are_joined_on_each_vlan_apart)
{
    struct sock *sock = open_dual_sock(0, PORT);
    struct frame whole = datagram_frame(BETWEEN(PEERS6, "ff02::1"), PEER_PORT, PORT, 24);
    const uint16_t vlans[] = {5, 4094};

    configure(TAGGED);
    for (size_t i = 0; i < 4; i++) {
        struct envelope envelope = ON(vlans[i % 2], PEERS6, "ff02::1");
        const uint8_t header[8] = {IPPROTO_UDP, 0, 0, i < 2 ? 1 : 16};

        envelope.first_extension = IPPROTO_FRAGMENT;
        envelope.extensions = header;
        envelope.extensions_length = sizeof(header);
        give(ip_frame(envelope, 0, whole.bytes + whole.length - (i < 2 ? 32 : 16), 16));
        if (i >= 2)
            assert_arrives_on(sock, i % 2, 24);
    }
}

UNIT_SUITE(vlan)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(the_tag_chooses_the_interface),
        SITE_TEST(a_wrong_missing_or_cut_tag_is_a_named_drop),
        SITE_TEST(what_is_sent_has_its_interfaces_tag),
        SITE_TEST(a_link_local_address_holds_on_its_own_vlan_only),
        SITE_TEST(fragments_to_a_group_are_joined_on_each_vlan_apart),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
