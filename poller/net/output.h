/* SPDX-License-Identifier: BSD-3-Clause */
/* The way out: neighbour, IP header, fragmentation, Ethernet, port. */
#pragma once

#include "poller/shm/engine.h"
#include "wire/ether.h"
#include "wire/ipv4.h"
#include "wire/ipv6.h"

enum { DEFAULT_TTL = 64, DEFAULT_MULTICAST_TTL = 1 };

static inline size_t ip_header_size(enum ip_family family)
{
    return family == FAMILY_IPV4 ? sizeof(struct ipv4_header) : sizeof(struct ipv6_header);
}

/*
 * Takes an IP payload for the link, whose struct packet is filled in. False if it cannot go yet:
 * the mbuf is then untouched, and still the caller's.
 */
bool output_datagram(struct engine *engine, struct rte_mbuf *mbuf);

/* For a tunnel: whether output_datagram() would take a packet on this route now. */
bool output_is_ready(struct engine *engine, const struct route *route);

/* Consumes a packet that has been made of such a datagram, even if room has run out since. */
void output_admitted(struct engine *engine, struct rte_mbuf *mbuf);

/* drop(), for such a payload. A capture shows it with its headers, for no MAC address. */
void output_drop(struct engine *engine, enum drop_reason reason, struct rte_mbuf *mbuf);

/* Consumes a complete frame. */
void output_frame(struct engine *engine, const struct interface *interface, struct rte_mbuf *frame);

/* Adds the header that the struct packet describes, or completes that of a whole packet. */
void output_ip_header(struct engine *engine, struct rte_mbuf *mbuf, bool with_checksum);

/* ipv4_complete() for a whole packet. */
void output_complete_ipv4(struct engine *engine, struct rte_mbuf *mbuf);

/* Consumes one buffer that keeps the link working, such as ARP. It may pass waiting datagrams. */
void output_on_link(struct engine *engine, const struct interface *interface,
                    const struct mac_address *destination, uint16_t type, struct rte_mbuf *mbuf);

/* The length of the Ethernet header that the interface's frames get. */
static inline uint16_t output_link_header_size(const struct interface *interface)
{
    return sizeof(struct ethernet_header) + (interface->vlan ? sizeof(struct vlan_tag) : 0);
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
