/* SPDX-License-Identifier: BSD-3-Clause */
/* Moving frames through the AF_XDP rings, in any process. All need the engine's lock. */
#pragma once

#include "poller/port/files.h"

/* In the `port` of each buffer that the kernel has. */
static inline uint16_t xdp_mark(const struct port *port)
{
    return (uint16_t)(RTE_MAX_ETHPORTS + port->number);
}

/* The entries that its consumer has yet to take. */
static inline uint32_t xdp_ring_length(const struct xdp_ring *ring)
{
    return load_acquire(ring->producer) - load_acquire(ring->consumer);
}

/* Gives the kernel up to a burst of empty buffers for a queue, or none and -ENOMEM. */
int xdp_refill(const struct port *port, unsigned queue, unsigned count);

unsigned xdp_receive(const struct port *port, unsigned engine, struct rte_mbuf **frames,
                     unsigned room);

/* Returns how many had room. xdp_kick() must follow. */
unsigned xdp_enqueue(const struct port *port, unsigned engine, struct rte_mbuf *const *frames,
                     unsigned count);

/* Has the kernel transmit. Returns how many frames are left, and need another kick. */
unsigned xdp_kick(const struct port *port, unsigned engine);

/* Takes back the buffers of frames that have left. */
void xdp_complete(const struct port *port, unsigned engine);

/* See port_repair(). */
void xdp_repair(const struct port *port, unsigned engine);
