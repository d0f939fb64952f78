/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The exception path of the send pipeline, for a packet that no header template fits: neighbour
 * resolution, segmentation, fragmentation, IP and link headers. The engine's own packets take it
 * too. The functions that take an engine need its lock, unless they say otherwise.
 */
#pragma once

#include "poller/shm/engine.h"
#include "wire/ether.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"

/*
 * Consumes an IP payload whose struct packet is filled in. -EAGAIN if it cannot go yet: the mbuf
 * is then untouched, and still the caller's.
 */
int ip_output(struct engine *engine, struct rte_mbuf *mbuf);

/* For a tunnel: whether ip_output() would take a packet on this route now. */
bool output_is_ready(struct engine *engine, const struct route *route);

/* Like ip_output(), for a packet that was admitted earlier: it is consumed even without room. */
void output_admitted(struct engine *engine, struct rte_mbuf *mbuf);

/* drop(), for an IP payload. A capture shows it with its headers, and no destination MAC. */
void output_drop(struct engine *engine, enum drop_reason reason, struct rte_mbuf *mbuf);

/* Consumes a complete frame. */
void output_frame(struct engine *engine, const struct interface *interface, struct rte_mbuf *frame);

/* Consumes one buffer that keeps the link working, such as ARP. It may pass waiting datagrams. */
void output_on_link(struct engine *engine, const struct interface *interface,
                    const struct mac_address *destination, uint16_t type, struct rte_mbuf *mbuf);

/* Adds the header that the struct packet describes, or completes PACKET_HDRINCL's. Needs no lock.
 */
void output_ip_header(struct engine *engine, struct rte_mbuf *mbuf, bool with_checksum);

void output_write_ip_header(void *header, const struct packet *packet, uint16_t payload_length,
                            uint16_t id, bool with_checksum);
void output_write_link_header(void *header, const struct interface *interface,
                              const struct mac_address *destination, uint16_t type);

static inline size_t ip_header_size(enum ip_family family)
{
    return family == FAMILY_IPV4 ? sizeof(struct ipv4_header) : sizeof(struct ipv6_header);
}

static inline uint16_t ether_type_of(const struct ip_address *address)
{
    return ip_is_v4(address) ? ETHER_TYPE_IPV4 : ETHER_TYPE_IPV6;
}

static inline uint16_t output_link_header_size(const struct interface *interface)
{
    return sizeof(struct ethernet_header) + (interface->vlan ? sizeof(struct vlan_tag) : 0);
}

static inline uint64_t output_id_key(const struct engine *engine, const struct packet *packet)
{
    return ip_id_key(&engine->shared->ip_ids, &packet->source, &packet->destination);
}

/* Whether the destination MAC address comes from the neighbour table, or from output_fixed_mac().
 */
static inline bool output_needs_neighbour(const struct interface *interface,
                                          const struct packet *packet)
{
    return packet->kind == DESTINATION_REMOTE && !interface->is_shared &&
           !interface->next_hop_fixed;
}

static inline struct mac_address output_fixed_mac(const struct interface *interface,
                                                  const struct packet *packet)
{
    if (packet->kind == DESTINATION_REMOTE)
        return interface->is_shared ? packet->next_hop_mac : interface->next_hop_mac;
    return packet->kind == DESTINATION_MULTICAST ? mac_from_multicast(&packet->destination)
                                                 : MAC_BROADCAST;
}

/* Not every device pads a frame. */
static inline void output_pad(struct rte_mbuf *frame)
{
    if (unlikely(frame->data_len < ETHER_MIN_FRAME)) {
        memset(rte_pktmbuf_mtod_offset(frame, void *, frame->data_len), 0,
               ETHER_MIN_FRAME - frame->data_len);
        frame->pkt_len = frame->data_len = ETHER_MIN_FRAME;
    }
}
