/* SPDX-License-Identifier: BSD-3-Clause */
/* A header template must give the frames that the exception path gives, and never stale ones. */
#include "poller/engine/datapath.h"
#include "poller/net/fdb.h"
#include "tests/unit/traffic.h"

#define PLAIN "[port0]\nip_addr = " OURS4 "/24\nip6_addr = " OURS6 "\n"
#define OVERLAY "[vxlan0]\nvni = 42\nip_addr = 10.0.0.1/24\nip6_addr = fd00::1\nremote = "

static const struct udp_header ports = {0x0900, 0x0700, 0, 0};
static struct sock *sock;

static struct packet packet_for(const char *destination)
{
    struct packet packet = {.destination = address(destination),
                            .protocol = IPPROTO_UDP,
                            .ttl = 33,
                            .tos = 0x2b,
                            .flags = PACKET_DONT_FRAGMENT};
    struct route route;

    assert_int_equal(route_to(packet.destination, &route), 0);
    route_apply(&shared->interfaces, &route, &packet);
    return packet;
}

static void learn(const char *neighbour, unsigned mac)
{
    struct packet packet = packet_for(neighbour);
    struct mac_address its = mac_of(mac);

    neighbour_learn(engine, packet.interface, &packet.next_hop, &its, LEARN_ADD);
}

static struct rte_mbuf *payload_of(size_t length)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

    memset(mbuf->buf_addr, 0xee, mbuf->buf_len);
    mbuf->data_off += MAX_TEMPLATE_SIZE;
    fill_pattern((uint8_t *)rte_pktmbuf_append(mbuf, (uint16_t)length), 0, length);
    return mbuf;
}

static struct rte_mbuf *frame_of(struct header_template *template, size_t length)
{
    struct rte_mbuf *mbuf = payload_of(length);

    template_push(template, mbuf, mbuf->data_off, length, packet_sum(mbuf));
    return mbuf;
}

static struct rte_mbuf *datagram_of(const struct packet *packet, size_t length)
{
    struct rte_mbuf *mbuf = payload_of(length);
    uint64_t sum = packet_sum(mbuf);
    struct udp_header *udp = packet_push(mbuf, sizeof(*udp));

    udp_write(udp, &(struct endpoint){packet->source, ports.source_port},
              &(struct endpoint){packet->destination, ports.destination_port}, length);
    udp_finish(udp, sum);
    *packet_of(mbuf) = *packet;
    return mbuf;
}

static struct frame sent_as(struct rte_mbuf *mbuf)
{
    struct frame frame;

    assert_int_equal(engine_send(engine, sock, &mbuf, 1, engine->now, false), 1);
    frame.length = take_bytes(frame.bytes, sizeof(frame.bytes));
    return frame;
}

static void assert_same_frames(const char *destination, unsigned payload_limit)
{
    struct packet packet = packet_for(destination);
    struct header_template template;

    assert_int_equal(template_make(engine, &template, &packet, &ports), 0);
    assert_int_equal(template.payload_limit, payload_limit);
    for (size_t length = 0; length < payload_limit; length += length < 40 ? 1 : 97) {
        memset(&engine->ip_ids, 0, sizeof(engine->ip_ids));

        struct frame expected = sent_as(datagram_of(&packet, length));
        struct port_counters tunnelled = engine->tunnels[0];
        uint64_t counted = sock->sent.bytes;

        memset(&engine->ip_ids, 0, sizeof(engine->ip_ids));
        template_make(engine, &template, &packet, &ports);

        struct frame frame = sent_as(frame_of(&template, length));

        assert_memory_equal(&frame, &expected, sizeof(frame));
        assert_int_equal(sock->sent.bytes, 2 * counted);
        assert_int_equal(engine->tunnels[0].tx_bytes, 2 * tunnelled.tx_bytes);
        queue_tally_reset(&sock->sent);
        engine->tunnels[0] = (struct port_counters){0};
    }
}

static int set_up(void **state)
{
    rig_set_up(state);
    sock = open_sock(0, PORT);
    return 0;
}

TEST(frames_on_a_link_equal_the_exception_paths)
{
    for (int is_tagged = 0; is_tagged < 2; is_tagged++) {
        configure(is_tagged ? PLAIN "vlan = 5\n" : PLAIN);
        learn(PEERS4, PEER);
        learn(PEERS6, PEER);
        assert_same_frames(PEERS4, 1473);
        assert_same_frames(PEERS6, 1453);
        assert_same_frames("192.0.2.255", 1473);
        assert_same_frames("ff02::99", 1453);
    }
}

static void assert_same_frames_in_a_tunnel(const char *remote, unsigned mtu)
{
    learn(remote, PEER);
    learn("10.0.0.2", PEER + 1);
    learn("fd00::2", PEER + 1);
    assert_same_frames("10.0.0.2", mtu - 27);
    assert_same_frames("fd00::2", mtu - 47);
}

TEST(frames_in_a_tunnel_over_ipv4_equal_the_exception_paths)
{
    configure(PLAIN OVERLAY PEERS4);
    assert_same_frames_in_a_tunnel(PEERS4, 1450);

    struct ip_address remote = address(PEERS4);

    path_lower_mtu(&shared->paths, &remote, 1300, engine->now);
    assert_same_frames("10.0.0.2", 1250 - 27);
}

TEST(frames_in_a_tunnel_over_tagged_ipv6_equal_the_exception_paths)
{
    configure(PLAIN "vlan = 5\n" OVERLAY PEERS6);
    assert_same_frames_in_a_tunnel(PEERS6, 1430);
}

/* Asserts that the template has gone stale, and makes it again. Returns whether it can be used. */
static bool is_usable_after_a_change(struct header_template *template, const char *destination)
{
    struct packet packet = packet_for(destination);

    assert_int_not_equal(template->generation, engine->template_generation);
    engine_make_template(engine, template, &packet, &ports, engine->now);
    assert_int_equal(template->generation, engine->template_generation);
    discard_frames();
    return template->payload_limit > 0;
}

TEST(a_template_follows_the_neighbour_and_the_link)
{
    struct header_template template = {.generation = engine->template_generation - 1};

    assert_false(is_usable_after_a_change(&template, PEERS4));
    for (unsigned mac = PEER; mac <= PEER + 1; mac++) {
        learn(PEERS4, mac);
        assert_true(is_usable_after_a_change(&template, PEERS4));
        assert_int_equal(sent_as(frame_of(&template, 0)).bytes[5], mac);
    }
    learn(PEERS4, PEER + 1);
    assert_int_equal(template.generation, engine->template_generation);

    /* Making a template counts as a use, so an old entry is probed, and given up. */
    advance_ms(NEIGHBOUR_REACHABLE_MS);
    template.generation--;
    assert_true(is_usable_after_a_change(&template, PEERS4));
    advance_ms((NEIGHBOUR_PROBES + 1) * NEIGHBOUR_PROBE_INTERVAL_MS);
    assert_false(is_usable_after_a_change(&template, PEERS4));

    learn(PEERS4, PEER);
    assert_true(is_usable_after_a_change(&template, PEERS4));
    engine_set_link(engine, 0, false);
    assert_false(is_usable_after_a_change(&template, PEERS4));
}

TEST(a_template_follows_the_fdb)
{
    struct header_template template = {.generation = engine->template_generation - 1};

    configure(PLAIN OVERLAY PEERS4 ", 192.0.2.3\n");
    learn(PEERS4, PEER);
    learn("192.0.2.3", PEER + 1);
    learn("10.0.0.2", 9);
    assert_false(is_usable_after_a_change(&template, "10.0.0.2")); /* it is flooded */
    for (unsigned i = 0; i < 2; i++) {
        const struct tunnel *tunnel = &shared->tunnels.entries[0];

        fdb_insert(engine, &(struct fdb_entry){mac_of(9), tunnel->interface, engine->now,
                                               tunnel->remotes[i]});
        assert_true(is_usable_after_a_change(&template, "10.0.0.2"));
        assert_int_equal(sent_as(frame_of(&template, 0)).bytes[5], PEER + i);
    }
}

/* A receiver's GRO needs that. And ids that another flow has reserved must not come twice. */
TEST(a_flows_ids_are_consecutive_and_two_flows_share_none)
{
    static bool is_taken[UINT16_MAX + 1];
    struct ip_id_range flows[] = {ip_id_range(&engine->ip_ids, 5), ip_id_range(&engine->ip_ids, 5)};
    uint16_t first = ip_id_next(&flows[0]);

    for (unsigned i = 1; i < 1000; i++)
        assert_int_equal(ip_id_next(&flows[0]), (uint16_t)(first + i));
    for (unsigned i = 0; i < 60000; i++) {
        uint16_t id = ip_id_next(&flows[i % 3 == 0]);

        assert_false(is_taken[id]);
        is_taken[id] = true;
    }
}

#define TEMPLATE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, rig_tear_down)

UNIT_SUITE(template)
{
    const struct CMUnitTest tests[] = {
        TEMPLATE_TEST(frames_on_a_link_equal_the_exception_paths),
        TEMPLATE_TEST(frames_in_a_tunnel_over_ipv4_equal_the_exception_paths),
        TEMPLATE_TEST(frames_in_a_tunnel_over_tagged_ipv6_equal_the_exception_paths),
        TEMPLATE_TEST(a_template_follows_the_neighbour_and_the_link),
        TEMPLATE_TEST(a_template_follows_the_fdb),
        TEMPLATE_TEST(a_flows_ids_are_consecutive_and_two_flows_share_none),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
