/* SPDX-License-Identifier: BSD-3-Clause */
/* What Linux's vxlan device cannot show: ageing, a full port, congestion marks, damaged frames. */
#include "poller/net/vxlan.h"
#include "tests/unit/rig.h"
#include "wire/vxlan.h"

#include <rte_random.h>

enum { PORT = 9, VNI = 42, OTHER = 3, INNER = 256 /* added to a host's number */ };

struct wrapped {
    struct ethernet_header ethernet;
    struct ipv4_header ip;
    struct udp_header udp;
    struct vxlan_header vxlan;
    struct udp_frame inner;
} WIRE_LAYOUT;

static struct sock *sock;

static int set_up(void **state)
{
    rig_set_up(state);

    struct tunnel *tunnel = &shared->tunnels.entries[shared->tunnels.count++];

    *tunnel = (struct tunnel){VNI, htons(VXLAN_PORT), 1, .ports = 1, .binding.is_tunnel = true};
    for (unsigned number = PEER; number <= OTHER; number++) {
        struct remote *remote = &tunnel->remotes[tunnel->remote_count++];

        remote->address = host(number);
        route_to(remote->address, &remote->route);
        inject_arp(ARP_REQUEST, number, number, US);
    }
    switch_bind(&shared->l4_switch, &tunnel->binding,
                &(struct endpoint){ip_from_v4(0), tunnel->udp_port}, 0);
    interface_table_add(&shared->interfaces,
                        &(struct interface){.is_overlay = true,
                                            .addresses = {{host(INNER + US), 24}},
                                            .address_count = 1,
                                            .mac = mac_of(US),
                                            .next_hop_mac = mac_of(PEER),
                                            .next_hop_fixed = true,
                                            .mtu = 1450});
    sock = open_sock(0, PORT);
    discard_frames();
    return 0;
}

static struct wrapped wrapped_from(unsigned remote)
{
    struct wrapped frame = {.inner = frame_to_port(PORT)};
    struct ip_address addresses[] = {host(remote), host(INNER + PEER), host(INNER + US)};

    memcpy(&frame, &frame.inner, offsetof(struct wrapped, vxlan));
    frame.ip.source = ip_to_v4(&addresses[0]);
    frame.ip.total_length = htons(sizeof(frame) - sizeof(frame.ethernet));
    ipv4_seal(&frame.ip);
    frame.udp = (struct udp_header){1, htons(VXLAN_PORT),
                                    htons(sizeof(frame) - offsetof(struct wrapped, udp)), 0};
    vxlan_write(&frame.vxlan, VNI);
    frame.inner.ip.source = ip_to_v4(&addresses[1]);
    frame.inner.ip.destination = ip_to_v4(&addresses[2]);
    frame.inner.udp.checksum = 0;
    ipv4_seal(&frame.inner.ip);
    return frame;
}

/* Sends one datagram. Returns a bit for each host that gets it. */
static unsigned remotes_reached(void)
{
    struct udp_frame frame;
    unsigned reached = 0;

    queue_datagrams(sock, host(INNER + PEER), 1, 1);
    advance_ms(0);
    while (take_frame(&frame))
        reached |= 1U << frame.ethernet.destination.bytes[5];
    return reached;
}

TEST(an_fdb_entry_is_updated_and_then_expires)
{
    assert_int_equal(remotes_reached(), 1 << PEER | 1 << OTHER);
    for (unsigned remote = PEER; remote <= OTHER; remote++) {
        struct wrapped frame = wrapped_from(remote);

        inject(&frame, sizeof(frame), 0);
        assert_int_equal(remotes_reached(), 1 << remote);
    }
    advance_ms(FDB_LIFETIME_MS);
    inject_arp(ARP_REQUEST, PEER, PEER, US);
    inject_arp(ARP_REQUEST, OTHER, OTHER, US);
    discard_frames();
    assert_int_equal(remotes_reached(), 1 << PEER | 1 << OTHER);
}

TEST(a_full_port_holds_the_sender_back)
{
    struct wrapped frame = wrapped_from(PEER);
    unsigned arrived = 0;

    inject(&frame, sizeof(frame), 0);
    for (unsigned i = 0; i < 4; i++) {
        queue_datagrams(sock, host(INNER + PEER), 1, 300);
        advance_ms(0);
    }
    assert_true(queue_length(&sock->tx) > 0);
    for (unsigned taken; (taken = discard_frames()) > 0; advance_ms(0))
        arrived += taken;
    assert_int_equal(arrived, 1200);
}

TEST(a_congestion_mark_is_passed_to_a_packet_that_can_take_it)
{
    for (uint8_t inner = 0xb8; inner <= 0xbb; inner++) {
        struct wrapped frame = wrapped_from(PEER);

        frame.ip.tos = 3;
        frame.inner.ip.tos = inner;
        ipv4_seal(&frame.ip);
        ipv4_seal(&frame.inner.ip);
        assert_int_equal(vxlan_outer_class(&frame.inner, sizeof(frame.inner)),
                         inner == 0xbb ? 0xba : inner);
        inject(&frame, sizeof(frame), 0);

        struct rte_mbuf *datagram = queue_pop(&sock->rx);

        assert_int_equal(packet_of(datagram)->tos, inner == 0xb8 ? inner : 0xbb);
        rte_pktmbuf_free(datagram);
    }
}

TEST(only_an_unfinished_inner_checksum_excuses_the_outer_one)
{
    struct wrapped frame = wrapped_from(PEER);

    shared->interfaces.entries[0].trusts_unfinished_sums = true;
    shared->interfaces.entries[1].trusts_unfinished_sums = true;
    frame.udp.checksum = 1;
    inject(&frame, sizeof(frame), 0);
    expect_drops(DROP_UDP_CHECKSUM, 1);
    udp_write(&frame.inner.udp, &(struct endpoint){host(INNER + PEER), 1},
              &(struct endpoint){host(INNER + US), htons(PORT)}, sizeof(frame.inner.payload));
    inject(&frame, sizeof(frame), 0);
    assert_int_equal(queue_length(&sock->rx), 1);
}

TEST(every_damaged_frame_is_accounted_for)
{
    const unsigned frames = 100000;
    uint64_t accounted = 0;

    rte_srand(4);
    shared->interfaces.entries[0].trusts_unfinished_sums = true;
    for (unsigned i = 0; i < frames; i++) {
        struct wrapped frame = wrapped_from(PEER);

        for (uint64_t changes = rte_rand_max(4); changes > 0; changes--)
            ((uint8_t *)&frame)[rte_rand_max(sizeof(frame))] = (uint8_t)rte_rand();
        if (i % 4 == 0)
            frame.udp.length = htons((uint16_t)rte_rand_max(ntohs(frame.udp.length) + 1));
        inject(&frame, sizeof(frame), RTE_MBUF_F_RX_IP_CKSUM_GOOD);
        queue_purge(&sock->rx, &engine->drops);
        discard_frames();
    }
    advance_ms(REASSEMBLY_TIMEOUT_MS + TIMER_PERIOD_MS);
    engine->drops.count[DROP_NO_ROUTE] = engine->drops.count[DROP_NEIGHBOUR_SILENT] = 0;
    for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++)
        accounted += engine->drops.count[reason];
    assert_int_equal(accounted, frames);
    engine->drops = (struct drop_counters){0};
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, rig_tear_down)

UNIT_SUITE(vxlan)
{
    const struct CMUnitTest tests[] = {
        CASE(an_fdb_entry_is_updated_and_then_expires),
        CASE(a_full_port_holds_the_sender_back),
        CASE(a_congestion_mark_is_passed_to_a_packet_that_can_take_it),
        CASE(only_an_unfinished_inner_checksum_excuses_the_outer_one),
        CASE(every_damaged_frame_is_accounted_for),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
