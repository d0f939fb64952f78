/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/template.h"

#include "poller/net/neighbour.h"
#include "wire/vxlan.h"

#include <errno.h>

/* Writes the link's header in front of `*start`, and moves that. */
static int prepend_link_header(struct engine *engine, const struct packet *packet, uint8_t **start)
{
    const struct interface *interface = &engine->shared->interfaces.entries[packet->interface];
    struct mac_address mac;

    if (!interface->is_overlay && engine->shared->ports[interface->port].link != LINK_UP)
        return -EAGAIN;
    if (output_needs_neighbour(interface, packet)) {
        const struct neighbour *neighbour =
            neighbour_use(engine, packet->interface, &packet->next_hop);

        if (!neighbour || !neighbour->resolved)
            return -EAGAIN;
        mac = neighbour->mac;
    } else {
        mac = output_fixed_mac(interface, packet);
    }
    *start -= output_link_header_size(interface);
    output_write_link_header(*start, interface, &mac, ether_type_of(&packet->destination));
    return 0;
}

/* The same with the IP header too, for the UDP header at `*start`. */
static int prepend_layer(struct engine *engine, const struct packet *packet,
                         struct template_layer *layer, uint8_t **start)
{
    const struct udp_header *udp = (const struct udp_header *)*start;

    *layer = (struct template_layer){
        .udp_sum = checksum_pseudo_header(&packet->source, &packet->destination, IPPROTO_UDP, 0) +
                   udp->source_port + udp->destination_port,
        .is_ipv4 = ip_is_v4(&packet->destination),
    };
    *start -= ip_header_size(ip_family_of(&packet->destination));
    output_write_ip_header(*start, packet, 0, 0, false);
    if (layer->is_ipv4) {
        ((struct ipv4_header *)*start)->total_length = 0;
        layer->ip_sum = checksum_fold(checksum_add(0, *start, sizeof(struct ipv4_header)));
        layer->ids = ip_id_range(&engine->ip_ids, output_id_key(engine, packet));
    }
    return prepend_link_header(engine, packet, start);
}

static unsigned payload_limit(const struct interface *interface, const struct packet *packet,
                              size_t headers)
{
    return (unsigned)(packet->mtu + output_link_header_size(interface) - headers + 1);
}

/* Puts the tunnel's headers in front of the inner ones, which begin at `*start`. */
static int prepend_tunnel(struct engine *engine, struct header_template *template,
                          const struct packet *inner, uint32_t flow, uint8_t **start)
{
    const struct interface *interfaces = engine->shared->interfaces.entries;
    const uint8_t *inner_start = *start;
    struct packet outer;
    int result = vxlan_write_outer(engine, &interfaces[inner->interface], *start, template->size,
                                   flow, &outer);

    *start -= VXLAN_ENCAP_SIZE;
    if (result < 0 || (result = prepend_layer(engine, &outer, &template->outer, start)) < 0)
        return result;
    template->meta.outer_size = (uint8_t)(inner_start - *start);
    template->meta.tunnel = interfaces[inner->interface].tunnel;
    template->size += template->meta.outer_size;
    template->port = interfaces[outer.interface].port;
    template->payload_limit =
        RTE_MIN(template->payload_limit,
                payload_limit(&interfaces[outer.interface], &outer, template->size));
    return 0;
}

static void offload_udp_checksum(struct header_template *template,
                                 const struct interface *interface, const struct udp_header *ports)
{
    bool is_ipv4 = template->inner.is_ipv4;

    template->ol_flags =
        RTE_MBUF_F_TX_UDP_CKSUM | (is_ipv4 ? RTE_MBUF_F_TX_IPV4 : RTE_MBUF_F_TX_IPV6);
    template->tx_offload =
        rte_mbuf_tx_offload(output_link_header_size(interface),
                            ip_header_size(is_ipv4 ? FAMILY_IPV4 : FAMILY_IPV6), 0, 0, 0, 0, 0);
    /* The device wants the pseudo-header's sum alone. */
    template->inner.udp_sum -= (uint64_t)ports->source_port + ports->destination_port;
}

int template_make(struct engine *engine, struct header_template *template,
                  const struct packet *packet, const struct udp_header *ports)
{
    const struct interface *interface = &engine->shared->interfaces.entries[packet->interface];
    bool is_udp = !(packet->flags & PACKET_RAW);
    uint8_t headers[MAX_TEMPLATE_SIZE];
    uint8_t *const end = headers + sizeof(headers);
    uint8_t *start = end;
    int result = -EAGAIN;

    *template = (struct header_template){.port = interface->port};
    if (is_udp) {
        start = memcpy(end - sizeof(*ports), ports, sizeof(*ports));
        result = prepend_layer(engine, packet, &template->inner, &start);
    } else if ((packet->flags & PACKET_HDRINCL) && !interface->is_overlay) {
        result = prepend_link_header(engine, packet, &start);
    }
    template->size = (size_t)(end - start);
    template->least_payload = ETHER_MIN_FRAME - RTE_MIN(template->size, (size_t)ETHER_MIN_FRAME);
    template->payload_limit = payload_limit(interface, packet, template->size);
    if (result == 0 && interface->is_overlay)
        result = prepend_tunnel(engine, template, packet, vxlan_flow(packet, ports), &start);
    else if (is_udp && interface->sums_udp)
        offload_udp_checksum(template, interface, ports);
    if (result < 0)
        template->payload_limit = 0;
    else
        memcpy(template->bytes, start, template->size);
    return result;
}

NOINLINE void template_finish_outer(struct header_template *template, struct rte_mbuf *frame,
                                    uint64_t payload_sum)
{
    size_t offset = template->meta.outer_size - VXLAN_ENCAP_SIZE;
    struct udp_header *udp = rte_pktmbuf_mtod_offset(frame, struct udp_header *, offset);
    uint16_t length = (uint16_t)(frame->data_len - offset);

    template_finish_ip(&template->outer, udp, length);
    udp->length = htons(length);
    /* Over IPv4 the inner checksums suffice. IPv6 must have one of its own. */
    if (!template->outer.is_ipv4)
        udp->checksum = udp_checksum_of(
            checksum_add(template->outer.udp_sum + 2 * (uint64_t)htons(length) + payload_sum,
                         udp + 1, template->size - offset - sizeof(*udp)));
}

void template_push_link(struct engine *engine, const struct header_template *template,
                        struct rte_mbuf *mbuf)
{
    enum { UNTAGGED = sizeof(struct ethernet_header), TAGGED = UNTAGGED + sizeof(struct vlan_tag) };

    output_ip_header(engine, mbuf, true);
    *frame_meta_of(mbuf) = (struct frame_meta){.ip_payload = mbuf->pkt_len};
    mbuf->port = template->port;
    if (likely(template->size == UNTAGGED))
        memcpy(packet_push(mbuf, UNTAGGED), template->bytes, UNTAGGED);
    else
        memcpy(packet_push(mbuf, TAGGED), template->bytes, TAGGED);
    output_pad(mbuf);
}
