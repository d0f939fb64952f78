/* SPDX-License-Identifier: BSD-3-Clause */
/* Raw sockets that have a prefix. */
#include "poller/net/input.h"
#include "tests/unit/traffic.h"

#include <rte_random.h>

static struct sock *open_prefix(unsigned index, const char *start, uint8_t length)
{
    struct sock *sock = open_sock(index, PORT);
    struct binding *binding = &sock->binding;

    switch_remove(&shared->l4_switch, binding);
    *binding = (struct binding){.local = {address(start), htons(IPPROTO_RAW)},
                                .is_ipv6 = strchr(start, ':'),
                                .protocol = IPPROTO_RAW,
                                .has_prefix = true,
                                .prefix_length = length};
    switch_insert(&shared->l4_switch, binding);
    return sock;
}

static void assert_gets(struct sock *sock, struct envelope envelope)
{
    struct frame frame = ip_frame(envelope, IPPROTO_SCTP, "any", 3);
    size_t length =
        (strchr(envelope.to, ':') ? sizeof(struct ipv6_header) : sizeof(struct ipv4_header)) + 3;

    frame.length += 5; /* padding */
    give(frame);

    struct rte_mbuf *mbuf = queue_pop(&sock->rx);

    assert_non_null(mbuf);
    assert_int_equal(mbuf->pkt_len, length);
    assert_memory_equal(rte_pktmbuf_mtod(mbuf, void *), frame.bytes + IP_AT, length);
    rte_pktmbuf_free(mbuf);
}

TEST(the_longest_prefix_gets_the_packet_as_it_came)
{
    struct sock *narrow = open_prefix(0, "10.1.0.0", 17);
    struct sock *all = open_prefix(1, "0.0.0.0", 0);
    struct sock *wide = open_prefix(2, "10.0.0.0", 8);
    struct sock *ipv6 = open_prefix(3, "2001:db8:60::", 47);

    assert_gets(narrow, BETWEEN(PEERS4, "10.1.127.255"));
    assert_gets(wide, BETWEEN(PEERS4, "10.1.128.0"));
    assert_gets(all, BETWEEN(PEERS4, "11.0.0.0"));
    assert_gets(ipv6, BETWEEN(PEERS6, "2001:db8:61::1"));
    switch_unbind(&shared->l4_switch, &narrow->binding);
    assert_gets(wide, BETWEEN(PEERS4, "10.1.127.255"));

    wide->binding.device = LOOPBACK_INDEX;
    assert_gets(all, BETWEEN(PEERS4, "10.1.127.255"));
    give_datagram(BETWEEN(PEERS6, "2001:db8:62::1"), 1);
    give_datagram(BETWEEN(OURS4, "10.0.0.1"), 1);
    give_datagram(BETWEEN(PEERS4, "127.0.0.1"), 1);
    give_datagram(BETWEEN(PEERS4, "239.0.0.1"), 1);
    expect_drops(DROP_IP_OTHER_HOST, 4);
    give(ip_frame(BETWEEN(PEERS4, OURS4), IPPROTO_SCTP, "any", 3));
    expect_drops(DROP_IP_PROTOCOL, 1);
}

/* Of what the sockets have got, and the drops. */
static uint64_t digest(struct sock *const socks[2])
{
    uint64_t sum = 0;

    for (unsigned i = 0; i < 2; i++) {
        for (struct rte_mbuf *mbuf; (mbuf = queue_pop(&socks[i]->rx)) != NULL;) {
            sum = (sum * 31 + packet_sum(mbuf) + mbuf->pkt_len + packet_of(mbuf)->tos) * 31 +
                  ip_hash(&packet_of(mbuf)->source, i);
            rte_pktmbuf_free(mbuf);
        }
    }
    for (unsigned i = 0; i < DROP_REASON_COUNT; i++)
        sum = sum * 31 + engine->drops.count[i];
    engine->drops = (struct drop_counters){0};
    return sum;
}

TEST(a_damaged_burst_fares_as_its_frames_do_alone)
{
    struct sock *const socks[] = {open_prefix(0, "10.0.0.0", 8), open_prefix(1, "10.0.0.0", 28)};
    struct udp_frame frames[8];

    rte_srand(3);
    for (unsigned round = 0; round < 3000; round++) {
        for (struct udp_frame *frame = frames; frame < frames + COUNT_OF(frames); frame++) {
            *frame = frame_to_port(PORT);
            frame->ip.destination = htonl(0x0a000001);
            ipv4_seal(&frame->ip);
            ((uint8_t *)frame)[rte_rand_max(sizeof(*frame))] ^= (uint8_t)(1 << rte_rand_max(8));
            if (round % 2 &&
                ipv4_header_length(frame->ip.version_and_length) <= sizeof(*frame) - IP_AT)
                ipv4_seal(&frame->ip);
            inject(frame, sizeof(*frame), 0);
        }

        uint64_t alone = digest(socks);

        inject_burst(frames, COUNT_OF(frames));
        assert_int_equal(digest(socks), alone);
    }
}

UNIT_SUITE(prefix)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(the_longest_prefix_gets_the_packet_as_it_came),
        SITE_TEST(a_damaged_burst_fares_as_its_frames_do_alone),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
