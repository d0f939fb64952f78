/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * xdp:IFACE, on libxdp's sockets. DPDK's af_xdp driver cannot share an interface: it attaches its
 * program so that it outlives the process, detaches whichever is there when it closes, and may
 * block for a second on one queue of several.
 */
#pragma once

#include "poller/port/tpacket.h"
#include "poller/port/xdp_program.h"
#include "poller/port/xdp_queues.h"

/* In the application's process, which is why the poller is a thread. */
struct xdp_port {
    /*
     * A port with addresses of its own also receives by packet sockets what the program passes:
     * - ARP, neighbour discovery, broadcast and multicast, which the kernel needs too.
     * - In generic mode, all else. A frame may then be a GSO packet, and only a packet socket is
     *   told its segment size. The program readdresses it to DIVERTED_MAC, so the kernel drops it.
     * - Likewise a frame that is too long for a buffer, or comes on a queue without a socket.
     */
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
static inline unsigned xdp_receive(struct xdp_port *xdp, unsigned queue,
                                   struct drop_counters *drops, struct rte_mbuf *frames[BURST])
{
    const struct xdp_rules *rules = xdp->program.rules;
    unsigned count = 0;

    if (xdp->copies.count > 0) {
        /* Half of the burst is kept for the AF_XDP queues, unless generic mode leaves them empty.
         */
        count = tpacket_receive(&xdp->copies, queue, drops, frames,
                                rules->is_generic ? BURST : BURST / 2);
        for (unsigned i = 0; i < count; i++)
            if (is_diverted(rte_pktmbuf_mtod(frames[i], __u8 *)))
                memcpy(rte_pktmbuf_mtod(frames[i], void *), rules->mac, sizeof(rules->mac));
    }
    return count + queues_receive(&xdp->queues, queue, frames + count, BURST - count);
}
