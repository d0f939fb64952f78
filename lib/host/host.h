/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What udpdk knows of the kernel's network: the addresses of xdp: interfaces, and routes and
 * neighbours. Those two are asked for when needed, so that policy rules, many tables and large ones
 * all work as they do for the kernel's sockets.
 */
#pragma once

#include "poller/bpf/rules.h"
#include "poller/engine/datapath.h"
#include "poller/engine/devices.h"

enum { MAX_HOST_ADDRESSES = RULES_SHARED_BITS };

/*
 * For any member, once follow.h's host_start() has run in the owner. `netlink` is a descriptor from
 * netlink_socket(NETLINK_ROUTE), which the caller closes after host_detach(). If it is negative,
 * the kernel has no routes. Call host_detach() also after a failure.
 */
int host_attach(struct shared *shared, int netlink);
void host_detach(void);

/* In the child of a fork, which must not read its parent's replies. `netlink` is as above. */
void host_after_fork(int netlink);

/* Whether the socket lies in the instance's network namespace. */
bool host_has_socket(int fd);

/* Whether some interface is shared, and whether some is udpdk's own. */
bool host_shares(void);
bool host_has_own(void);

/* The rest take the host's lock, which comes before the engine's in the lock order. */

/* A shared interface's addresses. Returns how many. */
unsigned host_addresses(unsigned port, struct ip_prefix addresses[MAX_HOST_ADDRESSES]);

/* Local or broadcast if it is so on a shared interface. */
enum destination_kind host_classify(const struct ip_address *address);

/* All that the kernel's rules and routes can tell datagrams apart by. */
struct host_query {
    struct route_query route;
    uint16_t source_port;
    uint16_t port;
    uint8_t tos;
    bool skips_cache;      /* for IP_MTU: the kernel announces no lower path MTU */
    bool opens_connection; /* its socket is connected, and has yet to send */
};

#define HOST_REASON_LOCAL "it stays within this host"
#define HOST_REASON_GSO "its socket sends with UDP_SEGMENT, for which the kernel is faster"
#define HOST_REASON_MANY "it is sent to many, and other programs on this host may want a copy"
#define HOST_REASON_PACKET "the kernel has its address too, and packet: cannot keep a frame from it"

/*
 * Finds the route to a unicast destination, or returns the reason why the kernel must carry the
 * datagram. Either holds for a second, or until the version of the instance's paths changes. Every
 * reason in this file is a text that is never freed.
 */
const char *host_route(const struct host_query *query, struct route *route);

/*
 * For a flow that the kernel carries. False unless it has a unicast route; or if it
 * `asks_instance`, and the instance knows that the host's policy may act on it.
 */
struct kernel_route;
bool host_finds_plain_route(const struct host_query *query, bool asks_instance,
                            struct kernel_route *route);

/* Whether the reason holds only for the start of a flow. */
bool host_reason_is_transient(const char *reason);

/*
 * A kernel socket has received on the flow. So it has passed NAT, and the XDP program may take it
 * even while the host masquerades.
 */
void host_record_received(struct endpoint local, struct endpoint peer);

/* Why the kernel, and not udpdk, has received a datagram. */
const char *host_explain(struct endpoint local, struct endpoint peer);

/*
 * Why the kernel gets all that comes over a link for one of the binding's addresses, or NULL.
 * `*is_for_all` tells whether that holds for every address.
 */
const char *host_reason_for(const struct binding *binding, bool *is_for_all);

/* Whether the kernel may have to carry a new socket's datagrams. */
bool host_needs_ksocks(void);

/* Whether the kernel has one of an interface's own addresses too, and its policy applies. */
bool host_shares_address_on(unsigned slot);

/* For a route of udpdk's own: whether the kernel has its source too, and its policy applies. */
bool host_shares_source(const struct route *route);

/* Why a datagram may not take such a route, or NULL. A port of zero stands for all. */
const char *host_check_own_route(const struct route *route, uint16_t port, struct endpoint peer,
                                 bool has_ksock);

/* Whether the destination is the kernel's own, or on one of its links. */
bool host_is_on_link(const struct ip_address *destination);
