/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs must give what the general path gives, datagram by datagram. */
#include "poller/net/run.h"
#include "tests/unit/rig.h"

#include <rte_random.h>

enum { PORT = 9, FRAMES = 8 };

struct outcome {
    struct drop_counters drops;
    unsigned count;
    struct {
        uint8_t payload[sizeof((struct udp_frame){0}.payload)];
        uint32_t length;
        struct packet meta;
    } datagrams[FRAMES];
};

static void collect(struct sock *sock, struct outcome *outcome)
{
    memset(outcome, 0, sizeof(*outcome));
    for (struct rte_mbuf *mbuf; (mbuf = queue_pop(&sock->rx)) != NULL; outcome->count++) {
        const struct packet *meta = packet_of(mbuf);

        packet_read(mbuf, outcome->datagrams[outcome->count].payload, mbuf->pkt_len);
        outcome->datagrams[outcome->count].length = mbuf->pkt_len;
        outcome->datagrams[outcome->count].meta.source = meta->source;
        outcome->datagrams[outcome->count].meta.destination = meta->destination;
        outcome->datagrams[outcome->count].meta.queued.source_port = meta->queued.source_port;
        outcome->datagrams[outcome->count].meta.tos = meta->tos;
        outcome->datagrams[outcome->count].meta.ttl = meta->ttl;
        rte_pktmbuf_free(mbuf);
    }
    advance_ms(REASSEMBLY_TIMEOUT_MS + TIMER_PERIOD_MS);
    outcome->drops = engine->drops;
    engine->drops = (struct drop_counters){0};
    outcome->drops.count[DROP_NO_ROUTE] = outcome->drops.count[DROP_NEIGHBOUR_SILENT] = 0;
    discard_frames();
}

static void damage(struct udp_frame *frame, uint64_t dice)
{
    ((uint8_t *)frame)[dice % sizeof(*frame)] ^= (uint8_t)(1 << (dice >> 8) % 8);
    /* A damaged header may claim to be longer than the frame. */
    if (dice >> 16 & 1 && ipv4_header_length(frame->ip.version_and_length) <=
                              sizeof(*frame) - sizeof(frame->ethernet))
        ipv4_seal(&frame->ip);
    if (dice >> 17 & 1)
        frame->udp.checksum = 0;
}

TEST(a_damaged_burst_fares_as_its_frames_would_alone)
{
    struct sock *sock = open_sock(0, PORT);
    struct udp_frame frames[FRAMES];
    struct outcome alone;
    struct outcome together;

    rte_srand(3);
    for (unsigned round = 0; round < 3000; round++) {
        uint64_t dice = rte_rand();

        for (unsigned i = 0; i < FRAMES; i++) {
            frames[i] = frame_to_port(PORT);
            frames[i].ip.id = (uint16_t)i;
            ipv4_seal(&frames[i].ip);
            if (round % 2 || rte_rand_max(4) == 0)
                damage(&frames[i], round % 2 ? dice : rte_rand());
            inject(&frames[i], sizeof(frames[i]), 0);
        }
        collect(sock, &alone);
        inject_burst(frames, FRAMES);
        collect(sock, &together);
        assert_memory_equal(&alone, &together, sizeof(alone));
    }
}

TEST(a_run_stops_at_the_sockets_limit)
{
    struct sock *sock = open_sock(0, PORT);
    struct udp_frame frames[FRAMES];

    for (unsigned i = 0; i < FRAMES; i++)
        frames[i] = frame_to_port(PORT);
    sock->rx.limit = 3 * QUEUE_BUFFER_CHARGE;
    inject_burst(frames, FRAMES);
    assert_int_equal(queue_length(&sock->rx), 3);
    expect_drops(DROP_SOCKET_FULL, FRAMES - 3);
}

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
        cmocka_unit_test_setup_teardown(a_damaged_burst_fares_as_its_frames_would_alone, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(a_run_stops_at_the_sockets_limit, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(a_run_makes_the_frames_that_the_peer_would_accept,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(a_template_follows_the_neighbour_and_the_link, rig_set_up,
                                        rig_tear_down),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
