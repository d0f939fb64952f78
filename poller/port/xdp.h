/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * xdp:IFACE, on AF_XDP sockets of our own. DPDK's af_xdp driver cannot share an interface: it
 * attaches its program so that it outlives the process, detaches whichever is there when it closes,
 * and may block for a second on one queue of several.
 */
#pragma once

#include "poller/port/xdp_plan.h"
#include "poller/port/xdp_program.h"
#include "poller/port/xdp_queues.h"

/*
 * The owner's side of the port.
 *
 * A port with addresses of its own also receives by packet sockets what the program passes:
 * - ARP, neighbour discovery, broadcast and multicast, which the kernel needs too.
 * - In generic mode, all else. A frame may then be a GSO packet, and only a packet socket is told
 *   its segment size. The program readdresses it to DIVERTED_MAC, so the kernel drops it.
 * - Likewise a frame that is too long for AF_XDP, one whose VLAN tag the device may have stripped,
 *   and all while the AF_XDP sockets wait for their queues.
 *
 * In generic mode a shared port receives its datagrams in that way too.
 */
struct xdp_port {
    struct xdp_plan plan;
    bool sees_udp_gso; /* the kernel gives such frames to packet sockets */
    void *staging;
    struct program program;
    struct xdp_queues queues;
};

#define XDP_HINT                                                                                   \
    "AF_XDP needs queues that no other program uses, and room under ulimit -l beside this user's " \
    "other programs; a packet: port needs neither"

/* Checks what AF_XDP needs of the interface, claims it, and sets the buffers' size. */
int xdp_claim(struct device *device, unsigned max_mtu, struct problem *problem);
