/* SPDX-License-Identifier: BSD-3-Clause */
/* Cutting a packet into pieces of one buffer each, because not every driver sends chains. */
#pragma once

#include "poller/shm/packet.h"

/* Linux's limit for UDP_SEGMENT. No packet has more fragments than that either. */
enum { MAX_PIECES = 128 };

/* Both return the number of pieces and free `mbuf`, or return -ENOBUFS and leave it. */

/* Takes an IP packet whose header has no options. The pieces fit its struct packet's MTU. */
int split_into_fragments(struct rte_mbuf *mbuf, uint32_t id, struct rte_mbuf *pieces[MAX_PIECES]);

/* Takes a PACKET_SEGMENTED UDP datagram. Each piece has its own UDP header and checksum. */
int split_into_segments(struct rte_mbuf *mbuf, struct rte_mbuf *pieces[MAX_PIECES]);
