/* SPDX-License-Identifier: BSD-3-Clause */
/* The way out: neighbour, IP header, fragmentation, Ethernet, port. */
#pragma once

#include "poller/engine.h"
#include "wire/ether.h"
#include "wire/ipv4.h"

/* The headers that the output stage puts before an IP payload. */
enum { OUTPUT_HEADERS = sizeof(struct ethernet_header) + sizeof(struct ipv4_header) };

static inline bool output_fits_one_frame(const struct interface *interface, size_t ip_payload)
{
    return ip_payload + sizeof(struct ipv4_header) <= interface->mtu;
}

/*
 * Takes an IP payload whose struct packet has addresses, protocol and route filled in. False if it
 * cannot go yet: the mbuf is then untouched, and still the caller's.
 */
bool output_datagram(struct engine *engine, struct rte_mbuf *mbuf);

/* Makes an Ethernet frame of a single buffer. */
void output_frame(const struct interface *interface, const struct mac_address *destination,
                  uint16_t type, struct rte_mbuf *mbuf);
