/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Choosing an xdp: port's modes and sizing its rings, before there is a pool.
 *
 * For each socket the kernel keeps 136 bytes for every buffer of its UMEM. So only the first few
 * queues have the pool as theirs. Each further one has a small UMEM of its own, its staging area,
 * from which frames are copied.
 *
 * In zero-copy mode the NIC receives the kernel's traffic into our buffers too, and stops when it
 * has none. So a queue gets more buffers than its RX ring and the NIC's can hold together: when
 * nobody reads, the kernel finds the RX ring full, and uses the buffer again.
 */
#pragma once

#include "poller/port/xdp_features.h"
#include "poller/shm/port_rings.h"

struct xdp_plan {
    unsigned modes;       /* the best that may work */
    unsigned mtu;         /* of the longest packet that AF_XDP carries */
    unsigned pool_queues; /* if there are staging areas */
    unsigned pool_buffers;
    unsigned nic_buffers;   /* of those, each queue's beyond its RX ring */
    unsigned nic_ring_size; /* which those were counted for */
    unsigned staging_buffers;
    unsigned staging_chunk;
};

/* For an interface with `count` receive queues. */
struct xdp_plan xdp_plan(const struct device *device, const struct xdp_features *features,
                         unsigned count);

/* What a buffer needs beyond the MTU. */
unsigned xdp_frame_overhead(const struct port_settings *settings);

/* The most queues that its buffers suffice for. */
unsigned xdp_plan_most_queues(const struct xdp_plan *plan);

/* Divides its buffers among the `count` queues that there are now. Returns the modes left. */
unsigned xdp_plan_rings(const struct xdp_plan *plan, unsigned modes, unsigned count,
                        struct port_rings *rings);
