/* SPDX-License-Identifier: BSD-3-Clause */
/* Asking the kernel for routes and neighbours, and deciding who carries a datagram on them. */
#include "lib/host/host_policy.h"
#include "lib/host/state.h"
#include "poller/engine/devices.h"

#include <netinet/ip.h>

enum {
    /* The kernel announces no lower path MTU, and probes a neighbour only while it is used. */
    REFRESH_MS = 1000,
    TRUSTED_MS = 3 * REFRESH_MS, /* an answer that has not been refreshed for this long is void */
    IN_USE_MS = 10000,           /* an answer is refreshed for this long after its last use */
};

static uint64_t details_of(const struct host_query *query)
{
    return (uint64_t)query->tos << 32 | (uint64_t)query->source_port << 16 | query->port;
}

static bool is_valid(const struct answer *answer, uint64_t now)
{
    return answer->version == load_acquire(&host.shared->paths.version) && answer->asked_at &&
           within_ms(now, answer->asked_at, TRUSTED_MS);
}

/* Puts the kernel's answer to the entry's query in it. A missing neighbour is not remembered. */
static void ask_kernel(struct answer *answer, uint64_t now)
{
    const struct route_query *route = &answer->query.route;

    answer->version = load_acquire(&host.shared->paths.version);
    answer->asked_at = now;
    answer->route = (struct kernel_route){0};
    answer->mac = (struct mac_address){0};
    if (!answer->is_neighbour && host.queries)
        answer->route = netlink_route(host.queries, &answer->query);
    else if (answer->is_neighbour && netlink_use_neighbour(host.queries, route->index,
                                                           &route->destination, &answer->mac) < 0)
        answer->asked_at = 0;
}

/* From the table, or else from the kernel. */
static const struct answer *find_answer(const struct host_query *query, bool is_neighbour)
{
    const struct route_query *route = &query->route;
    uint64_t seed =
        host.shared->paths.seed + (uint64_t)route->index + details_of(query) - is_neighbour;
    struct answer *answer =
        &host.answers[ip_hash(&route->destination, ip_hash(&route->source, seed)) % REMEMBERED];
    uint64_t now = clock_now();

    if (query->skips_cache || !is_valid(answer, now) || answer->is_neighbour != is_neighbour ||
        answer->query.route.index != route->index ||
        details_of(&answer->query) != details_of(query) ||
        !ip_equal(&answer->query.route.destination, &route->destination) ||
        !ip_equal(&answer->query.route.source, &route->source)) {
        answer->query = *query;
        answer->is_neighbour = is_neighbour;
        ask_kernel(answer, now);
    }
    host.answer_used_at = answer->used_at = now;
    return answer;
}

static bool says_the_same(const struct answer *a, const struct answer *b)
{
    return a->route.kind == b->route.kind && a->route.index == b->route.index &&
           a->route.mtu == b->route.mtu && a->route.hop_limit == b->route.hop_limit &&
           ip_equal(&a->route.source, &b->route.source) &&
           ip_equal(&a->route.gateway, &b->route.gateway) && mac_equal(&a->mac, &b->mac);
}

void host_refresh_routes(void)
{
    uint64_t now = clock_now();

    if (within_ms(now, host.refreshed_at, REFRESH_MS - TIMER_PERIOD_MS))
        return;
    host.refreshed_at = now;
    mutex_lock(&host_lock);
    for (unsigned i = 0; i < REMEMBERED && within_ms(now, host.answer_used_at, IN_USE_MS); i++) {
        struct answer *answer = &host.answers[i];

        if (!is_valid(answer, now) || !within_ms(now, answer->used_at, IN_USE_MS))
            continue;

        struct answer before = *answer;

        ask_kernel(answer, now);
        if (!says_the_same(answer, &before))
            path_outdate(&host.shared->paths);
        mutex_unlock(&host_lock); /* a sender may be waiting */
        mutex_lock(&host_lock);
    }
    mutex_unlock(&host_lock);
}

static struct kernel_route find_route(struct host_query query)
{
    /* Without what cannot matter, one answer serves all of a peer's flows. */
    query.source_port = host.rule_ports.source ? query.source_port : 0;
    query.port = host.rule_ports.destination ? query.port : 0;
    query.tos = IPTOS_DSCP(query.tos);
    return find_answer(&query, false)->route;
}

static int find_neighbour(int index, const struct ip_address *address, struct mac_address *mac)
{
    const struct answer *answer =
        find_answer(&(struct host_query){.route = {*address, {0}, index}}, true);

    *mac = answer->mac;
    return answer->asked_at ? 0 : -EHOSTUNREACH;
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

bool host_reason_is_transient(const char *reason)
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
    if (mtu < MIN_MTU || (!is_local && found->hop_limit && found->hop_limit != IPDEFTTL))
        return "its route has a hop limit, or a very small MTU";
    return host_policy_reason(is_local ? REPORT_LOOPBACK : port_of(route),
                              (struct endpoint){found->source, asked->source_port},
                              (struct endpoint){query->destination, asked->port});
}

const char *host_route(const struct host_query *query, struct route *route)
{
    mutex_lock(&host_lock);

    struct kernel_route found = find_route(*query);
    const char *reason = choose(query, &found, route);

    if (!reason && route->kind == DESTINATION_REMOTE) {
        if (query->opens_connection && host_policy_tracks(port_of(route)))
            reason = opening_connection;
        else if (find_neighbour(found.index,
                                ip_is_any(&found.gateway) ? &query->route.destination
                                                          : &found.gateway,
                                &route->next_hop_mac) < 0)
            reason = finding_neighbour;
        else
            host_policy_add_flow(port_of(route),
                                 (struct endpoint){route->source, query->source_port},
                                 (struct endpoint){query->route.destination, query->port}, true);
    }
    mutex_unlock(&host_lock);
    return reason;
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
    mutex_lock(&host_lock);

    struct kernel_route found = find_route(query);
    const char *reason = found.kind == ROUTE_OTHER ? "its sender has no unicast route"
                                                   : choose(&query, &found, &route);

    if (!reason)
        reason = found.kind == ROUTE_LOCAL ? HOST_REASON_LOCAL : guess_reason(port_of(&route));
    mutex_unlock(&host_lock);
    return reason;
}

bool host_is_on_link(const struct ip_address *destination)
{
    mutex_lock(&host_lock);

    struct kernel_route found = find_route(
        (struct host_query){.route = {*destination, ip_any(ip_family_of(destination)), 0}});

    mutex_unlock(&host_lock);
    return found.kind != ROUTE_OTHER && ip_is_any(&found.gateway);
}
