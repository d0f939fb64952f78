/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Passing on to other nodes what a socket cannot keep up with. Each flow draws a lot, and those
 * below the socket's `share` go. That rises as the backlog grows, and falls while there is none.
 */
#pragma once

#include "poller/shm/engine.h"

/* Marks what has been passed on. It is from the pool for local use (RFC 2474, section 6). */
enum { OVERFLOW_DSCP = 3 };

struct overflow {
    uint32_t share;   /* of 65,536 */
    unsigned rise_at; /* the backlog at which it next does; zero for the first */
    bool has_risen;   /* since the last overflow_ease() */
};

/* Tags a received payload whose slice is known. */
void overflow_consider(const struct policy *policy, struct rte_mbuf *mbuf,
                       const struct flow_key *key);

static inline bool overflow_takes(const struct policy *policy, struct rte_mbuf *mbuf)
{
    return tag_of(mbuf)->may_overflow &&
           policy->overflow[ip_family_of(&packet_of(mbuf)->source)].count > 0;
}

/* For such a payload: whether its flow goes elsewhere. `backlog` is its slice's, in buffers. */
bool overflow_diverts(struct overflow *overflow, struct rte_mbuf *mbuf, unsigned backlog);

/* Each timer period. */
void overflow_ease(struct overflow *overflow);

/* Consumes it. The node gets it from its first sender. */
void overflow_send(struct engine *engine, const struct sock *sock, struct rte_mbuf *mbuf);
