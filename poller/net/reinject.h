/* SPDX-License-Identifier: BSD-3-Clause */
/* Reinjecting into the kernel a datagram that udpdk has taken from it and cannot deliver. */
#pragma once

#include "poller/shm/engine.h"

/* At the start, since the application may give up its privileges. Without them, reinjection drops.
 */
void reinject_open(struct shared *shared);

/* Leaves the shared state alone, so the child of a fork may call it. */
void reinject_close(const struct shared *shared);

/*
 * Consumes a bare payload, whose struct packet is filled in as for a socket's queue. It arrives on
 * the interface that it came by, and passes the firewall there. Needs the engine's lock.
 */
void reinject(struct engine *engine, struct rte_mbuf *payload, uint16_t port);
