/* SPDX-License-Identifier: BSD-3-Clause */
/* Reinjecting into the kernel a datagram that udpdk has taken from it and cannot deliver. */
#pragma once

#include "poller/shm/engine.h"

/* This process's raw socket for each family, and then its BPF program. Each may be -1. */
enum { REINJECT_PROGRAM = FAMILY_COUNT, REINJECT_FILES };
extern int reinject_files[REINJECT_FILES];

/* At the start, since the owner may give up its privileges. Without them, reinjection drops. */
void reinject_open(const struct shared *shared);
void reinject_close(void);

/*
 * Consumes a bare payload, whose struct packet is filled in as for a socket's queue. It arrives on
 * the interface that it came by, and passes the firewall there. Needs the engine's lock.
 */
void reinject(struct engine *engine, struct rte_mbuf *payload, uint16_t port);
