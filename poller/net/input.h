/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The parser: Ethernet, VLAN, IPv4, IPv6 and UDP. Each stage checks a header, takes it off, fills
 * in the metadata, and returns what the packet has turned out to be. It drops what is wrong.
 */
#pragma once

#include "poller/shm/engine.h"

enum input_next {
    INPUT_CONSUMED,
    INPUT_UDP,      /* an IP payload for this host, which only UDP wants */
    INPUT_LOCAL,    /* any other: ICMP, IGMP, or one of which raw sockets may want copies */
    INPUT_FRAGMENT, /* a fragment's payload */
    INPUT_TRANSIT,  /* an IP packet from one other host to another, with its header */
    INPUT_ARP,
};

/* `link` is the overlay interface that the frame came by, or its port's first interface. */
enum input_next ether_input(struct engine *engine, uint8_t link, struct rte_mbuf *mbuf);

/* These two take an IP packet whose metadata has its interface and flags. */
enum input_next ipv4_input(struct engine *engine, struct rte_mbuf *mbuf);
enum input_next ipv6_input(struct engine *engine, struct rte_mbuf *mbuf);

/* Goes on with a payload that reassembly has completed. */
enum input_next ip_input_reassembled(struct engine *engine, struct rte_mbuf *mbuf);

/* Checks the length and the checksum, and leaves the header on. INPUT_UDP or INPUT_CONSUMED. */
enum input_next udp_input(struct engine *engine, struct rte_mbuf *mbuf);

/* Whether a multicast packet is for a group that some socket has joined. */
bool ip_group_is_joined(const struct shared *shared, const struct packet *packet);

/* ICMP, ICMPv6 or IGMP. */
static inline bool ip_is_control(const struct packet *packet)
{
    return ip_is_v4(&packet->source)
               ? packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_IGMP
               : packet->protocol == IPPROTO_ICMPV6;
}

/* The L4 switch's key for a packet, which it points into. */
static inline struct flow flow_of(const struct shared *shared, const struct packet *packet,
                                  uint16_t local_port, uint16_t remote_port)
{
    return (struct flow){&packet->destination, &packet->source, local_port, remote_port,
                         shared->interfaces.entries[packet->interface].index};
}

/* The same for a datagram that has its UDP header. */
static inline struct flow udp_flow_of(const struct shared *shared, struct rte_mbuf *mbuf)
{
    const struct udp_header *udp = rte_pktmbuf_mtod(mbuf, const struct udp_header *);

    return flow_of(shared, packet_of(mbuf), udp->destination_port, udp->source_port);
}

/* Takes the UDP header off, and makes the metadata that of a socket's queue. */
static inline void udp_strip(struct rte_mbuf *mbuf)
{
    const struct udp_header *udp = rte_pktmbuf_mtod(mbuf, const struct udp_header *);

    packet_of(mbuf)->queued = (struct queued){.source_port = udp->source_port};
    packet_pull(mbuf, sizeof(*udp));
}

static inline bool device_checked_ip(const struct rte_mbuf *mbuf)
{
    return (mbuf->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD;
}

/* Whether a datagram is accepted without summing its payload. */
static inline bool udp_sum_is_waived(const struct rte_mbuf *mbuf, const struct udp_header *udp,
                                     uint64_t pseudo_sum, bool is_ipv4, bool trusts_unfinished)
{
    if (udp->checksum == 0)
        return is_ipv4; /* RFC 8200, section 8.1 */
    /*
     * The device's "none" has the bit of its "good". Its "bad" is checked again, since some say so
     * of what they cannot parse. Linux leaves the sum to a device, which a veth pair lacks.
     */
    return (mbuf->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD) ||
           (trusts_unfinished && udp_checksum_unfinished(udp, pseudo_sum));
}
