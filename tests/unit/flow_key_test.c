/* SPDX-License-Identifier: BSD-3-Clause */
/* Seeing into tunnels, and GTP-U's header. tests/scenarios/test_tshark.py has real captures. */
#include "tests/unit/users.h"
#include "wire/gtpu.h"

static struct flow_key key_of(struct frame frame)
{
    struct flow_key key;

    flow_key_of_frame(&key, frame.bytes, frame.length);
    return key;
}

TEST(every_tunnel_nests_in_every_other_in_both_families)
{
    static const uint8_t geneve[] = {1, 0, 0x65, 0x58, 0, 0, 77, 0, 1, 2, 3, 0};
    static const uint8_t gre[] = {0x30, 0, 0x86, 0xdd, 0, 0, 0, 1, 0, 0, 0, 2};
    static const uint8_t options[] = {IPPROTO_UDP, 0, 1, 4, 0, 0, 0, 0};
    struct frame user = datagram_frame((struct envelope){.from = "fd00::1",
                                                         .to = "fd00::2",
                                                         .tos = 46 << 2,
                                                         .first_extension = IPPROTO_DSTOPTS,
                                                         .extensions = options,
                                                         .extensions_length = sizeof(options)},
                                       1, 2, 9);
    uint8_t bytes[FRAME_ROOM];

    memcpy(mempcpy(bytes, gre, sizeof(gre)), user.bytes + IP_AT, user.length - IP_AT);

    struct frame inside =
        in_vxlan(5, in_gtpu(7, ip_frame(BETWEEN(PEERS6, OURS6), IPPROTO_GRE, bytes,
                                        sizeof(gre) + user.length - IP_AT)));
    struct flow_key key =
        key_of(in_udp((struct envelope){.from = PEERS6, .to = OURS6, .vlan = 12, .tos = 8 << 2},
                      GENEVE_PORT, geneve, sizeof(geneve), inside.bytes, inside.length));

    assert_address(key.outer.source, PEERS6);
    assert_address(key.inner.destination, "fd00::2");
    assert_true(key.depth == 4 && key.vlan == 12 && key.vni == 77 && key.teid == 7 && key.qfi == 9);
    assert_true(key.outer.dscp == 8 && key.inner.dscp == 46 && key.inner.protocol == IPPROTO_UDP);
    assert_true(key.inner.source_port == 1 && key.inner.destination_port == 2);
}

TEST(the_search_ends_at_the_fourth_tunnel)
{
    struct flow_key key = key_of(
        in_vxlan(1, in_vxlan(2, in_vxlan(3, in_vxlan(4, in_gtpu(7, user_frame(80, 0, 0)))))));

    assert_true(key.vni == 1 && !(key.has & KEY_GTPU) && key.inner.destination_port == GTPU);
}

TEST(a_frame_cut_anywhere_gives_only_what_is_true)
{
    struct frame frame = in_vxlan(5, in_gtpu(7, user_frame(80, 0, 0)));

    for (size_t length = 0; length <= frame.length; length++) {
        struct flow_key key;

        flow_key_of_frame(&key, frame.bytes, length);
        assert_int_equal(key.vni, length >= 50 ? 5 : 0);
        assert_int_equal(key.teid, length >= 100 ? 7 : 0);
        assert_int_equal(key.inner.destination_port == 80, length >= 132);
    }
}

TEST(f1u_has_its_container_and_no_inner_packet)
{
    static const uint8_t expected[] = {0x36, 0xff, 0,   36,  0, 0, 0, 7,    1, 2, 0,    0x84,
                                       2,    'a',  'b', 'c', 0, 0, 0, 0x85, 1, 0, 0x45, 0};
    const struct udpdk_gtpu given = {.teid = 7,
                                     .payload_length = 20,
                                     .sequence = 0x102,
                                     .type = UDPDK_GTPU_G_PDU,
                                     .qfi = 5,
                                     .flags = UDPDK_GTPU_HAS_SEQUENCE | UDPDK_GTPU_HAS_QFI |
                                              UDPDK_GTPU_RQI,
                                     .ran_container = "abc",
                                     .ran_container_length = 3};
    uint8_t bytes[sizeof(expected)];
    struct udpdk_gtpu read;

    assert_int_equal(gtpu_size(&given), sizeof(expected));
    gtpu_write(bytes, &given);
    assert_memory_equal(bytes, expected, sizeof(expected));
    assert_true(gtpu_read_fixed(bytes, sizeof(bytes), sizeof(bytes) + 20, &read));
    assert_int_equal(gtpu_read_rest(bytes, sizeof(bytes), &read), sizeof(bytes));
    assert_memory_equal(&read, &given, offsetof(struct udpdk_gtpu, ran_container_length));
    assert_true(read.ran_container == bytes + 13 && read.ran_container_length == 6);

    struct flow_key key = key_of(in_udp(BETWEEN(PEERS4, OURS4), GTPU, bytes, sizeof(bytes),
                                        user_frame(80, 0, 0).bytes + IP_AT, 20));

    assert_true(key.teid == 7 && key.qfi == 5 && !key.inner.has);
}

TEST(an_end_marker_has_its_teid_and_a_wrong_header_has_none)
{
    static const struct {
        uint8_t header[8];
        bool is_gtpu;
    } cases[] = {{{0x30, 254, 0, 0, 0, 0, 0, 7}, true},
                 {{0x50, 254, 0, 0, 0, 0, 0, 7}, false},
                 {{0x20, 254, 0, 0, 0, 0, 0, 7}, false},
                 {{0x30, 254, 0, 1, 0, 0, 0, 7}, false}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct flow_key key =
            key_of(in_udp(BETWEEN(PEERS4, OURS4), GTPU, cases[i].header, 8, cases[i].header, 0));

        assert_int_equal(key.teid, cases[i].is_gtpu ? 7 : 0);
        assert_int_equal(key.gtp_type, cases[i].is_gtpu ? UDPDK_GTPU_END_MARKER : 0);
        assert_int_equal(key.outer.destination_port, GTPU);
    }
}

TEST(the_last_of_two_session_containers_holds_alone)
{
    const uint8_t down_then_up[] = {0x34, 0xff, 0, 12, 0,    0,    0, 7,    0, 0,
                                    0,    0x85, 1, 0,  0x45, 0x85, 1, 0x10, 9, 0};
    struct udpdk_gtpu header;

    assert_true(gtpu_read_fixed(down_then_up, sizeof(down_then_up), sizeof(down_then_up), &header));
    assert_int_equal(gtpu_read_rest(down_then_up, sizeof(down_then_up), &header),
                     sizeof(down_then_up));
    assert_int_equal(header.flags, UDPDK_GTPU_HAS_QFI | UDPDK_GTPU_UPLINK);
    assert_int_equal(header.qfi, 9);
}

UNIT_SUITE(flow_key)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_of_two_session_containers_holds_alone),
        cmocka_unit_test(every_tunnel_nests_in_every_other_in_both_families),
        cmocka_unit_test(the_search_ends_at_the_fourth_tunnel),
        cmocka_unit_test(a_frame_cut_anywhere_gives_only_what_is_true),
        cmocka_unit_test(f1u_has_its_container_and_no_inner_packet),
        cmocka_unit_test(an_end_marker_has_its_teid_and_a_wrong_header_has_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
