/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ICMP, ICMPv6 and IGMP on the way in, and the answers to them. An answer to another host is sent.
 * One to a raw socket of this instance is returned, for the caller to loop back; else NULL is.
 */
#pragma once

#include "poller/shm/engine.h"

/* Consumes an IP payload. Only the first engine may call it. */
struct rte_mbuf *icmp_input(struct engine *engine, struct rte_mbuf *mbuf);

/* Whether its checksum is right. */
bool icmp_is_intact(struct rte_mbuf *mbuf);

/* Answers a datagram that has its UDP header, if the rate limit allows. Consumes nothing. */
struct rte_mbuf *icmp_port_unreachable(struct engine *engine, struct rte_mbuf *datagram);
