/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Engines share nothing on the packet path. What one has and another needs goes by a ring between
 * the two: a stray fragment, a neighbour's address. The first engine alone handles ICMP and IGMP,
 * since those change what all read. These need the sending engine's lock.
 */
#pragma once

#include "poller/engine/engine.h"

enum mail_kind {
    MAIL_FRAGMENT, /* with its id in the mbuf's `hash.usr` */
    MAIL_LAST_FRAGMENT,
    MAIL_ICMP,
    MAIL_UNDELIVERED, /* a frame whose next hop has stayed silent */
    MAIL_NEIGHBOUR,
    MAIL_STATION,
};

/* Consumes the mbuf. It is handled when this engine is unlocked, or by the other's holder. */
void mail_send(struct engine *engine, unsigned to, enum mail_kind kind, struct rte_mbuf *mbuf);

/* Sends a copy of `size` bytes to every other engine. */
void mail_announce(struct engine *engine, enum mail_kind kind, const void *news, size_t size);

/* Handles what has come. */
void mail_take(struct engine *engine);
