/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The L4 switch: from a datagram's destination to the socket bound to it.
 *
 * A table indexed by port holds one binding for each address bound on that port, with the wildcard
 * last. Sockets that share both address and port hang below the newest of them. A look-up thus
 * costs the same however many sockets there are.
 */
#pragma once

#include "wire/udp.h"

struct binding {
    struct endpoint local; /* the port is zero while unbound */
    struct binding *next_address;
    struct binding *older; /* bound to the same address and port */
    bool reuse_address;
    bool reuse_port;
};

struct l4_switch {
    struct binding *ports[UINT16_MAX + 1];
};

/*
 * Binds by Linux's rules. Port 0 takes the first free ephemeral port from a place that `random`
 * picks. Returns 0 or -EADDRINUSE.
 */
int switch_bind(struct l4_switch *l4, struct binding *binding, const struct endpoint *local,
                uint32_t random);

/* Does nothing to an unbound binding. */
void switch_unbind(struct l4_switch *l4, struct binding *binding);

/* NULL if nobody listens. `flow` picks among the members of an SO_REUSEPORT group. */
struct binding *switch_lookup(const struct l4_switch *l4, const struct ip_address *address,
                              uint16_t port, uint32_t flow);
