/* SPDX-License-Identifier: BSD-3-Clause */
/* Asking the kernel for routes and neighbours, and deciding who carries a datagram on them. */
#include "lib/host/host_policy.h"
#include "lib/host/state.h"
#include "poller/net/output.h"
#include "poller/port/xdp.h"

#include <netinet/ip.h>

enum { NEIGHBOUR_QUERY = -1 }; /* in place of an index, less the neighbour's interface */

static uint64_t details_of(const struct host_query *query)
{
    return (uint64_t)query->tos << 32 | (uint64_t)query->source_port << 16 | query->port;
}

/* The query's place. Unless it holds the answer, it is made to look as if it did. */
static struct answer *recall(const struct host_query *query, bool *is_known)
{
    const struct route_query *route = &query->route;
    uint64_t seed = host.shared->paths.seed + (uint64_t)route->index + details_of(query);
    struct answer *answer =
        &host.answers[ip_hash(&route->destination, ip_hash(&route->source, seed)) % REMEMBERED];
    uint32_t version = load_acquire(&host.shared->paths.version);

    *is_known = answer->version == version && answer->query.route.index == route->index &&
                details_of(&answer->query) == details_of(query) &&
                ip_equal(&answer->query.route.destination, &route->destination) &&
                ip_equal(&answer->query.route.source, &route->source);
    answer->query = *query;
    answer->version = version;
    return answer;
}

static struct kernel_route find_route(struct host_query query)
{
    bool is_known;

    /* Without what cannot matter, one answer serves all of a peer's flows. */
    query.source_port = host.ruled.source ? query.source_port : 0;
    query.port = host.ruled.destination ? query.port : 0;
    query.tos = IPTOS_DSCP(query.tos);

    struct answer *answer = recall(&query, &is_known);

    if (!is_known || query.is_afresh)
        answer->route =
            host.questions ? netlink_route(host.questions, &query) : (struct kernel_route){0};
    return answer->route;
}

static bool find_neighbour(int index, const struct ip_address *address, struct mac_address *mac)
{
    bool is_known;
    struct answer *answer =
        recall(&(struct host_query){.route = {*address, {0}, NEIGHBOUR_QUERY - index}}, &is_known);

    if (!is_known && !netlink_use_neighbour(host.questions, index, address, &answer->mac)) {
        answer->version--;
        return false;
    }
    *mac = answer->mac;
    return true;
}

/* The place of the interface on which udpdk has the address, or -1. */
static int owner_of(const struct ip_address *address)
{
    int place = -1;

    if (route_classify(&host.shared->interfaces, address) == DESTINATION_LOCAL)
        return ip_is_loopback(address) ? INTERFACE_LOOPBACK : -1;
    return links_classify(&host.links, address, &place) == DESTINATION_LOCAL ? place : -1;
}

static const char finding_neighbour[] = "the kernel has yet to find the neighbour";
static const char opening_connection[] =
    "conntrack must see the first of a connection, or the firewall would drop its ICMP errors";
static const char claiming_flow[] =
    "the host masquerades, so the first of a flow may be an answer to another host";

bool host_reason_passes(const char *reason)
{
    return reason == finding_neighbour || reason == opening_connection || reason == claiming_flow;
}

/* Returns why the kernel must carry it, or NULL after setting all of the route but its next hop. */
static const char *choose(const struct host_query *asked, const struct kernel_route *found,
                          struct route *route)
{
    const struct route_query *query = &asked->route;
    bool is_local = found->kind == ROUTE_LOCAL;
    int place = is_local ? owner_of(&query->destination) : shared_interface(found->index);
    int source_place = owner_of(&found->source);

    if (found->kind == ROUTE_OTHER)
        return "it is a broadcast, or has a route of a kind that udpdk lacks";
    if (place < 0 || (query->index && query->index != host.shared->interfaces.entries[place].index))
        return is_local ? HOST_REASON_LOCAL : "it uses an interface that udpdk does not share";
    if (source_place < 0 || (!is_local && source_place == INTERFACE_LOOPBACK))
        return "its address here is not one of those that udpdk shares";
    *route = (struct route){.source = found->source,
                            .kind = is_local ? DESTINATION_LOCAL : DESTINATION_REMOTE,
                            .interface = (uint8_t)place};

    unsigned mtu = found->mtu;

    if (!is_local) {
        unsigned link_mtu = host.links.entries[port_of(route)].mtu;

        if (link_mtu == 0)
            return "udpdk has lost its interface";
        mtu = RTE_MIN(mtu ? mtu : link_mtu, link_mtu);
    }
    route->mtu = mtu > UINT16_MAX ? 0 : (uint16_t)mtu;
    /* Only the kernel socket knows whether the socket's hop limit was set, and so overrides the
     * route's. */
    if (mtu < MIN_MTU || (!is_local && found->hop_limit && found->hop_limit != DEFAULT_TTL))
        return "its route has a hop limit, or a very small MTU";
    return host_policy_reason(is_local ? REPORT_LOOPBACK : port_of(route),
                              (struct endpoint){found->source, asked->source_port},
                              (struct endpoint){query->destination, asked->port});
}

enum host_verdict host_route(const struct host_query *query, struct route *route,
                             const char **reason)
{
    lock_host();

    struct kernel_route found = find_route(*query);

    *reason = choose(query, &found, route);
    if (!*reason && route->kind == DESTINATION_REMOTE) {
        if (query->opens_connection && host_policy_tracks(port_of(route)))
            *reason = opening_connection;
        else if (!find_neighbour(found.index,
                                 ip_is_any(&found.gateway) ? &query->route.destination
                                                           : &found.gateway,
                                 &route->next_hop_mac))
            *reason = finding_neighbour;
        else
            host_policy_note_flow(port_of(route),
                                  (struct endpoint){route->source, query->source_port},
                                  (struct endpoint){query->route.destination, query->port}, true);
    }
    unlock_host();
    return !*reason                      ? HOST_CARRIES_NOT
           : host_reason_passes(*reason) ? HOST_CARRIES_NOW
                                         : HOST_CARRIES;
}

/* The XDP program does not tell why it has passed a datagram whose flow udpdk could carry. */
static const char *guess_reason(unsigned port)
{
    if (host.links.entries[port].device->xdp->program.rules->is_generic)
        return "XDP runs in generic mode on its interface, where udpdk cannot take what a peer on "
               "this machine sends";
    return host_policy_masquerades() ? claiming_flow
                                     : "it came by broadcast or multicast, with IP options, in "
                                       "fragments out of order, or "
                                       "in too long a frame";
}

const char *host_explain(struct endpoint local, struct endpoint peer)
{
    struct host_query query = {.route = {peer.address, local.address, 0}, local.port, peer.port};
    struct route route;

    if (ip_is_any(&local.address) || ip_is_multicast(&local.address))
        query.route.source = ip_any(ip_family_of(&peer.address));
    lock_host();

    struct kernel_route found = find_route(query);
    const char *reason = found.kind == ROUTE_OTHER ? "its sender has no unicast route"
                                                   : choose(&query, &found, &route);

    if (!reason)
        reason = found.kind == ROUTE_LOCAL ? HOST_REASON_LOCAL : guess_reason(port_of(&route));
    unlock_host();
    return reason;
}

bool host_is_near(const struct ip_address *destination)
{
    lock_host();

    struct kernel_route found = find_route(
        (struct host_query){.route = {*destination, ip_any(ip_family_of(destination)), 0}});

    unlock_host();
    return found.kind != ROUTE_OTHER && ip_is_any(&found.gateway);
}
