/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs must give what the general path gives, datagram by datagram. */
#include "poller/net/run.h"
#include "tests/unit/rig.h"

enum { PORT = 9 };

TEST(a_run_makes_the_frames_that_the_peer_would_accept)
{
    struct udp_frame expected = frame_to_port(PORT);
    struct packet meta = {.destination = host(PEER), .ttl = 64};
    struct iovec payloads[sizeof(expected.payload) + 1];
    struct udp_frame frame;
    struct route route;
    struct run run;

    route_to(host(PEER), &route);
    route_apply(&shared->interfaces, &route, &meta);
    assert_true(run_prepare(&run, &shared->interfaces.entries[meta.interface], &meta, htons(7),
                            htons(PORT)));
    assert_false(run_aim(engine, &run, &meta));
    inject_arp(ARP_REPLY, PEER, PEER, US);
    discard_frames();
    assert_true(run_aim(engine, &run, &meta));
    for (size_t i = 0; i < COUNT_OF(payloads); i++)
        payloads[i] = (struct iovec){expected.payload, i};
    assert_true(run_output(engine, &run, payloads, COUNT_OF(payloads)));
    advance_ms(0);
    for (size_t i = 0; i < COUNT_OF(payloads); i++) {
        uint16_t length = (uint16_t)(sizeof(frame.udp) + i);
        uint64_t sum = checksum_pseudo_header(&meta.source, &meta.destination, IPPROTO_UDP, length);

        assert_true(take_frame(&frame));
        assert_int_equal(frame.ethernet.destination.bytes[5], PEER);
        assert_int_equal(ntohs(frame.ip.total_length), sizeof(frame.ip) + length);
        assert_true(checksum_valid(checksum_add(0, &frame.ip, sizeof(frame.ip))));
        assert_true(checksum_valid(checksum_add(sum, &frame.udp, length)));
        for (size_t at = 0; at < sizeof(frame.payload); at++)
            assert_int_equal(frame.payload[at], at < i ? expected.payload[at] : 0);
    }
}

TEST(a_template_follows_the_neighbour_and_the_link)
{
    struct packet meta = {.destination = host(PEER), .ttl = 64};
    struct route route;
    struct run run;

    route_to(host(PEER), &route);
    route_apply(&shared->interfaces, &route, &meta);
    assert_true(run_prepare(&run, &shared->interfaces.entries[meta.interface], &meta, 1, 1));
    assert_false(run_aim(engine, &run, &meta));
    for (int mac = PEER; mac <= PEER + 1; mac++) {
        struct mac_address expected = mac_of((uint8_t)mac);

        neighbour_learn(engine, meta.interface, &meta.next_hop, &expected, LEARN_ADD);
        assert_true(run_aim(engine, &run, &meta));
        assert_memory_equal(&run.headers.ethernet.destination, &expected, sizeof(expected));
    }
    advance_ms(0);
    discard_frames();
    engine_set_link(engine, run.port, false);
    assert_false(run_aim(engine, &run, &meta));
}

UNIT_SUITE(run)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_run_makes_the_frames_that_the_peer_would_accept,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(a_template_follows_the_neighbour_and_the_link, rig_set_up,
                                        rig_tear_down),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
