/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * xdp:IFACE, on libxdp's sockets. DPDK's af_xdp driver cannot share an interface: it attaches its
 * program so that it outlives the process, detaches whichever is there when it closes, and may
 * block for a second on one queue of several.
 */
#pragma once

#include "poller/port/xdp_copies.h"
#include "poller/port/xdp_program.h"
#include "poller/port/xdp_queues.h"

/* In the application's process, which is why the poller is a thread. */
struct xdp_port {
    struct tpacket copies;
    struct program program;
    struct xdp_queues queues;
};

#define XDP_HINT                                                                                   \
    "AF_XDP needs queues that no other program uses, and room under ulimit -l beside this user's " \
    "other programs; a packet: port needs neither"

/* Checks what AF_XDP needs of the interface, claims it, and sets the buffers' size. */
int xdp_claim(struct device *device, struct problem *problem);

/* With the engine's lock held. */
static inline unsigned xdp_receive(struct xdp_port *xdp, unsigned engine,
                                   struct drop_counters *drops, struct rte_mbuf *frames[BURST])
{
    unsigned count = 0;

    if (xdp->copies.count > 0) {
        /* A flood of broadcasts leaves the queues half. In generic mode they are empty. */
        count = tpacket_receive(&xdp->copies, engine, drops, frames,
                                xdp->program.rules->is_generic ? BURST : BURST / 2);
        copies_restore(xdp->program.rules, frames, count);
    }
    return count + queues_receive(&xdp->queues, engine, frames + count, BURST - count);
}
