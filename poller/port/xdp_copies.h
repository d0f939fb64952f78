/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a udpdk with addresses of its own gets through packet sockets, after the XDP program has
 * passed it:
 * - ARP, neighbour discovery, broadcast and multicast. The kernel needs them too, and XDP cannot
 * copy.
 * - In generic mode, all else. A frame may then stand for several, and only a packet socket is told
 *   their size. The program readdresses it to DIVERTED_MAC, so the kernel has no use for it.
 * - In the same way, a frame that is too long for a buffer, or comes on a queue without a socket.
 */
#pragma once

#include "poller/bpf/rules.h"
#include "poller/port/tpacket.h"

/* As tpacket_open(). */
int copies_open(struct tpacket *copies, const struct kernel_link *link, unsigned engines);

/* Gives diverted frames their address back. */
void copies_restore(const struct xdp_rules *rules, struct rte_mbuf *const *frames, unsigned count);
