/* SPDX-License-Identifier: BSD-3-Clause */
/* Several engines. A frame lands on the queue of whichever one the test has chosen. */
#include "poller/net/errors.h"
#include "poller/net/output.h"
#include "tests/unit/traffic.h"
#include "wire/ndp.h"

enum { PIECE = 64, PIECES = 3, WHOLE = PIECE * PIECES - sizeof(struct udp_header) };

static struct sock *sock;

static void on_queue(unsigned queue)
{
    shared->engines[queue]->now = engine->now;
    engine = shared->engines[queue];
}

/* Two rounds, so that a handoff which answers a handoff is handled too. Ends on the first queue. */
static void step_all(void)
{
    for (unsigned i = 2 * RIG_QUEUES; i-- > 0;) {
        on_queue(i % RIG_QUEUES);
        engine_step(engine, STEP_ONCE);
    }
}

static void advance_all_ms(unsigned ms)
{
    for (unsigned passed = 0; passed < ms; passed += TIMER_PERIOD_MS) {
        engine->now += ticks_from_ms(TIMER_PERIOD_MS);
        step_all();
    }
}

static int set_up(void **state)
{
    (void)state;
    rig_set_up_queues(RIG_QUEUES);
    configure("[port0]\nip_addr = " OURS4 "/24\nip6_addr = " OURS6 "\n");
    sock = open_dual_sock(0, PORT);
    for (unsigned i = 1; i < RIG_QUEUES; i++)
        sock_rx(sock, i)->ring = queue_ring_create(QUEUE_DEFAULT_LIMIT);
    return 0;
}

static int tear_down(void **state)
{
    step_all();
    for (unsigned i = 1; i < RIG_QUEUES; i++)
        for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++)
            engine->drops.count[reason] += shared->engines[i]->drops.count[reason];
    return rig_tear_down(state);
}

/* One of the PIECES fragments of a datagram of WHOLE bytes. */
static void give_fragment(enum ip_family family, uint16_t id, unsigned number)
{
    struct envelope envelope = BETWEEN(peers[family], ours[family]);
    struct frame whole = datagram_frame(envelope, PEER_PORT, PORT, WHOLE);
    const uint8_t *piece = whole.bytes + IP_AT + ip_header_size(family) + (size_t)number * PIECE;
    bool more = number + 1 < PIECES;
    const uint8_t header[] = {IPPROTO_UDP, 0, 0, number * PIECE | more, 0, 0, id >> 8, id & 0xff};

    envelope.first_extension = IPPROTO_FRAGMENT;
    envelope.extensions = header;
    envelope.extensions_length = sizeof(header);

    struct frame frame = ip_frame(envelope, IPPROTO_UDP, piece, PIECE);
    struct ipv4_header *ip = (struct ipv4_header *)(frame.bytes + IP_AT);

    if (family == FAMILY_IPV4) {
        ip->id = htons(id);
        ip->fragment = htons((uint16_t)(more << 13 | number * PIECE / 8));
        ipv4_seal(ip);
    }
    give(frame);
}

static void assert_only_datagram_is_on(unsigned queue)
{
    assert_int_equal(sock_rx_length(sock), 1);

    struct rte_mbuf *datagram = queue_pop(sock_rx(sock, queue));

    assert_non_null(datagram);
    assert_pattern(datagram, WHOLE);
    rte_pktmbuf_free(datagram);
}

/* The id repeats, so a whole datagram's engine must also have let go of it. */
TEST(fragments_meet_on_the_queue_that_had_the_first_to_come)
{
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++) {
        for (unsigned places = 0; places < RIG_QUEUES * RIG_QUEUES * RIG_QUEUES; places++) {
            for (unsigned first = 0; first < PIECES; first++) {
                for (unsigned i = 0, rest = places; i < PIECES; i++, rest /= RIG_QUEUES) {
                    on_queue(rest % RIG_QUEUES);
                    give_fragment(family, 7, (first + i) % PIECES);
                }
                step_all();
                assert_only_datagram_is_on(places % RIG_QUEUES);
            }
        }
    }
}

TEST(a_datagram_that_stays_incomplete_frees_its_buffers_and_its_id)
{
    on_queue(1);
    give_fragment(FAMILY_IPV4, 7, 0);
    on_queue(2);
    give_fragment(FAMILY_IPV4, 7, 1);
    advance_all_ms(2 * REASSEMBLY_TIMEOUT_MS);
    on_queue(1);
    expect_drops(DROP_FRAGMENT_EXPIRED, 2);
    on_queue(2);
    for (unsigned i = 0; i < PIECES; i++)
        give_fragment(FAMILY_IPV4, 7, i);
    assert_only_datagram_is_on(2);
}

TEST(a_stale_fragment_is_not_used_when_its_source_has_moved_on_by_another_queue)
{
    /* The id comes again on the busy queue, and then on the stale fragment's own. */
    for (unsigned queue = 0; queue < 2; queue++) {
        on_queue(1);
        give_fragment(FAMILY_IPV4, 7, PIECES - 1);
        on_queue(0);
        for (unsigned sent = 0; sent <= (queue ? REASSEMBLY_MAX_LEAD : REASSEMBLY_MAX_DISTANCE);) {
            for (unsigned i = 0; i < PIECES; i++, sent++)
                give_fragment(FAMILY_IPV4, 8, i);
            assert_only_datagram_is_on(0);
        }
        for (unsigned i = 0; i < PIECES; i++) {
            assert_int_equal(sock_rx_length(sock), 0);
            on_queue(queue);
            give_fragment(FAMILY_IPV4, 7, i);
            step_all();
        }
        assert_only_datagram_is_on(1);
        on_queue(1);
        expect_drops(DROP_FRAGMENT_EXPIRED, 1);
    }
}

/* As after an overload, in which datagrams have lost a fragment each. */
TEST(fragments_meet_however_many_datagrams_have_stayed_incomplete)
{
    for (unsigned i = 0; i < 4 * FRAGMENT_OWNERS; i++)
        fragment_owner(&shared->fragment_owners, fragment_key(&(struct packet){0}, i, 0), 0,
                       engine->now);
    for (unsigned i = 0; i < PIECES; i++) {
        on_queue((1 + i) % RIG_QUEUES);
        give_fragment(FAMILY_IPV4, 7, i);
    }
    step_all();
    assert_only_datagram_is_on(1);
}

TEST(handoff_for_an_engine_that_stands_still_is_bounded_and_counted)
{
    enum { EXCESS = 5 };
    unsigned room = rte_ring_get_capacity(engine->handoff[1]);

    give_fragment(FAMILY_IPV4, 7, 0);
    on_queue(1);
    for (unsigned i = 0; i < room + EXCESS; i++)
        give_fragment(FAMILY_IPV4, 7, 0);
    expect_drops(DROP_QUEUE_BACKLOG, EXCESS);
    advance_all_ms(REASSEMBLY_TIMEOUT_MS + TIMER_PERIOD_MS);
    expect_drops(DROP_FRAGMENT_REPEATED, room);
    expect_drops(DROP_FRAGMENT_EXPIRED, 1);
}

static void give_advertisement(void)
{
    uint8_t message[32] = {NDP_ADVERTISEMENT, [4] = 0x60, [24] = 2, [25] = 1};
    struct ip_address target = address(PEERS6);
    struct mac_address mac = mac_of(PEER);

    memcpy(message + 8, &target, sizeof(target));
    memcpy(message + 26, &mac, sizeof(mac));
    give(icmp_frame((struct envelope){.from = PEERS6, .to = OURS6, .ttl = 255}, message,
                    sizeof(message)));
}

TEST(a_neighbours_answer_reaches_the_queue_that_asked)
{
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++) {
        on_queue(1);
        queue_datagrams(sock, address(peers[family]), 1, 2);
        engine_transmit(engine);
        assert_int_equal(discard_frames(), 1);
        on_queue(2);
        if (family == FAMILY_IPV4)
            inject_arp(ARP_REPLY, PEER, PEER, US);
        else
            give_advertisement();
        step_all();
        assert_mac(take_sent().mac, mac_of(PEER));
        assert_int_equal(discard_frames(), 1);
    }
}

TEST(arp_between_other_hosts_is_counted_as_on_one_queue)
{
    on_queue(1);
    inject_arp(ARP_REQUEST, PEER, PEER, 3);
    expect_drops(DROP_ARP_OTHER_HOST, 1);
}

static void assert_takes_error(int number)
{
    assert_int_equal(atomic_exchange(&sock->error, 0), number);
    assert_int_equal(sock->errors.count, 1);
    rte_pktmbuf_free(errors_take(engine, sock));
}

TEST(only_the_first_engine_writes_what_an_icmp_error_changes)
{
    struct ip_address peer = address(PEERS4);

    sock->flags |= FLAG_IP_RECVERR;
    on_queue(2);
    give(error_frame(ICMP_TYPE_UNREACHABLE, 4, 1000, PEERS4));
    assert_int_equal(sock->error, 0);
    step_all();
    assert_takes_error(EMSGSIZE);
    assert_int_equal(path_mtu(&shared->paths, &peer), 1000);
}

TEST(a_socket_on_any_queue_hears_of_a_silent_neighbour)
{
    sock->flags |= FLAG_IP_RECVERR;
    on_queue(1);
    queue_datagrams(sock, address(PEERS4), htons(PORT), 1);
    advance_all_ms((NEIGHBOUR_PROBES + 1) * NEIGHBOUR_PROBE_INTERVAL_MS);
    assert_takes_error(EHOSTUNREACH);
    expect_drops(DROP_NEIGHBOUR_SILENT, 1);
}

/* Or the receiver would mix their fragments up. */
TEST(two_engines_never_give_fragments_the_same_id)
{
    uint16_t ids[2];

    inject_arp(ARP_REQUEST, PEER, PEER, US);
    step_all();
    for (unsigned queue = 0; queue < COUNT_OF(ids); queue++) {
        struct udp_frame frame;

        discard_frames();
        on_queue(queue);
        engine->ip_ids = (struct ip_id_counters){0};
        queue_datagrams(sock, address(PEERS4), 1, 1);
        rte_pktmbuf_append(queue_peek(&sock->tx), DEFAULT_MTU);
        engine_transmit(engine);
        assert_true(take_frame(&frame));
        ids[queue] = frame.ip.id;
        assert_true(take_frame(&frame));
        assert_int_equal(frame.ip.id, ids[queue]);
    }
    assert_int_not_equal(ids[0], ids[1]);
}

#define QUEUES_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

UNIT_SUITE(queues)
{
    const struct CMUnitTest tests[] = {
        QUEUES_TEST(fragments_meet_on_the_queue_that_had_the_first_to_come),
        QUEUES_TEST(a_datagram_that_stays_incomplete_frees_its_buffers_and_its_id),
        QUEUES_TEST(a_stale_fragment_is_not_used_when_its_source_has_moved_on_by_another_queue),
        QUEUES_TEST(fragments_meet_however_many_datagrams_have_stayed_incomplete),
        QUEUES_TEST(handoff_for_an_engine_that_stands_still_is_bounded_and_counted),
        QUEUES_TEST(a_neighbours_answer_reaches_the_queue_that_asked),
        QUEUES_TEST(arp_between_other_hosts_is_counted_as_on_one_queue),
        QUEUES_TEST(only_the_first_engine_writes_what_an_icmp_error_changes),
        QUEUES_TEST(a_socket_on_any_queue_hears_of_a_silent_neighbour),
        QUEUES_TEST(two_engines_never_give_fragments_the_same_id),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
