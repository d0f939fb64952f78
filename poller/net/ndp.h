/* SPDX-License-Identifier: BSD-3-Clause */
/* Speaking IPv6 neighbour discovery. What is learnt goes to the neighbour cache. */
#pragma once

#include "poller/shm/engine.h"

/* Consumes a solicitation or an advertisement whose checksum is right. */
void ndp_input(struct engine *engine, struct rte_mbuf *mbuf);

void ndp_solicit(struct engine *engine, uint8_t interface, const struct ip_address *target);

/* Tells the link of our addresses, so that peers forget whoever had them before. */
void ndp_announce(struct engine *engine, uint8_t interface);

/*
 * Whether an IP payload is another host's advertisement of an address of the link's. That mostly
 * has the address as its source too, and so never gets as far as ndp_input().
 */
bool ndp_claims_our_address(const struct interface *link, struct rte_mbuf *mbuf);
