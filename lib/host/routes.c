/* SPDX-License-Identifier: BSD-3-Clause */
/* Asking the kernel for routes and neighbours, and deciding who carries a datagram on them. */
#include "lib/host/state.h"

#include <netinet/ip.h>

/* From the cache, or else from the kernel. The owner tells when a cached one has changed. */
static struct answer find_answer(struct answer question)
{
    const struct path_table *paths = &host.shared->paths;
    struct answer *cached =
        host.answers ? &host.answers[answer_slot(&question, paths->seed)] : &question;

    if (question.query.skips_cache || !cached->asked_at ||
        cached->version != load_acquire(&paths->version) ||
        !within_ms(clock_now(), cached->asked_at, ANSWER_LIFETIME_MS) ||
        !answer_has_question(cached, &question)) {
        answer_ask(&question, host.queries, paths);
        *cached = question;
        if (question.asked_at)
            mailbox_put(MAILBOX(host.view->answers), &question, sizeof(question));
    }
    return *cached;
}

static struct kernel_route find_route(struct host_query query)
{
    /* Without what cannot matter, one answer serves all of a peer's flows. */
    query.source_port = host.links.rule_ports.source ? query.source_port : 0;
    query.port = host.links.rule_ports.destination ? query.port : 0;
    query.tos = IPTOS_DSCP(query.tos);
    return find_answer((struct answer){.query = query}).route;
}

static int find_neighbour(int index, const struct ip_address *address, struct mac_address *mac)
{
    struct answer answer =
        find_answer((struct answer){.query.route = {*address, {0}, index}, .is_neighbour = true});

    *mac = answer.neighbour.mac;
    return answer.asked_at ? 0 : -EHOSTUNREACH;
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
    "the host masquerades, so conntrack must see the first of each flow; the rest are accelerated";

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
    int place =
        is_local ? owner_of(&query->destination) : shared_interface(host.shared, found->index);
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
        route->is_narrowed =
            host.links.entries[port_of(route)].is_narrowed && (!mtu || mtu > link_mtu);
        mtu = RTE_MIN(mtu ? mtu : link_mtu, link_mtu);
    }
    route->mtu = mtu > UINT16_MAX ? 0 : (uint16_t)mtu;
    /* Only the kernel socket knows whether the socket's hop limit was set, and so overrides the
     * route's. */
    if (mtu < MIN_MTU || (!is_local && found->hop_limit && found->hop_limit != IPDEFTTL))
        return "its route has a hop limit, or a very small MTU";
    return verdict_on_flow(is_local ? REPORT_LOOPBACK : port_of(route),
                           (struct endpoint){found->source, asked->source_port},
                           (struct endpoint){query->destination, asked->port});
}

const char *host_route(const struct host_query *query, struct route *route)
{
    host_lock();

    struct kernel_route found = find_route(*query);
    const char *reason = choose(query, &found, route);

    if (!reason && route->kind == DESTINATION_REMOTE) {
        if (query->opens_connection && host.policy->tables[port_of(route)].tracks)
            reason = opening_connection;
        else if (find_neighbour(found.index,
                                ip_is_any(&found.gateway) ? &query->route.destination
                                                          : &found.gateway,
                                &route->next_hop_mac) < 0)
            reason = finding_neighbour;
        else
            verdict_record_flow(port_of(route),
                                (struct endpoint){route->source, query->source_port},
                                (struct endpoint){query->route.destination, query->port}, true);
    }
    host_unlock();
    return reason;
}

bool host_finds_plain_route(const struct host_query *query, bool asks_instance,
                            struct kernel_route *route)
{
    host_lock();
    *route = find_route(*query);

    bool is_local = route->kind == ROUTE_LOCAL;
    int place = is_local ? owner_of(&query->route.destination)
                         : shared_interface(host.shared, route->index);
    bool is_barred =
        asks_instance && place >= 0 && owner_of(&route->source) >= 0 &&
        verdict_on_flow(is_local ? REPORT_LOOPBACK : host.shared->interfaces.entries[place].port,
                        (struct endpoint){route->source, query->source_port},
                        (struct endpoint){query->route.destination, query->port});

    host_unlock();
    return route->kind != ROUTE_OTHER && !is_barred;
}

/* The XDP program does not tell why it has passed a datagram whose flow udpdk could carry. */
static const char *guess_reason(unsigned port)
{
    if (host.links.entries[port].leaves_local_peers)
        return "XDP runs in generic mode on its interface, where udpdk needs Linux 6.3 to take "
               "what a peer on this machine sends";
    return load_relaxed(&host.view->masquerades)
               ? claiming_flow
               : "it came by broadcast or multicast, with IP options, in "
                 "fragments out of order, in too long a frame, or while its socket or its queue "
                 "was not udpdk's";
}

const char *host_explain(struct endpoint local, struct endpoint peer)
{
    struct host_query query = {.route = {peer.address, local.address, 0}, local.port, peer.port};
    struct route route;

    if (ip_is_any(&local.address) || ip_is_multicast(&local.address))
        query.route.source = ip_any(ip_family_of(&peer.address));
    host_lock();

    struct kernel_route found = find_route(query);
    const char *reason = found.kind == ROUTE_OTHER ? "its sender has no unicast route"
                                                   : choose(&query, &found, &route);

    if (!reason)
        reason = found.kind == ROUTE_LOCAL ? HOST_REASON_LOCAL : guess_reason(port_of(&route));
    host_unlock();
    return reason;
}

bool host_is_on_link(const struct ip_address *destination)
{
    host_lock();

    struct kernel_route found = find_route(
        (struct host_query){.route = {*destination, ip_any(ip_family_of(destination)), 0}});

    host_unlock();
    return found.kind != ROUTE_OTHER && ip_is_any(&found.gateway);
}
