/* SPDX-License-Identifier: BSD-3-Clause */
/* Input: what is delivered, and under which reason the rest is dropped. */
#include "poller/net/input.h"
#include "poller/shm/pool.h"
#include "tests/unit/rig.h"
#include "wire/icmp.h"

#include <rte_random.h>

enum { PORT = 9 };

#define AT(member) offsetof(struct udp_frame, member)

static void assert_receives(struct sock *sock, size_t length)
{
    struct rte_mbuf *datagram = queue_pop(&sock->rx);

    assert_pattern(datagram, length);
    rte_pktmbuf_free(datagram);
}

TEST(one_wrong_byte_is_a_named_drop)
{
    static const struct {
        size_t offset;
        uint8_t value;
        enum drop_reason reason;
    } cases[] = {
        {AT(ethernet.destination) + 5, 9, DROP_FRAME_OTHER_HOST},
        {AT(ethernet.type), 0x81, DROP_FRAME_VLAN},
        {AT(ethernet.type), 0x86, DROP_FRAME_TYPE},
        {AT(ethernet.type) + 1, 0x06, DROP_ARP_MALFORMED},
        {AT(ip.total_length), 1, DROP_IP_MALFORMED},
        {AT(ip.source), 224, DROP_IP_SOURCE},
        {AT(ip.source), 127, DROP_IP_SOURCE},
        {AT(ip.source) + 3, US, DROP_IP_SOURCE},
        {AT(ip.source) + 3, 255, DROP_IP_SOURCE},
        {AT(ip.destination) + 3, 9, DROP_IP_OTHER_HOST},
        {AT(ip.destination), 127, DROP_IP_OTHER_HOST},
        {AT(ip.destination), 224, DROP_IP_OTHER_HOST},
        {AT(ip.protocol), IPPROTO_TCP, DROP_IP_PROTOCOL},
        {AT(ip.protocol), IPPROTO_ICMP, DROP_ICMP_MALFORMED},
        {AT(ip.fragment), 0x20, DROP_FRAGMENT_MALFORMED},
        {AT(ip.total_length) + 1, 27, DROP_UDP_MALFORMED},
        {AT(udp.length) + 1, 27, DROP_UDP_MALFORMED},
        {AT(payload), 0xff, DROP_UDP_CHECKSUM},
    };

    open_sock(0, PORT);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct udp_frame frame = frame_to_port(PORT);

        ((uint8_t *)&frame)[cases[i].offset] = cases[i].value;
        ipv4_seal(&frame.ip);
        inject(&frame, sizeof(frame), 0);
        expect_drops(cases[i].reason, 1);
    }
}

TEST(other_faults_are_named_drops)
{
    struct udp_frame frame = frame_to_port(PORT);

    inject(&frame, sizeof(frame), 0);
    expect_drops(DROP_NO_SOCKET, 1);
    inject(&frame, sizeof(frame.ethernet) - 1, 0);
    expect_drops(DROP_FRAME_RUNT, 1);
    inject(&frame, sizeof(frame), RTE_MBUF_F_RX_VLAN_STRIPPED);
    expect_drops(DROP_FRAME_VLAN, 1);

    frame.ip.version_and_length++;
    frame.udp.source_port = htons(131 << 8 | 4); /* now an option: a source route */
    inject(&frame, sizeof(frame), 0);
    expect_drops(DROP_IP_CHECKSUM, 1);
    inject(&frame, sizeof(frame), RTE_MBUF_F_RX_IP_CKSUM_GOOD);
    expect_drops(DROP_IP_OPTIONS, 1);
}

TEST(padding_is_cut_at_both_layers)
{
    struct sock *sock = open_sock(0, PORT);
    struct udp_frame frame = frame_to_port(PORT);

    frame.udp.checksum = 0;
    frame.udp.length = htons(sizeof(frame.udp) + 3);
    inject(&frame, sizeof(frame), 0);
    assert_receives(sock, 3);

    /* The UDP length must not reach into Ethernet's padding. */
    frame.ip.total_length = htons(sizeof(frame.ip) + sizeof(frame.udp) + 2);
    ipv4_seal(&frame.ip);
    inject(&frame, sizeof(frame), 0);
    expect_drops(DROP_UDP_MALFORMED, 1);
}

TEST(a_device_is_believed_only_if_it_says_good)
{
    struct sock *sock = open_sock(0, PORT);
    struct udp_frame frame = frame_to_port(PORT);

    inject(&frame, sizeof(frame), RTE_MBUF_F_RX_L4_CKSUM_BAD | RTE_MBUF_F_RX_IP_CKSUM_BAD);
    assert_receives(sock, sizeof(frame.payload));
    frame.udp.checksum++;
    inject(&frame, sizeof(frame), RTE_MBUF_F_RX_L4_CKSUM_GOOD);
    assert_receives(sock, sizeof(frame.payload));
}

TEST(an_unfinished_checksum_passes_on_kernel_devices_only)
{
    struct sock *sock = open_sock(0, PORT);
    struct udp_frame frame = frame_to_port(PORT);

    udp_write(&frame.udp, &(struct endpoint){host(PEER), 1},
              &(struct endpoint){host(US), htons(PORT)}, sizeof(frame.payload));
    inject(&frame, sizeof(frame), 0);
    expect_drops(DROP_UDP_CHECKSUM, 1);

    shared->interfaces.entries[0].trusts_unfinished_sums = true;
    inject(&frame, sizeof(frame), 0);
    assert_receives(sock, sizeof(frame.payload));
    frame.udp.checksum++;
    inject(&frame, sizeof(frame), 0);
    expect_drops(DROP_UDP_CHECKSUM, 1);
}

static void inject_icmp(uint8_t type, struct ip_address source, struct ip_address destination)
{
    struct udp_frame frame = frame_to_port(PORT);
    struct icmp_header *icmp = (struct icmp_header *)&frame.udp;

    frame.ip.protocol = IPPROTO_ICMP;
    frame.ip.source = ip_to_v4(&source);
    frame.ip.destination = ip_to_v4(&destination);
    ipv4_seal(&frame.ip);
    *icmp = (struct icmp_header){.type = type};
    icmp->checksum = checksum_finish(checksum_add(0, icmp, sizeof(frame) - AT(udp)));
    inject(&frame, sizeof(frame), 0);
}

TEST(only_echo_requests_to_us_are_answered)
{
    inject_icmp(ICMP_TYPE_ECHO_REPLY, host(PEER), host(US));
    inject_icmp(ICMP_TYPE_ECHO_REQUEST, host(PEER), host(255));
    expect_drops(DROP_ICMP_IGNORED, 2);
    inject_icmp(ICMP_TYPE_ECHO_REQUEST, host(300), host(US));
    expect_drops(DROP_NO_ROUTE, 1);
    assert_int_equal(discard_frames(), 0);
}

TEST(a_full_socket_drops_the_newest)
{
    struct sock *sock = open_sock(0, PORT);
    struct udp_frame frame = frame_to_port(PORT);
    const unsigned fit = QUEUE_DEFAULT_LIMIT / (QUEUE_BUFFER_CHARGE + sizeof(frame.payload)) + 1;

    for (unsigned i = 0; i < fit + 5; i++)
        inject(&frame, sizeof(frame), 0);
    assert_int_equal(queue_length(&sock->rx), fit);
    assert_int_equal(sock->rx_dropped, 5);
    expect_drops(DROP_SOCKET_FULL, 5);
    queue_purge(&sock->rx, &engine->drops);
    expect_drops(DROP_SOCKET_CLOSED, fit);
}

TEST(unread_sockets_starve_neither_a_reader_nor_arp)
{
    struct sock *reader = open_sock(0, PORT);
    struct udp_frame frame;

    for (unsigned i = 1; i < MAX_SOCKETS; i++) {
        open_sock(i, (uint16_t)(PORT + i));
        frame = frame_to_port((uint16_t)(PORT + i));
        for (unsigned k = 0; k < (i < 100 ? 400 : 4); k++)
            inject(&frame, sizeof(frame), 0);
    }
    assert_true(engine->drops.count[DROP_SOCKET_SHARE] > 10000);
    engine->drops.count[DROP_SOCKET_SHARE] = 0;

    reader->read_at = engine->now;
    frame = frame_to_port(PORT);
    for (unsigned i = 0; i < 400; i++)
        inject(&frame, sizeof(frame), 0);
    assert_int_equal(queue_length(&reader->rx), 400);
    assert_true(pool_spare(pool) >= POOL_FLOOR_ACTIVE);
    inject_arp(ARP_REQUEST, PEER, PEER, US);
    assert_int_equal(discard_frames(), 1);
}

TEST(a_waiting_receiver_is_never_handed_a_datagram_out_of_turn)
{
    struct sock *sock = open_sock(0, PORT);
    struct udp_frame frame = frame_to_port(PORT);
    struct handover handover = {.sock = sock};

    inject(&frame, sizeof(frame), 0);
    stage(&frame, sizeof(frame), 0);
    engine_step(engine, (struct step){.bursts = 1, .handover = &handover});
    assert_null(handover.datagram);
    assert_int_equal(queue_length(&sock->rx), 2);
}

/* Under the sanitizers this is a search for overruns; the tear-down looks for leaks. */
TEST(every_damaged_frame_is_accounted_for)
{
    struct sock *sock = open_sock(0, PORT);
    const unsigned frames = 200000;
    uint64_t accounted = 0;

    rte_srand(2);
    for (unsigned i = 0; i < frames; i++) {
        struct udp_frame frame = frame_to_port(PORT);

        for (uint64_t changes = rte_rand_max(4); changes > 0; changes--)
            ((uint8_t *)&frame)[rte_rand_max(AT(payload))] = (uint8_t)rte_rand();
        inject(&frame, i % 4 ? sizeof(frame) : rte_rand_max(sizeof(frame)),
               RTE_MBUF_F_RX_IP_CKSUM_GOOD);
        queue_purge(&sock->rx, &engine->drops);
    }
    advance_ms(REASSEMBLY_TIMEOUT_MS + TIMER_PERIOD_MS);
    for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++)
        accounted += engine->drops.count[reason];
    assert_int_equal(accounted, frames);
    engine->drops = (struct drop_counters){0};
}

UNIT_SUITE(input)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(one_wrong_byte_is_a_named_drop, rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(other_faults_are_named_drops, rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(padding_is_cut_at_both_layers, rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(a_device_is_believed_only_if_it_says_good, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(an_unfinished_checksum_passes_on_kernel_devices_only,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(only_echo_requests_to_us_are_answered, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(a_full_socket_drops_the_newest, rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(unread_sockets_starve_neither_a_reader_nor_arp, rig_set_up,
                                        rig_tear_down),
        cmocka_unit_test_setup_teardown(a_waiting_receiver_is_never_handed_a_datagram_out_of_turn,
                                        rig_set_up, rig_tear_down),
        cmocka_unit_test_setup_teardown(every_damaged_frame_is_accounted_for, rig_set_up,
                                        rig_tear_down),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
