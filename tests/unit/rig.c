/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/unit/rig.h"
#include "poller/engine/instance.h"
#include "poller/engine/sock_control.h"

#include <rte_eth_ring.h>
#include <rte_ethdev.h>

struct shared *shared;
struct engine *engine;

static struct rte_ring *inbound;
static struct rte_ring *outbound;
static uint16_t port_id;

struct ip_address host(unsigned number)
{
    return ip_from_v4(htonl(0xc0000200 + number));
}

struct mac_address mac_of(unsigned number)
{
    return (struct mac_address){{2, 0, 0, 0, 0, (uint8_t)number}};
}

int rig_start(void **state)
{
    if (start_eal(state) < 0)
        return -1;
    inbound = rte_ring_create("in", WIRE_SLOTS, SOCKET_ID_ANY, RING_F_EXACT_SZ);
    outbound = rte_ring_create("out", WIRE_SLOTS, SOCKET_ID_ANY, RING_F_EXACT_SZ);

    struct rte_ring *in[RIG_QUEUES] = {inbound, inbound, inbound};
    struct rte_ring *out[RIG_QUEUES] = {outbound, outbound, outbound};

    port_id = (uint16_t)rte_eth_from_rings("rig", in, RIG_QUEUES, out, RIG_QUEUES, 0);

    int result = rte_eth_dev_configure(port_id, RIG_QUEUES, RIG_QUEUES, &(struct rte_eth_conf){0});

    for (uint16_t queue = 0; queue < RIG_QUEUES && result == 0; queue++)
        result = rte_eth_rx_queue_setup(port_id, queue, WIRE_SLOTS, 0, NULL, pool) ||
                 rte_eth_tx_queue_setup(port_id, queue, WIRE_SLOTS, 0, NULL);
    return result || rte_eth_dev_start(port_id);
}

void rig_set_up_queues(unsigned count)
{
    struct interface interface = {
        .addresses = {{host(US), 24}}, .address_count = 1, .mac = mac_of(US), .mtu = DEFAULT_MTU};

    shared = shared_create(pool, count);
    engine = shared->engines[0];
    engine->now = ticks_from_ms(1000000);
    shared->ports[0] = (struct port){.id = port_id, .link = LINK_UP, .attached = true};
    shared->port_count = 1;
    interface_table_add(&shared->interfaces, &interface);
}

int rig_set_up(void **state)
{
    (void)state;
    rig_set_up_queues(1);
    return 0;
}

int rig_tear_down(void **state)
{
    struct drop_counters unexpected = engine->drops;

    for (unsigned i = 0; i < MAX_SOCKETS; i++)
        queue_purge(&shared->socks[i].rx, &engine->drops);
    engine_set_link(engine, 0, false);
    advance_ms(NEIGHBOUR_PROBES * NEIGHBOUR_PROBE_INTERVAL_MS + TIMER_PERIOD_MS);
    discard_frames();
    shared_destroy(shared); /* before any failure, so that the next test can start */
    for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++)
        if (unexpected.count[reason] != 0)
            fail_msg("unexpected drop: %s", drop_name(reason));
    return check_pool_is_full(state);
}

struct udp_frame frame_to_port(uint16_t port)
{
    struct endpoint from = {host(PEER), htons(7)};
    struct endpoint to = {host(US), htons(port)};
    struct udp_frame frame = {.ethernet = {mac_of(US), mac_of(PEER), htons(ETHER_TYPE_IPV4)}};
    struct ipv4_fields fields = {.source = ip_to_v4(&from.address),
                                 .destination = ip_to_v4(&to.address),
                                 .payload_length = sizeof(frame.udp) + sizeof(frame.payload),
                                 .protocol = IPPROTO_UDP,
                                 .ttl = 64};

    fill_pattern(frame.payload, 0, sizeof(frame.payload));
    ipv4_write(&frame.ip, &fields, true);
    udp_write(&frame.udp, &from, &to, sizeof(frame.payload));
    udp_finish(&frame.udp, checksum_add(0, frame.payload, sizeof(frame.payload)));
    return frame;
}

void stage_mbuf(struct rte_mbuf *mbuf)
{
    mbuf->vlan_tci = 5; /* counts only with its flag */
    assert_int_equal(rte_ring_enqueue(inbound, mbuf), 0);
}

void stage(const void *frame, size_t length, uint64_t offload_flags)
{
    struct rte_mbuf *mbuf = mbuf_with(frame, length);

    mbuf->ol_flags = offload_flags;
    stage_mbuf(mbuf);
}

void inject(const void *frame, size_t length, uint64_t offload_flags)
{
    stage(frame, length, offload_flags);
    assert_int_equal(engine_step(engine, STEP_ONCE), 1);
}

void inject_burst(const struct udp_frame *frames, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        assert_int_equal(rte_ring_enqueue(inbound, mbuf_with(&frames[i], sizeof(*frames))), 0);
    assert_int_equal(engine_step(engine, STEP_ONCE), count);
}

void inject_arp(enum arp_operation operation, unsigned sender, unsigned mac, unsigned target)
{
    struct udp_frame frame = {.ethernet = {MAC_BROADCAST, mac_of(mac), htons(ETHER_TYPE_ARP)}};

    arp_write(&frame.ip, &(struct arp_message){.operation = operation,
                                               .sender_mac = mac_of(mac),
                                               .sender = host(sender),
                                               .target = host(target)});
    inject(&frame, sizeof(frame), 0);
}

void advance_ms(unsigned ms)
{
    do {
        unsigned step = RTE_MIN(ms, (unsigned)TIMER_PERIOD_MS);

        engine->now += ticks_from_ms(step);
        engine_step(engine, STEP_ONCE);
        ms -= step;
    } while (ms > 0);
}

size_t take_bytes(void *bytes, size_t size)
{
    void *object;

    memset(bytes, 0, size);
    if (rte_ring_dequeue(outbound, &object) != 0)
        return 0;

    size_t length = ((struct rte_mbuf *)object)->pkt_len;

    assert_true(length >= ETHER_MIN_FRAME);
    packet_read(object, bytes, RTE_MIN(size, length));
    rte_pktmbuf_free(object);
    return length;
}

bool take_frame(struct udp_frame *frame)
{
    return take_bytes(frame, sizeof(*frame)) > 0;
}

unsigned discard_frames(void)
{
    struct udp_frame frame;
    unsigned count = 0;

    while (take_frame(&frame))
        count++;
    return count;
}

unsigned reset_wire(void)
{
    unsigned count = 0;

    inbound->cons.head = inbound->cons.tail;
    outbound->prod.head = outbound->prod.tail;
    for (void *mbuf; rte_ring_dequeue(inbound, &mbuf) == 0; count++)
        packet_free(mbuf);
    return count;
}

struct sock *open_sock(unsigned index, uint16_t port)
{
    struct sock *sock = &shared->socks[index];

    sock_reset(shared, sock);
    sock->rx.ring = queue_ring_create(QUEUE_DEFAULT_LIMIT);
    sock->tx.ring = queue_ring_create(QUEUE_DEFAULT_LIMIT);
    assert_int_equal(switch_bind(&shared->l4_switch, &sock->binding,
                                 &(struct endpoint){ip_from_v4(0), htons(port)}, 0),
                     0);
    return sock;
}

int route_to(struct ip_address destination, struct route *route)
{
    return route_find(&shared->interfaces, &(struct route_query){.destination = destination},
                      route);
}

void queue_datagrams(struct sock *sock, struct ip_address to, uint16_t tag, unsigned count)
{
    struct udp_header header = {.source_port = tag};
    struct route route;

    assert_int_equal(route_to(to, &route), 0);
    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *mbuf = mbuf_with(&header, sizeof(header));

        *packet_of(mbuf) =
            (struct packet){.source = route.source, .destination = to, .protocol = IPPROTO_UDP};
        route_apply(&shared->interfaces, &route, packet_of(mbuf));
        assert_true(
            queue_push(&sock->tx, &mbuf, 1, queue_room(&sock->tx), INT64_MAX, packet_length, NULL));
    }
    engine_mark_pending(engine, sock);
}

void expect_drops(enum drop_reason reason, uint64_t count)
{
    if (engine->drops.count[reason] != count)
        fail_msg("%s: %ju drops, not %ju", drop_name(reason), engine->drops.count[reason], count);
    engine->drops.count[reason] = 0;
}
