/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Forwards to other nodes the flows that a socket cannot keep up with. A flow is diverted if its
 * hash is below the socket's threshold. The threshold rises as the backlog grows, and decays while
 * there is none.
 */
#pragma once

#include "poller/shm/engine.h"

/* Marks a forwarded packet. It is from the pool for local use (RFC 2474, section 6). */
enum { OVERFLOW_DSCP = 3 };

struct overflow {
    uint32_t threshold; /* of 65,536 */
    unsigned rise_at;   /* the backlog at which it next rises; zero before the first rise */
    bool has_risen;     /* since the last overflow_decay() */
};

/* Sets the tag's hash and `may_overflow`, in a received payload whose slice is known. */
void overflow_tag(const struct policy *policy, struct rte_mbuf *mbuf, const struct flow_key *key);

static inline bool overflow_is_allowed(const struct policy *policy, struct rte_mbuf *mbuf)
{
    return tag_of(mbuf)->may_overflow &&
           policy->overflow[ip_family_of(&packet_of(mbuf)->source)].count > 0;
}

/* Whether an allowed payload's flow is diverted. `backlog` is its slice's, in buffers. */
bool overflow_diverts(struct overflow *overflow, struct rte_mbuf *mbuf, unsigned backlog);

/* Call it once in each timer period. */
void overflow_decay(struct overflow *overflow);

/* Consumes the payload, and sends it to a node with its original source. */
void overflow_send(struct engine *engine, const struct sock *sock, struct rte_mbuf *mbuf);
