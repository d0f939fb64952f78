/* SPDX-License-Identifier: BSD-3-Clause */
/* The section [app] of udpdk-upf's file, and what follows from it. docs/upf.md is the reference. */
#pragma once

#include "apps/common/ip.h"

#include <net/if.h>

enum { MAX_POOLS = 8, MAX_WORKERS = 64, MAX_PEERS = 32, MAX_OWN = 64, INSTANCE_SIZE = 101 };
enum { FAMILIES = 2 }; /* IPv4 first */

#define DEFAULT_TUN "upf0"

struct pool {
    struct prefix prefix;
    char instance[INSTANCE_SIZE]; /* the one network instance that it serves, or empty */
};

struct settings {
    struct ip_addr n4;
    struct ip_addr n3[FAMILIES];
    struct ip_addr advertise[FAMILIES];
    struct pool pools[MAX_POOLS];
    unsigned pool_count;
    struct prefix peers[MAX_PEERS]; /* the networks of N3, N4 and N9 */
    unsigned peer_count;
    unsigned max_sessions;
    unsigned workers; /* at most */
    unsigned heartbeat_s;
    unsigned echo_s;

    /* N6 is a tun device, or else one of udpdk's interfaces, or else any of them. */
    char tun[IF_NAMESIZE];
    char n6[IF_NAMESIZE];

    /* From topology_learn(). */
    unsigned n6_mtu;
    struct ip_addr router[FAMILIES]; /* the source of ICMP errors, or none */
    struct ip_addr own[MAX_OWN];
    unsigned own_count;
    unsigned inner[MAX_OWN]; /* the interfaces on which PFCP and GTP-U may come */
    unsigned inner_count;
    bool checks_senders; /* against `peers` */
    bool has_overlay;    /* N3 or N4 is inside a VXLAN, whose underlay may be N6 */
    bool shares_n6;      /* no interface keeps the data network from N3 and N4 */
};

/* Reads the file, and starts udpdk from it. False after complaining. */
bool settings_start(const char *path, struct settings *settings);

/* Fills in what follows from the interfaces. False after complaining. */
bool topology_learn(const char *path, struct settings *settings);

/* What the peers are told in place of an address of ours, which may be none. */
static inline struct ip_addr advertised(const struct settings *settings, struct ip_addr ours)
{
    struct ip_addr other = settings->advertise[ip_addr_is_v6(ours)];

    return ip_addr_is_set(ours) && ip_addr_is_set(other) ? other : ours;
}

static inline bool is_among_peers(const struct settings *settings, int family, const void *address)
{
    for (unsigned i = 0; i < settings->peer_count; i++)
        if (prefix_has(&settings->peers[i], family, address))
            return true;
    return false;
}

static inline bool is_inner_interface(const struct settings *settings, unsigned ifindex)
{
    for (unsigned i = 0; i < settings->inner_count; i++)
        if (settings->inner[i] == ifindex)
            return true;
    return false;
}

static inline bool is_welcome_sender(const struct settings *settings, struct ip_addr sender)
{
    return !settings->checks_senders || ip_addr_is_loopback(sender) ||
           is_among_peers(settings, ip_addr_family(sender), ip_addr_bytes(&sender));
}
