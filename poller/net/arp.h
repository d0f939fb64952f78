/* SPDX-License-Identifier: BSD-3-Clause */
/* Speaking ARP. What is learnt goes to the neighbour cache. */
#pragma once

#include "poller/shm/engine.h"

/* Consumes a frame whose Ethernet header has been removed. */
void arp_input(struct engine *engine, uint8_t interface, struct rte_mbuf *mbuf);

void arp_request(struct engine *engine, uint8_t interface, const struct ip_address *target);

/* Tells the link of our addresses, so that peers forget whoever had them before (RFC 5227). */
void arp_announce(struct engine *engine, uint8_t interface);
