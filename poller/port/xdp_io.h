/* SPDX-License-Identifier: BSD-3-Clause */
/* Moving frames through the AF_XDP rings, in any process. All need the engine's lock. */
#pragma once

#include "poller/port/files.h"
#include "poller/shm/drop.h"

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

static inline char *xdp_staging_of(const struct port_rings *rings, unsigned queue)
{
    return rings->staging + (queue - rings->pool_queues) * rings->staging_size;
}

/* Gives the kernel empty buffers for a queue. -ENOMEM if the pool has too few. */
int xdp_refill(const struct port *port, unsigned queue, unsigned count);

/* Gives the kernel all of a new queue's staging area. */
void xdp_fill_staging(const struct port *port, unsigned queue);

unsigned xdp_receive(const struct port *port, unsigned engine, struct drop_counters *drops,
                     struct rte_mbuf **frames, unsigned room);

/* Returns how many had room. It stops at one that is too long. xdp_kick() must follow. */
unsigned xdp_enqueue(const struct port *port, unsigned engine, struct rte_mbuf *const *frames,
                     unsigned count);

/* Makes a UDP checksum that was left to the device, for a frame that goes another way. */
void xdp_finish_checksum(struct rte_mbuf *frame);

/* Has the kernel transmit. Returns how many frames are left, and need another kick. */
unsigned xdp_kick(const struct port *port, unsigned engine);

/* The descriptors that would be lost if the socket were closed now. */
unsigned xdp_unsent(const struct port *port, unsigned engine);

/* Takes back the buffers of frames that have left. */
void xdp_complete(const struct port *port, unsigned engine);

/* See port_repair(). */
void xdp_repair(const struct port *port, unsigned engine);
