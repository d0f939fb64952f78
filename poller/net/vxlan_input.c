/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/vxlan_input.h"

#include "poller/net/fdb.h"
#include "wire/ether.h"
#include "wire/gso.h"
#include "wire/vxlan.h"

#include <netinet/ip.h>

enum { OUTER_HEADERS = sizeof(struct udp_header) + sizeof(struct vxlan_header) };

static const struct tunnel *find_tunnel(const struct tunnel_table *table, uint16_t udp_port,
                                        const uint32_t *vni)
{
    for (const struct tunnel *tunnel = table->entries; tunnel < table->entries + table->count;
         tunnel++)
        if (tunnel->udp_port == udp_port && (!vni || tunnel->vni == *vni))
            return tunnel;
    return NULL;
}

/* Otherwise any link could inject frames into the overlay, and redirect its FDB entries. */
static bool runs_over(const struct tunnel *tunnel, uint8_t interface)
{
    for (unsigned i = 0; i < tunnel->remote_count; i++)
        if (tunnel->remotes[i].route.interface == interface)
            return true;
    return false;
}

int vxlan_input(struct engine *engine, uint16_t udp_port, struct rte_mbuf *mbuf)
{
    const struct interface *interfaces = engine->shared->interfaces.entries;
    const struct packet *outer = packet_of(mbuf);
    uint32_t vni;

    if (interfaces[outer->interface].is_overlay || (outer->flags & PACKET_LOOPED) ||
        mbuf->data_len < sizeof(struct vxlan_header) + sizeof(struct ethernet_header) ||
        !vxlan_read(rte_pktmbuf_mtod(mbuf, const struct vxlan_header *), &vni)) {
        drop(&engine->drops, DROP_VXLAN_MALFORMED, mbuf);
        return -EPROTO;
    }

    const struct tunnel *tunnel = find_tunnel(&engine->shared->tunnels, udp_port, &vni);

    if (!tunnel || !runs_over(tunnel, outer->interface)) {
        drop(&engine->drops, DROP_VXLAN_VNI, mbuf);
        return -ENODEV;
    }
    packet_pull(mbuf, sizeof(struct vxlan_header));

    struct ethernet_header *frame = rte_pktmbuf_mtod(mbuf, struct ethernet_header *);
    struct port_counters *counters = &engine->tunnels[interfaces[tunnel->interface].tunnel];

    stat_add(&counters->rx_packets, 1);
    stat_add(&counters->rx_bytes, mbuf->pkt_len);
    fdb_learn(engine, tunnel, &frame->source, outer);
    if (IPTOS_ECN(outer->tos) == IPTOS_ECN_CE)
        vxlan_mark_congestion(frame, mbuf->data_len);
    packet_forget_verdicts(mbuf); /* they are about the outer headers */
    return tunnel->interface;
}

NOINLINE bool vxlan_excuses_checksum(const struct engine *engine, struct rte_mbuf *datagram)
{
    const struct udp_header *udp = rte_pktmbuf_mtod(datagram, struct udp_header *);

    return engine->shared->interfaces.entries[packet_of(datagram)->interface]
               .trusts_unfinished_sums &&
           find_tunnel(&engine->shared->tunnels, udp->destination_port, NULL) &&
           datagram->data_len >= OUTER_HEADERS &&
           gso_checksum_is_unfinished((const char *)udp + OUTER_HEADERS,
                                      datagram->data_len - OUTER_HEADERS);
}

int vxlan_take_error(struct engine *engine, const struct icmp_error *error,
                     const struct icmp_quote *quote)
{
    if (ntohs(quote->from.port) < VXLAN_FIRST_SOURCE_PORT ||
        !find_tunnel(&engine->shared->tunnels, quote->to.port, NULL))
        return -ENOENT;
    if (error->is_about_mtu)
        path_lower_mtu(&engine->shared->paths, &quote->to.address, error->info, engine->now);
    return 0;
}
