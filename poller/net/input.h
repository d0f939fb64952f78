/* SPDX-License-Identifier: BSD-3-Clause */
/* The way in: Ethernet, then IP and reassembly, then a protocol. Each call consumes its mbuf. */
#pragma once

#include "poller/shm/engine.h"

void input_frame(struct engine *engine, unsigned port, struct rte_mbuf *mbuf);
void input_overlay_frame(struct engine *engine, uint8_t interface, struct rte_mbuf *mbuf);

/* These take a frame's payload, whose struct packet has its interface and flags. */
void ipv4_input(struct engine *engine, struct rte_mbuf *mbuf);
void ipv6_input(struct engine *engine, struct rte_mbuf *mbuf);

/* Takes what output_datagram() would, if it were not for this host. */
void ip_input_local(struct engine *engine, struct rte_mbuf *mbuf);

/* Takes a fragment's payload, whose struct packet is filled in. */
void ip_take_fragment(struct engine *engine, struct rte_mbuf *mbuf, uint32_t id, bool is_last);

/* Whether the first two would take a packet with these addresses as one for this host alone. */
bool ip_is_unicast_to_us(const struct shared *shared, const struct packet *packet);

/* Whether a router would forward it: it is from one other host to another. */
static inline bool ip_is_passing_through(const struct interface_table *interfaces,
                                         const struct packet *packet)
{
    return route_classify(interfaces, &packet->destination) == DESTINATION_REMOTE &&
           !ip_is_any(&packet->source) &&
           route_classify(interfaces, &packet->source) == DESTINATION_REMOTE;
}

/* These take an IP payload whose struct packet is filled in. The first is for IGMP too. */
void icmp_input(struct engine *engine, struct rte_mbuf *mbuf);
void udp_input(struct engine *engine, struct rte_mbuf *mbuf);

/* The same for a datagram that a socket of this instance sends. */
void udp_input_local(struct engine *engine, struct rte_mbuf *mbuf);

/* Tells the sender that its port is closed, if the rate limit allows. Consumes nothing. */
void icmp_refuse(struct engine *engine, struct rte_mbuf *datagram);
