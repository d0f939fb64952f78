/* SPDX-License-Identifier: BSD-3-Clause */
/* Making a packet what a raw socket reads. */
#pragma once

#include "poller/shm/packet.h"

/* For a transit packet with its IP header: finishes a checksum that Linux has left to a device. */
void raw_finish_checksum(struct rte_mbuf *mbuf);

/* Copies an IP payload; for IPv4, with its header, as in Linux. NULL if no buffer is free. */
struct rte_mbuf *raw_copy(struct rte_mbuf *mbuf);
