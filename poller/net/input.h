/* SPDX-License-Identifier: BSD-3-Clause */
/* The way in: Ethernet, then IP and reassembly, then a protocol. Each call consumes its mbuf. */
#pragma once

#include "poller/engine.h"

void input_frame(struct engine *engine, uint8_t interface, struct rte_mbuf *mbuf);

/* These take an IP payload whose struct packet is filled in. */
void icmp_input(struct engine *engine, struct rte_mbuf *mbuf);
void udp_input(struct engine *engine, struct rte_mbuf *mbuf);

/* The same for a UDP datagram that needs no checking. */
void udp_deliver(struct engine *engine, struct rte_mbuf *mbuf);
