/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The L4 switch: from a datagram's addresses to the socket that takes it.
 *
 * A table indexed by port holds a short chain of groups, the most particular first. A group is the
 * sockets that would take the same datagrams, newest first. Connected sockets are all in the first
 * group, and are found by a hash of their flow. A look-up thus costs the same however many sockets
 * there are. Raw sockets have one extra slot in the table, longest prefix first.
 */
#pragma once

#include "poller/base/atomic.h"
#include "wire/udp.h"

/* Only the reuse flags may change while it is in the switch. */
struct binding {
    struct endpoint local;  /* the port is zero while unbound */
    struct endpoint remote; /* unspecified and zero unless connected */
    /* After a disconnect, Linux goes on taking IPv6 datagrams from this address alone. */
    struct ip_address former_peer;
    int device;               /* the index of the only interface that it hears, or zero */
    bool is_ipv6;             /* the socket's family, whatever its address is */
    bool is_tunnel;           /* there is no socket around it */
    bool has_ksock;           /* a socket of the kernel's has the same address */
    bool has_strangers;       /* its SO_REUSEPORT group has a member that is only the kernel's */
    uint16_t groups_by_ksock; /* a bit for each interface whose broadcasts and groups that hears */
    bool v6_only;
    bool reuse_address;
    bool reuse_port;
    uint8_t protocol; /* of a raw socket, whose local port it is too; else zero */
    bool has_prefix;  /* a raw socket's local address is the start of one */
    uint8_t prefix_length;
    bool names_a_peer;           /* `remote` or `former_peer` does; set on insertion */
    _Atomic bool has_heard_peer; /* see switch_record_arrival() */

    struct binding *next_group; /* in the first of a group */
    struct binding *older;
    struct binding *next_in_bucket;
    uint64_t age;            /* higher is newer */
    uint64_t connection_age; /* the same for `remote`; of two with one flow, the newer takes it */
};

enum { FLOW_BUCKETS = 4096, RAW_PLACE = UINT16_MAX + 1, MAX_PREFIXES = 16 };

struct l4_switch {
    struct binding *ports[RAW_PLACE + 1];
    bool copies_packets;            /* for some raw socket */
    bool has_had_peers;             /* some socket outside `flows` has named a peer, or heard one */
    _Atomic uint64_t generation;    /* see switch_invalidate() */
    _Atomic uint32_t group_changes; /* counts changes on ports with SO_REUSEPORT groups */
    struct binding *flows[FLOW_BUCKETS];
    uint64_t bindings_made;
    uint64_t seed;
};

/* Outdates the engines' flow caches, when the switch or an interface changes. */
static inline void switch_invalidate(struct l4_switch *l4)
{
    atomic_fetch_add_explicit(&l4->generation, 1, memory_order_relaxed);
}

/* Visits each binding in a slot of `ports`. `break` does not end it. */
#define SWITCH_FOREACH(one, l4, place)                                                     \
    for (struct binding *group_ = (l4)->ports[place]; group_; group_ = group_->next_group) \
        for (struct binding * (one) = group_; (one); (one) = (one)->older)

/* In `ports`. Zero if it is not in the switch. */
static inline unsigned binding_place(const struct binding *binding)
{
    return binding->protocol ? RAW_PLACE : binding->local.port;
}

static inline struct ip_prefix binding_prefix(const struct binding *binding)
{
    return (struct ip_prefix){binding->local.address, binding->prefix_length};
}

/* A datagram's addresses, seen from the socket. */
struct flow {
    const struct ip_address *local;
    const struct ip_address *remote;
    uint16_t local_port;
    uint16_t remote_port;
    int device;
};

/*
 * Of sockets that match equally well, Linux prefers one that has ever received while connected, if
 * that was on the same core (sk_incoming_cpu). We take it that it was.
 */
static inline void switch_record_arrival(struct l4_switch *l4, struct binding *binding,
                                         const struct ip_address *source)
{
    if (binding->names_a_peer && !load_relaxed(&binding->has_heard_peer) &&
        (!ip_is_any(&binding->remote.address) || !ip_is_v4(source))) {
        store_relaxed(&binding->has_heard_peer, true);
        switch_invalidate(l4);
    }
}

/*
 * Binds by Linux's rules. Port 0 takes the first free ephemeral port from a place that `random`
 * picks. Returns 0 or -EADDRINUSE.
 */
int switch_bind(struct l4_switch *l4, struct binding *binding, const struct endpoint *local,
                uint32_t random);

/* Whether a raw socket may have this prefix: 0, -EADDRINUSE or -ENOBUFS. */
int switch_admits_prefix(const struct l4_switch *l4, const struct binding *binding,
                         const struct ip_prefix *prefix);

/* Take a binding out to change it, and put it back. Both do nothing to an unbound one. */
void switch_remove(struct l4_switch *l4, struct binding *binding);
void switch_insert(struct l4_switch *l4, struct binding *binding);

/* For a binding that is out. With a new address it counts as newly bound. */
void switch_readdress(struct l4_switch *l4, struct binding *binding,
                      const struct ip_address *address);

void switch_unbind(struct l4_switch *l4, struct binding *binding);

/* The one socket for a unicast datagram. NULL if nobody listens. */
struct binding *switch_lookup(const struct l4_switch *l4, const struct flow *flow);

/* The same for a packet that is for another host. The flow's ports are zero. */
struct binding *switch_lookup_prefix(const struct l4_switch *l4, const struct flow *flow);

/* Whether a raw socket gets a copy of a packet for this host. The local port is its protocol. */
bool switch_hears_raw(const struct binding *binding, const struct flow *flow);

/* Of the SO_REUSEPORT group that `any` is in, in the order in which they were bound. May be NULL.
 */
struct binding *switch_member(struct l4_switch *l4, const struct binding *any, unsigned index);

/* Whether any socket would take a datagram for this endpoint from some peer, and the kernel need
 * not choose the socket. */
bool switch_listens(const struct l4_switch *l4, const struct endpoint *local, int device);

/* Whether a binding on the flow's local port would take its datagrams. */
bool switch_matches(const struct binding *binding, const struct flow *flow);
