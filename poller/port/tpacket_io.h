/* SPDX-License-Identifier: BSD-3-Clause */
/* Moving frames through the packet sockets, in any process. All need the engine's lock. */
#pragma once

#include "poller/port/files.h"
#include "poller/shm/drop.h"

/* Frames come out as they would from a wire: cut into segments, and with finished checksums. */
unsigned tpacket_receive(const struct port *port, unsigned engine, struct drop_counters *drops,
                         struct rte_mbuf **frames, unsigned room);

/* Returns how many it has taken and freed. The rest must wait for room. */
unsigned tpacket_send(const struct port *port, unsigned engine, struct rte_mbuf **frames,
                      unsigned count);

/* See port_repair(). */
void tpacket_repair(const struct port *port, unsigned engine);
