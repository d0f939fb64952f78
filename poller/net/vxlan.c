/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/vxlan.h"

#include "poller/net/fdb.h"
#include "poller/net/output.h"
#include "poller/port/port.h"

#include <errno.h>

unsigned vxlan_overhead(enum ip_family family)
{
    return (unsigned)(ip_header_size(family) + VXLAN_ENCAP_SIZE + sizeof(struct ethernet_header));
}

static const struct tunnel *tunnel_of(const struct engine *engine, const struct interface *overlay)
{
    return &engine->shared->tunnels.entries[overlay->tunnel];
}

/* Where a frame goes: to the one remote that has its FDB entry, or else to all. */
static const struct remote *remotes_for(struct engine *engine, const struct tunnel *tunnel,
                                        const struct mac_address *mac, unsigned *count)
{
    const struct fdb_entry *entry = fdb_lookup(engine, tunnel->interface, mac);

    *count = entry ? 1 : tunnel->remote_count;
    return entry ? &entry->remote : tunnel->remotes;
}

NOINLINE bool vxlan_is_ready(struct engine *engine, const struct interface *interface,
                             const struct mac_address *mac)
{
    const struct tunnel *tunnel = tunnel_of(engine, interface);
    unsigned count = 0;
    const struct remote *remotes = mac ? remotes_for(engine, tunnel, mac, &count) : NULL;

    for (unsigned port = 0; !mac && port < engine->shared->port_count; port++)
        if ((tunnel->ports & 1U << port) && !port_make_room(engine, port))
            return false;
    for (unsigned i = 0; i < count; i++)
        if (!output_is_ready(engine, &remotes[i].route))
            return false;
    return true;
}

uint32_t vxlan_flow(const struct packet *inner, const struct udp_header *ports)
{
    uint32_t both = 0;

    if (inner->protocol == IPPROTO_UDP && !(inner->flags & PACKET_RAW))
        memcpy(&both, ports, sizeof(both));
    return (uint32_t)ip_hash(&inner->destination, ip_hash(&inner->source, both));
}

/* The metadata of the packet that takes a frame to `remote`. */
static struct packet outer_packet(const struct shared *shared, const struct remote *remote,
                                  const uint8_t *frame, size_t size)
{
    struct packet outer = {
        .destination = remote->address,
        .protocol = IPPROTO_UDP,
        .ttl = DEFAULT_TTL,
        .tos = vxlan_outer_class(frame, size),
    };

    route_apply(&shared->interfaces, &remote->route, &outer);
    outer.mtu =
        (uint16_t)RTE_MAX(RTE_MIN((unsigned)outer.mtu, path_mtu(&shared->paths, &remote->address)),
                          (unsigned)PATH_LEAST_IPV4_MTU);
    return outer;
}

/* Leaves the UDP length and checksum zero. */
static void write_encap(struct udp_header *udp, const struct tunnel *tunnel, uint32_t flow)
{
    uint32_t port = VXLAN_FIRST_SOURCE_PORT + flow % (UINT16_MAX + 1 - VXLAN_FIRST_SOURCE_PORT);

    *udp = (struct udp_header){htons((uint16_t)port), tunnel->udp_port, 0, 0};
    vxlan_write((struct vxlan_header *)(udp + 1), tunnel->vni);
}

int vxlan_write_outer(struct engine *engine, const struct interface *interface, uint8_t *frame,
                      size_t size, uint32_t flow, struct packet *outer)
{
    const struct tunnel *tunnel = tunnel_of(engine, interface);
    unsigned count;
    const struct remote *remote =
        remotes_for(engine, tunnel, &((struct ethernet_header *)frame)->destination, &count);

    if (count != 1 || tunnel->is_barred)
        return -EAGAIN;
    *outer = outer_packet(engine->shared, remote, frame, size);
    write_encap((struct udp_header *)(frame - VXLAN_ENCAP_SIZE), tunnel, flow);
    return 0;
}

static void encapsulate(struct engine *engine, const struct tunnel *tunnel,
                        const struct remote *remote, struct rte_mbuf *frame, uint32_t flow)
{
    struct packet *outer = packet_of(frame);

    *outer =
        outer_packet(engine->shared, remote, rte_pktmbuf_mtod(frame, uint8_t *), frame->data_len);

    struct udp_header *udp = packet_push(frame, VXLAN_ENCAP_SIZE);

    write_encap(udp, tunnel, flow);
    udp->length = htons((uint16_t)frame->pkt_len);
    /* Over IPv4 the inner checksums suffice. IPv6 must have one of its own. */
    if (!ip_is_v4(&remote->address))
        udp->checksum = udp_checksum_of(
            packet_sum(frame) + checksum_pseudo_header(&outer->source, &outer->destination,
                                                       IPPROTO_UDP, (uint16_t)frame->pkt_len));
    packet_forget_verdicts(frame);
    output_admitted(engine, frame);
}

NOINLINE void vxlan_output(struct engine *engine, const struct interface *interface,
                           struct rte_mbuf *frame)
{
    const struct tunnel *tunnel = tunnel_of(engine, interface);
    struct port_counters *counters = &engine->tunnels[interface->tunnel];
    uint32_t flow = frame->hash.usr;
    unsigned count;
    const struct remote *remotes = remotes_for(
        engine, tunnel, &rte_pktmbuf_mtod(frame, struct ethernet_header *)->destination, &count);
    bool has_headroom = rte_pktmbuf_headroom(frame) >= VXLAN_MAX_OUTER_HEADERS;

    if (unlikely(tunnel->is_barred)) {
        drop(&engine->drops, DROP_HOST_POLICY, frame);
        return;
    }
    stat_add(&counters->tx_packets, 1);
    stat_add(&counters->tx_bytes, frame->pkt_len);
    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *copy =
            has_headroom && i == count - 1 ? frame : packet_copy(frame, 0, frame->pkt_len);

        if (copy)
            encapsulate(engine, tunnel, &remotes[i], copy, flow);
        else
            drop(&engine->drops, DROP_NO_BUFFER, NULL);
    }
    if (!has_headroom)
        packet_free(frame);
}
