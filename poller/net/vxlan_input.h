/* SPDX-License-Identifier: BSD-3-Clause */
/* VXLAN decapsulation. All of these need the engine's lock. */
#pragma once

#include "poller/shm/engine.h"
#include "wire/icmp.h"

/*
 * Reduces a UDP payload for a tunnel's port to its inner frame, and returns the overlay interface.
 * Or drops it, and returns a negative errno.
 */
int vxlan_input(struct engine *engine, uint16_t udp_port, struct rte_mbuf *mbuf);

/* Whether a wrong UDP checksum is one that Linux has made for an inner one it left unfinished. */
bool vxlan_excuses_checksum(const struct engine *engine, struct rte_mbuf *datagram);

/* -ENOENT unless the ICMP error is about an encapsulated frame. */
int vxlan_take_error(struct engine *engine, const struct icmp_error *error,
                     const struct icmp_quote *quote);
