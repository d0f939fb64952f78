/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/output.h"

#include "poller/net/input.h"

#include <rte_ip_frag.h>

enum {
    UNICAST_TTL = 64,
    MULTICAST_TTL = 1,
    /* Fragments carry multiples of 8 bytes. */
    MAX_FRAGMENTS = IPV4_MAX_LENGTH / ((MIN_MTU - sizeof(struct ipv4_header)) & ~7U) + 1,
};

_Static_assert(PORT_BACKLOG_FOR_ARP + NEIGHBOURS_MAX_HELD + MAX_FRAGMENTS <= PORT_BACKLOG_SIZE &&
                   BURST + MAX_FRAGMENTS < PORT_BACKLOG_FOR_ARP,
               "a datagram that was accepted finds room in the port's backlog");

/* Where a datagram's frames go: to the port, or to wait at a neighbour. */
struct way_out {
    const struct interface *interface;
    struct mac_address mac;
    struct neighbour *unresolved;
};

void output_frame(const struct interface *interface, const struct mac_address *destination,
                  uint16_t type, struct rte_mbuf *mbuf)
{
    ethernet_write(packet_push(mbuf, sizeof(struct ethernet_header)), destination, &interface->mac,
                   type);
    /* Not every device pads. */
    if (unlikely(mbuf->data_len < ETHER_MIN_FRAME)) {
        memset(rte_pktmbuf_mtod_offset(mbuf, void *, mbuf->data_len), 0,
               ETHER_MIN_FRAME - mbuf->data_len);
        mbuf->pkt_len = mbuf->data_len = ETHER_MIN_FRAME;
    }
}

static void emit(struct engine *engine, const struct way_out *way, struct rte_mbuf *mbuf)
{
    output_frame(way->interface, &way->mac, ETHER_TYPE_IPV4, mbuf);
    if (unlikely(way->unresolved))
        neighbour_hold(engine, way->unresolved, mbuf);
    else
        port_send(engine, way->interface->port, mbuf);
}

/* DF stays clear: without path MTU discovery, routers must be free to fragment. */
static void add_ip_header(struct engine *engine, struct rte_mbuf *mbuf, bool with_checksum)
{
    const struct packet *packet = packet_of(mbuf);
    struct ipv4_fields fields = {
        .source = ip_to_v4(&packet->source),
        .destination = ip_to_v4(&packet->destination),
        .payload_length = (uint16_t)mbuf->pkt_len,
        .id = engine->next_ip_id++,
        .protocol = packet->protocol,
        .ttl = packet->kind == DESTINATION_MULTICAST ? MULTICAST_TTL : UNICAST_TTL,
    };

    ipv4_write(packet_push(mbuf, sizeof(struct ipv4_header)), &fields, with_checksum);
}

static void send_whole(struct engine *engine, const struct way_out *way, struct rte_mbuf *mbuf)
{
    bool device_sums = engine->shared->ports[way->interface->port].sums_ip;

    add_ip_header(engine, mbuf, !device_sums);
    if (device_sums)
        mbuf->ol_flags |= RTE_MBUF_F_TX_IP_CKSUM;
    if (mbuf->ol_flags) {
        mbuf->ol_flags |= RTE_MBUF_F_TX_IPV4;
        mbuf->l2_len = sizeof(struct ethernet_header);
        mbuf->l3_len = sizeof(struct ipv4_header);
    }
    emit(engine, way, mbuf);
}

/* By copy, because not every driver sends chains. False if buffers are short. */
static SLOW_PATH bool send_fragments(struct engine *engine, const struct way_out *way,
                                     struct rte_mbuf *mbuf)
{
    struct rte_mbuf *fragments[MAX_FRAGMENTS];

    add_ip_header(engine, mbuf, false);

    int32_t count = rte_ipv4_fragment_copy_nonseg_packet(mbuf, fragments, MAX_FRAGMENTS,
                                                         way->interface->mtu, engine->shared->pool);

    if (count < 0) {
        packet_pull(mbuf, sizeof(struct ipv4_header));
        return false;
    }
    rte_pktmbuf_free(mbuf);
    for (int32_t i = 0; i < count; i++) {
        ipv4_seal(rte_pktmbuf_mtod(fragments[i], struct ipv4_header *));
        emit(engine, way, fragments[i]);
    }
    return true;
}

static bool send_to(struct engine *engine, const struct way_out *way, struct rte_mbuf *mbuf)
{
    if (unlikely(mbuf->nb_segs > 1 || !output_fits_one_frame(way->interface, mbuf->pkt_len)))
        return send_fragments(engine, way, mbuf);
    send_whole(engine, way, mbuf);
    return true;
}

static bool send_to_neighbour(struct engine *engine, struct way_out *way, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    struct neighbour *neighbour = neighbour_use(engine, packet->interface, &packet->next_hop);

    if (unlikely(!neighbour)) {
        drop(&engine->drops, DROP_NEIGHBOUR_TABLE, mbuf);
        return true;
    }
    if (unlikely(!neighbour->resolved)) {
        enum hold_verdict verdict = neighbour_may_hold(engine, neighbour);

        if (verdict == HOLD_NEVER)
            drop(&engine->drops, DROP_NEIGHBOUR_BACKLOG, mbuf);
        if (verdict != HOLD_NOW)
            return verdict == HOLD_NEVER;
        way->unresolved = neighbour;
    }
    way->mac = neighbour->mac;
    return send_to(engine, way, mbuf);
}

static SLOW_PATH void deliver_locally(struct engine *engine, struct rte_mbuf *mbuf)
{
    engine->pool_spare = 0;
    udp_deliver(engine, mbuf);
}

bool output_datagram(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);
    struct way_out way = {.interface = &engine->shared->interfaces.entries[packet->interface]};

    if (unlikely(packet->kind == DESTINATION_LOCAL)) {
        deliver_locally(engine, mbuf);
        return true;
    }
    if (unlikely(engine->shared->ports[way.interface->port].link == LINK_DOWN)) {
        drop(&engine->drops, DROP_LINK_DOWN, mbuf);
        return true;
    }
    if (unlikely(!port_make_room(engine, way.interface->port)))
        return false;

    if (unlikely(packet->kind == DESTINATION_MULTICAST))
        way.mac = mac_from_multicast(&packet->destination);
    else if (way.interface->next_hop_fixed)
        way.mac = way.interface->next_hop_mac;
    else
        return send_to_neighbour(engine, &way, mbuf);
    return send_to(engine, &way, mbuf);
}
