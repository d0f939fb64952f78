/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting a datagram in its socket's RX ring. It still has its UDP header. */
#pragma once

#include "poller/shm/engine.h"

/* Consumes the mbuf. */
void deliver(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf);

/* Leaves it the caller's. */
void deliver_copy(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf);

/* Consumes all that a raw socket is to read. NULL is a copy that could not be made. */
void deliver_packet(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf);

/* For a run. The second consumes bare payloads, whose notes come from the first. */
struct queued deliver_meta(const struct sock *sock, uint16_t source_port);
void deliver_run(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs, unsigned count);

/* For policy/. The first checks for room; the second is for those that were found to have it. */
void deliver_payload(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf);
void deliver_admitted(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                      unsigned count);
void deliver_refuse(struct engine *engine, struct sock *sock, enum drop_reason reason,
                    struct rte_mbuf *mbuf);

/* Makes a bare payload's notes those for another socket. */
void deliver_readdress(const struct sock *sock, struct rte_mbuf *mbuf);

/* Ends the burst: delivers what UDP_GRO has gathered in `engine->gathered`. */
void deliver_gathered(struct engine *engine);

/* Whether the pool can spare a socket one more, beside its ring's and `waiting` other buffers. */
bool deliver_is_within_share(struct engine *engine, const struct sock *sock, unsigned waiting);
