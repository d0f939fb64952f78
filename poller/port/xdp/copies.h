/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The frames that both the kernel and a udpdk with addresses of its own need: ARP, neighbour
 * discovery, broadcast and multicast. An XDP program cannot copy, so it passes them, and a packet
 * socket's ring brings them here.
 */
#pragma once

#include "poller/port/device.h"

struct copies {
    int socket;
    char *ring; /* NULL unless it is open */
    unsigned next;
};

/* 0 or a negative errno. Call copies_close() either way. */
int copies_open(struct copies *copies, const struct kernel_link *link);
void copies_close(struct copies *copies);

/* With the engine's lock held. */
unsigned copies_receive(struct copies *copies, struct rte_mempool *pool, struct rte_mbuf **frames,
                        unsigned room);
