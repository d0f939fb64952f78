/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Engines share nothing on the packet path. What one has and another needs goes by a ring between
 * the two: a fragment that came by another queue, a neighbour's address. The first engine alone
 * handles ICMP and IGMP, since those change tables that all engines read. These need the sending
 * engine's lock.
 */
#pragma once

#include "poller/shm/engine.h"

enum handoff_kind {
    HANDOFF_FRAGMENT,
    HANDOFF_FRAME, /* unparsed, with its link in `interface` */
    HANDOFF_ICMP,
    HANDOFF_UNDELIVERED, /* a frame whose next hop has stayed silent */
    HANDOFF_NEIGHBOUR,
    HANDOFF_FDB_ENTRY,
};

/* Consumes the mbuf. It is handled when this engine is unlocked, or by the other's holder. */
void handoff_send(struct engine *engine, unsigned to, enum handoff_kind kind,
                  struct rte_mbuf *mbuf);

/* Sends a copy of `size` bytes to every other engine. */
void handoff_announce(struct engine *engine, enum handoff_kind kind, const void *news, size_t size);
