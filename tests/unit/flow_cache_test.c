/* SPDX-License-Identifier: BSD-3-Clause */
/* The flow cache must change nothing but speed. */
#include "poller/net/flow_cache.h"
#include "tests/unit/traffic.h"

enum { VLAN = 5, PAYLOAD = 5 /* short enough to be padded */ };

static const struct variant {
    struct envelope envelope;
    uint64_t offload_flags;
} variants[] = {
    {{.from = PEERS4, .to = OURS4}, 0},
    {{.from = PEERS6, .to = OURS6}, 0},
    {{.from = "10.5.0.2", .to = "10.5.0.1", .vlan = VLAN}, 0},
    {{.from = "2001:db8:5::2", .to = "2001:db8:5::1", .vlan = VLAN}, 0},
    {{.from = "10.5.0.2", .to = "10.5.0.1"}, RTE_MBUF_F_RX_VLAN_STRIPPED},
    /* With no checksum to catch it, damage to any field reaches the comparison. */
    {{.from = PEERS4, .to = OURS4}, RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD},
    {{.from = "2001:db8:5::2", .to = "2001:db8:5::1", .vlan = VLAN}, RTE_MBUF_F_RX_L4_CKSUM_GOOD},
};

static struct sock *sock;

static int set_up(void **state)
{
    rig_set_up(state);
    configure(
        "[port0]\ndevice = a\nip_addr = " OURS4 "/24\nip6_addr = " OURS6 "/64\n"
        "[port1]\ndevice = a\nvlan = 5\nip_addr = 10.5.0.1/24\nip6_addr = 2001:db8:5::1/64\n");
    sock = open_dual_sock(0, PORT);
    return 0;
}

static struct frame frame_of(const struct variant *variant)
{
    return datagram_frame(variant->envelope, PEER_PORT, PORT, PAYLOAD);
}

/* Of the datagram that the frame yields, if any, and of the drops. */
static uint64_t digest_of(const struct frame *frame, uint64_t offload_flags)
{
    uint64_t sum = 0;

    inject(frame->bytes, frame->length, offload_flags);
    reassembly_expire(&engine->reassembly, engine->now + ticks_from_ms(2 * REASSEMBLY_TIMEOUT_MS));

    struct rte_mbuf *mbuf = queue_pop(&sock->rx);

    if (mbuf) {
        const struct packet *packet = packet_of(mbuf);
        uint64_t fields[] = {packet_sum(mbuf),
                             mbuf->pkt_len,
                             mbuf->data_len,
                             packet->interface,
                             packet->queued.source_port,
                             packet->kind,
                             packet->ttl,
                             packet->tos,
                             packet->flags};

        sum = ip_hash(&packet->source, ip_hash(&packet->destination, 1));
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            sum = sum * 31 + fields[i];
        rte_pktmbuf_free(mbuf);
    }
    /* Answers are limited in rate, so what becomes of them differs from one time to the next. */
    for (enum drop_reason reason = 0; reason <= DROP_NO_SOCKET; reason++)
        sum = sum * 31 + engine->drops.count[reason];
    engine->drops = (struct drop_counters){0};
    discard_frames();
    return sum;
}

static void compare_with_parser(const struct variant *cached, const struct frame *frame,
                                uint64_t offload_flags)
{
    struct frame intact = frame_of(cached);

    switch_invalidate(&shared->l4_switch);

    uint64_t parsed = digest_of(frame, offload_flags);

    digest_of(&intact, cached->offload_flags);
    assert_int_equal(digest_of(frame, offload_flags), parsed);
}

/* Lets the answers that wait for a neighbour expire. */
static void forget_answers(void)
{
    advance_ms(NEIGHBOUR_PROBES * NEIGHBOUR_PROBE_INTERVAL_MS + TIMER_PERIOD_MS);
    engine->drops = (struct drop_counters){0};
}

TEST(a_flow_is_remembered_from_one_poll_to_the_next)
{
    for (const struct variant *variant = variants; variant < variants + COUNT_OF(variants);
         variant++) {
        struct frame frame = frame_of(variant);
        struct frame longer = datagram_frame(variant->envelope, PEER_PORT, PORT, 300);
        struct rte_mbuf *mbuf = mbuf_with(longer.bytes, longer.length);

        inject(frame.bytes, frame.length, variant->offload_flags);
        assert_receives(sock, PAYLOAD);
        mbuf->ol_flags = variant->offload_flags;
        mbuf->vlan_tci = VLAN;
        assert_int_equal(
            flow_cache_match(&engine->flows[0], shared->l4_switch.generation, &mbuf, 1), 1);
        assert_int_equal(mbuf->pkt_len, 300);
        rte_pktmbuf_free(mbuf);
    }
}

TEST(a_frame_with_any_bit_flipped_or_cut_short_fares_as_with_the_parser)
{
    for (const struct variant *variant = variants; variant < variants + COUNT_OF(variants);
         variant++) {
        const struct frame intact = frame_of(variant);

        for (size_t bit = 0; bit < intact.length * 8; bit++) {
            struct frame damaged = intact;

            damaged.bytes[bit / 8] ^= 1 << bit % 8;
            compare_with_parser(variant, &damaged, variant->offload_flags);
        }
        for (struct frame cut = intact; --cut.length > 0;)
            compare_with_parser(variant, &cut, variant->offload_flags);
        compare_with_parser(variant, &intact, variant->offload_flags ^ RTE_MBUF_F_RX_VLAN_STRIPPED);
    }
    forget_answers();
}

TEST(a_remembered_flow_follows_the_switch)
{
    struct frame frame = frame_of(variants);
    struct sock *closer = open_sock(1, PORT + 1);

    give(frame);
    assert_receives(sock, PAYLOAD);
    switch_unbind(&shared->l4_switch, &closer->binding);
    sock->binding.reuse_address = closer->binding.reuse_address = true;
    give(frame);
    assert_receives(sock, PAYLOAD);

    assert_int_equal(switch_bind(&shared->l4_switch, &closer->binding,
                                 &(struct endpoint){address(OURS4), htons(PORT)}, 0),
                     0);
    give(frame);
    assert_receives(closer, PAYLOAD);
    switch_unbind(&shared->l4_switch, &closer->binding);
    give(frame);
    assert_receives(sock, PAYLOAD);
}

TEST(a_remembered_flow_follows_its_interface)
{
    uint64_t now = engine->now;

    give(frame_of(variants));
    assert_receives(sock, PAYLOAD);
    assert_int_equal(engine_lock(engine), 0);
    shared->interfaces.entries[0].mac = mac_of(US + 100);
    engine_unlock(engine);
    engine->now = now;
    give(frame_of(variants));
    expect_drops(DROP_FRAME_OTHER_HOST, 1);
}

TEST(a_burst_stops_at_the_sockets_limit)
{
    struct udp_frame frames[8];

    for (unsigned i = 0; i < COUNT_OF(frames); i++)
        frames[i] = frame_to_port(PORT);
    sock->rx.limit = 3 * QUEUE_BUFFER_CHARGE;
    inject_burst(frames, COUNT_OF(frames));
    assert_int_equal(queue_length(&sock->rx), 3);
    assert_int_equal(sock->rx_dropped, COUNT_OF(frames) - 3);
    expect_drops(DROP_SOCKET_FULL, COUNT_OF(frames) - 3);
}

TEST(unicast_and_broadcast_in_one_burst_stay_in_order)
{
    for (size_t length = 1; length <= 6; length++) {
        struct frame frame = datagram_frame(BETWEEN(PEERS4, length % 3 ? OURS4 : "192.0.2.255"),
                                            PEER_PORT, PORT, length);

        stage(frame.bytes, frame.length, 0);
    }
    engine_step(engine, STEP_ONCE);
    for (size_t length = 1; length <= 6; length++)
        assert_receives(sock, length);
}

#define CACHE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

UNIT_SUITE(flow_cache)
{
    const struct CMUnitTest tests[] = {
        CACHE_TEST(a_flow_is_remembered_from_one_poll_to_the_next),
        CACHE_TEST(a_frame_with_any_bit_flipped_or_cut_short_fares_as_with_the_parser),
        CACHE_TEST(a_remembered_flow_follows_the_switch),
        CACHE_TEST(a_remembered_flow_follows_its_interface),
        CACHE_TEST(a_burst_stops_at_the_sockets_limit),
        CACHE_TEST(unicast_and_broadcast_in_one_burst_stay_in_order),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
