/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/host.h"

#include "lib/host/host_policy.h"
#include "lib/host/links.h"
#include "lib/host/netlink.h"
#include "poller/engine.h"
#include "poller/net/give_back.h"
#include "poller/net/output.h"
#include "poller/port/xdp/xdp.h"
#include "poller/unix_socket.h"

#include <netinet/ip.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    REMEMBERED = 4096,
    /* The kernel tells nobody of a lower path MTU, or of a neighbour that has gone stale. */
    REFRESH_MS = 1000,
    NEIGHBOUR_QUERY = -1, /* in place of an index, less the neighbour's interface */
};

/* An answer of the kernel's. */
struct answer {
    struct host_query query;
    uint32_t version; /* of the instance's paths, when it was asked for */
    union {
        struct kernel_route route;
        struct mac_address mac;
    };
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct host {
    struct shared *shared;
    struct mnl_socket *questions;
    struct mnl_socket *news;
    struct answer *answers;
    uint64_t refreshed_at;
    int cancel_state;
    struct ruled_ports ruled;
    struct links links;
} host;

static void lock_host(void)
{
    pthread_mutex_lock(&lock);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &host.cancel_state);
}

static void unlock_host(void)
{
    int cancel_state = host.cancel_state;

    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
}

static bool has_interface(bool is_shared)
{
    for (unsigned i = 0; host.shared && i < host.shared->interfaces.count; i++)
        if (host.shared->interfaces.entries[i].is_shared == is_shared)
            return true;
    return false;
}

bool host_shares(void)
{
    return has_interface(true);
}

bool host_has_own(void)
{
    return has_interface(false);
}

static void read_links(void)
{
    struct engine *engine = host.shared->engines[0];
    struct links links = host.links;

    links_read(&links);
    lock_host();
    host.links = links;
    host.ruled = netlink_ruled_ports(host.questions);
    if (engine_lock(engine)) {
        links_apply(&links, host.shared);
        path_outdate(&host.shared->paths);
        engine_unlock(engine);
    }
    unlock_host();
}

void host_read_links(void)
{
    if (!host.news)
        return;
    read_links();
    host_policy_follow_links(&host.links);
}

static int start_following(struct shared *shared, const struct device *devices,
                           struct problem *problem)
{
    host = (struct host){.shared = shared, .answers = calloc(REMEMBERED, sizeof(struct answer))};
    host.questions = netlink_open(false);
    if (host_shares() || !host_has_own())
        give_back_open(shared);
    if (!host.answers)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");
    if (!links_init(&host.links, shared, devices)) {
        host.news = host_has_own() ? NULL : netlink_open(true);
        return 0; /* it can do without netlink, which a sandbox may deny */
    }
    host.news = netlink_open(true);
    if (!host.questions || !host.news)
        return PROBLEM(problem, errno, NULL, "cannot open a netlink socket (%s); allow AF_NETLINK",
                       strerror(errno));
    read_links();
    return 0;
}

int host_start(struct shared *shared, const struct device *devices, struct problem *problem)
{
    int result = start_following(shared, devices, problem);

    if (result == 0)
        host_policy_start(shared, &host.links);
    return result;
}

static void close_sockets(void)
{
    give_back_close(host.shared);
    if (host.questions)
        mnl_socket_close(host.questions);
    if (host.news)
        mnl_socket_close(host.news);
}

void host_stop(void)
{
    host_policy_stop();
    if (host.shared)
        close_sockets();
    free(host.answers);
    host = (struct host){0};
}

void host_disown(void)
{
    host_policy_disown();
    close_sockets();
}

int host_news_fd(void)
{
    return host.news ? mnl_socket_get_fd(host.news) : -1;
}

static int shared_interface(int index)
{
    int place = interface_by_index(&host.shared->interfaces, index);

    return place >= 0 && host.shared->interfaces.entries[place].is_shared ? place : -ENODEV;
}

static bool is_shared(int index)
{
    return shared_interface(index) >= 0;
}

void host_follow(void)
{
    struct engine *engine = host.shared->engines[0];
    enum netlink_news news = host.news ? netlink_read_news(host.news, is_shared) : NEWS_NONE;

    if (news == NEWS_OF_LINKS)
        host_read_links();
    host_policy_follow_flows();
    if ((news != NEWS_NONE || !within_ms(clock_now(), host.refreshed_at, REFRESH_MS)) &&
        engine_lock(engine)) {
        host.refreshed_at = engine->now;
        path_outdate(&host.shared->paths);
        engine_unlock(engine);
    }
}

static uint64_t namespace_of(int fd)
{
    uint64_t cookie = 0; /* before Linux 5.14, for all */

    getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
    return cookie;
}

bool host_has_socket(int fd)
{
    return !host.questions || namespace_of(fd) == namespace_of(mnl_socket_get_fd(host.questions));
}

unsigned host_addresses(unsigned port, struct ip_prefix addresses[MAX_HOST_ADDRESSES])
{
    lock_host();

    struct kernel_interface link = host.links.entries[port];

    unlock_host();
    memcpy(addresses, link.addresses, link.address_count * sizeof(*addresses));
    return link.address_count;
}

enum destination_kind host_classify(const struct ip_address *address)
{
    lock_host();

    enum destination_kind kind = links_classify(&host.links, address, NULL);

    unlock_host();
    return kind;
}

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

static unsigned port_of(const struct route *route)
{
    return host.shared->interfaces.entries[route->interface].port;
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
    /* Only the twin knows whether the socket's hop limit was set, and so overrides the route's. */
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

static bool hears_address(const struct binding *binding, const struct ip_address *address)
{
    if (!ip_is_any(&binding->local.address))
        return ip_equal(&binding->local.address, address);
    return ip_is_v4(address) ? !binding->v6_only : !ip_is_v4(&binding->local.address);
}

static const char *reason_on_link(unsigned port, struct endpoint local, struct endpoint peer)
{
    if (!host.links.entries[port].device->xdp)
        return HOST_REASON_PACKET;
    return peer.port ? host_policy_reason(port, local, peer)
                     : host_policy_reason_for_all(port, local);
}

const char *host_reason_for(const struct binding *binding, bool *is_for_all)
{
    const char *reason = NULL;

    *is_for_all = true;
    lock_host();
    for (unsigned port = 0; port < MAX_PORTS; port++) {
        const struct kernel_interface *link = &host.links.entries[port];

        for (unsigned i = 0; i < link->address_count; i++) {
            struct endpoint local = {link->addresses[i].address, binding->local.port};

            if (!hears_address(binding, &local.address) ||
                (!link->device->settings->is_shared &&
                 !interface_shares_address(&host.shared->interfaces.entries[link->device->index],
                                           &local.address)))
                continue;

            const char *found = reason_on_link(port, local, binding->remote);

            reason = reason ? reason : found;
            *is_for_all &= found != NULL;
        }
    }
    unlock_host();
    return reason;
}

bool host_needs_twins(void)
{
    bool needs = host_shares();

    lock_host();
    for (unsigned port = 0; port < MAX_PORTS && !needs; port++)
        needs = links_overlap(&host.links, port) && host_policy_is_obeyed(port);
    unlock_host();
    return needs;
}

bool host_shares_address_on(unsigned place)
{
    lock_host();

    bool shares = host.links.overlaps[place].shared &&
                  host_policy_is_obeyed(host.shared->interfaces.entries[place].port);

    unlock_host();
    return shares;
}

bool host_shares_source(const struct route *route)
{
    if (!host.news)
        return false;
    lock_host();

    bool shares = route->kind != DESTINATION_LOCAL && route->interface != INTERFACE_LOOPBACK &&
                  interface_shares_address(&host.shared->interfaces.entries[route->interface],
                                           &route->source) &&
                  host_policy_is_obeyed(port_of(route));

    unlock_host();
    return shares;
}

const char *host_judge_own_route(const struct route *route, uint16_t port, struct endpoint peer,
                                 bool has_twin)
{
    struct endpoint local = {route->source, port};

    if (!host_shares_source(route))
        return NULL;
    if (has_twin && route->kind != DESTINATION_REMOTE)
        return HOST_REASON_MANY;

    const char *reason = has_twin ? reason_on_link(port_of(route), local, peer)
                                  : host_policy_bars(port_of(route), local, peer);

    if (!reason && port)
        host_policy_note_flow(port_of(route), local, peer, true);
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
