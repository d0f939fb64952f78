/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting a datagram in its socket's RX ring. It still has its UDP header. */
#pragma once

#include "poller/engine.h"

/* Consumes the mbuf. */
void deliver(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf);

/* Leaves it the caller's. */
void deliver_copy(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf);

/* Ends the burst: delivers what UDP_GRO has gathered in `engine->gathered`. */
void deliver_gathered(struct engine *engine);
