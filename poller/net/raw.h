/* SPDX-License-Identifier: BSD-3-Clause */
/* Raw sockets on the way in. The packet's notes are filled in. */
#pragma once

#include "poller/shm/engine.h"

/* Takes a whole packet for another host. False, and still the caller's, if no prefix has it. */
bool raw_claim(struct engine *engine, struct rte_mbuf *mbuf);

/* Gives the sockets of its protocol copies of an IP payload for this host. False if it has none. */
bool raw_offer(struct engine *engine, struct rte_mbuf *mbuf);
