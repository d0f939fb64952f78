/* SPDX-License-Identifier: BSD-3-Clause */
/* Wrapping and unwrapping the frames of overlay interfaces. All of these need the engine's lock. */
#pragma once

#include "poller/shm/engine.h"
#include "wire/icmp.h"

/* What a frame gains on a link of this family. */
unsigned vxlan_overhead(enum ip_family family);

/* Consumes a checked UDP datagram for a tunnel's port. */
void vxlan_input(struct engine *engine, struct rte_mbuf *mbuf);

/* Records what another engine has learnt. */
void vxlan_take_fdb_entry(struct engine *engine, const struct fdb_entry *fdb_entry);

/* Whether a wrong UDP checksum is one that Linux has made for an inner one it left unfinished. */
bool vxlan_excuses_checksum(const struct engine *engine, struct rte_mbuf *datagram);

/* False unless the ICMP error is about a wrapped frame. */
bool vxlan_take_error(struct engine *engine, const struct icmp_error *error,
                      const struct icmp_quote *quote);

/* Whether a datagram's frames for `mac` can go now. NULL: only ask the ports. */
bool vxlan_is_ready(struct engine *engine, const struct interface *interface,
                    const struct mac_address *mac);

/* Consumes a frame. The mbuf's `hash.usr` stands for its flow. */
void vxlan_output(struct engine *engine, const struct interface *interface, struct rte_mbuf *frame);
