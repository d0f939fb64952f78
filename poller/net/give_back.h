/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Giving the kernel a datagram that udpdk has taken from it and cannot deliver. It goes in through
 * a raw socket, with its sender's address. These need the engine's lock.
 */
#pragma once

#include "poller/engine.h"

/* Consumes a bare payload, whose struct packet is filled in as for a socket's queue. */
void give_back(struct engine *engine, struct rte_mbuf *payload, uint16_t port);
