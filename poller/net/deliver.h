/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting payloads in a socket's receive queue. All of these need the engine's lock. */
#pragma once

#include "poller/shm/engine.h"

/* Consumes a burst: queues what SO_RCVBUF admits, as copies if the pool is short of buffers. */
void deliver(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs, unsigned count);

/* The same for buffers that deliver_is_within_share() has already granted. */
void deliver_admitted(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                      unsigned count);

/* drop(), counted for the socket too. */
void deliver_refuse(struct engine *engine, struct sock *sock, enum drop_reason reason,
                    struct rte_mbuf *mbuf);

/* Whether the pool can spare a socket one more buffer, beside its ring's and `waiting` others. */
bool deliver_is_within_share(struct engine *engine, const struct sock *sock, unsigned waiting);

/* Records in the payloads' metadata what the socket's control messages need of their arrival. */
static inline void deliver_stamp(const struct sock *sock, struct rte_mbuf **mbufs, unsigned count)
{
    uint64_t arrived_ns = sock_stamp(sock);
    uint32_t drops_before = (uint32_t)load_relaxed(&sock->rx_dropped);
    bool has_pktinfo = sock_has(sock, FLAGS_WITH_PKTINFO);

    for (unsigned i = 0; i < count; i++) {
        struct queued *queued = &packet_of(mbufs[i])->queued;

        queued->arrived_ns = arrived_ns;
        queued->drops_before = drops_before;
        queued->has_pktinfo = has_pktinfo;
    }
}

/* Whether that would record anything but zeros, which the parser has written already. */
static inline bool deliver_needs_stamp(const struct sock *sock)
{
    return sock_has(sock, FLAGS_WITH_TIME | FLAGS_WITH_PKTINFO) || load_relaxed(&sock->rx_dropped);
}
