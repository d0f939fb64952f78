/* SPDX-License-Identifier: BSD-3-Clause */
/* Ports as the engine sees them, and moving frames through them. Set-up is in device.h. */
#pragma once

#include "poller/shm/engine.h"

/* All of these need the engine's lock. */

unsigned port_receive(struct engine *engine, unsigned port, struct rte_mbuf *frames[BURST]);

/* drop(), for a whole frame on its way out. */
void port_drop(struct engine *engine, unsigned port, enum drop_reason reason,
               struct rte_mbuf *frame);

/* Adds a frame to the backlog. */
void port_send(struct engine *engine, unsigned port, struct rte_mbuf *frame);

/* The same for up to a burst, after port_make_room(). */
void port_send_burst(struct engine *engine, unsigned port, struct rte_mbuf **frames,
                     unsigned count);

/* Gives the device as much of the backlog as it takes. */
void port_flush(struct engine *engine, unsigned port);

/* Whether the port can take another datagram, flushing a full burst if need be. */
bool port_make_room(struct engine *engine, unsigned port);

/* Has the driver give back the buffers of frames that have left. */
void port_reap(struct engine *engine, unsigned port);

/* Whether the port could be closed without losing what it has taken from the backlog. */
bool port_has_sent_all(struct engine *engine, unsigned port);

/* Makes the engine's queue on the port usable, wherever its last user has died. */
void port_repair(struct engine *engine, unsigned port);

/* Whether the kernel has a buffer, for an AF_XDP socket that is open or was. */
static inline bool port_holds(const struct rte_mbuf *mbuf)
{
    return mbuf->port >= RTE_MAX_ETHPORTS && mbuf->port != RTE_MBUF_PORT_INVALID;
}
