/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/host.h"

#include "lib/host/links.h"
#include "lib/host/netlink.h"
#include "poller/engine.h"
#include "poller/net/output.h"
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
    if (host.news)
        read_links();
}

/* Opened now, since the application may give up its privileges. Without any, nothing is given. */
static void open_raw_sockets(struct shared *shared)
{
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        shared->raw_sockets[family] = socket(family == FAMILY_IPV4 ? AF_INET : AF_INET6,
                                             SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
}

int host_start(struct shared *shared, const struct device *devices, struct problem *problem)
{
    host = (struct host){.shared = shared, .answers = calloc(REMEMBERED, sizeof(struct answer))};
    host.questions = netlink_open(false);
    if (host_shares() || !host_has_own())
        open_raw_sockets(shared);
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

static void close_sockets(int raw_sockets[FAMILY_COUNT])
{
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        close_fd(&raw_sockets[family]);
    if (host.questions)
        mnl_socket_close(host.questions);
    if (host.news)
        mnl_socket_close(host.news);
}

void host_stop(void)
{
    if (host.shared)
        close_sockets(host.shared->raw_sockets);
    free(host.answers);
    host = (struct host){0};
}

void host_disown(void)
{
    const int *parents = host.shared->raw_sockets;

    close_sockets((int[]){parents[FAMILY_IPV4], parents[FAMILY_IPV6]});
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
        read_links();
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

static enum host_verdict choose(const struct host_query *asked, struct route *route)
{
    const struct route_query *query = &asked->route;
    struct kernel_route found = find_route(*asked);
    bool is_local = found.kind == ROUTE_LOCAL;
    int place = is_local ? owner_of(&query->destination) : shared_interface(found.index);
    int source_place = owner_of(&found.source);

    if (found.kind == ROUTE_OTHER || place < 0 || source_place < 0 ||
        (!is_local && source_place == INTERFACE_LOOPBACK) ||
        (query->index && query->index != host.shared->interfaces.entries[place].index))
        return HOST_CARRIES;
    *route = (struct route){.source = found.source,
                            .kind = is_local ? DESTINATION_LOCAL : DESTINATION_REMOTE,
                            .interface = (uint8_t)place};
    if (is_local) {
        route->mtu = found.mtu > UINT16_MAX ? 0 : (uint16_t)found.mtu;
        return found.mtu < MIN_MTU ? HOST_CARRIES : HOST_CARRIES_NOT;
    }

    const struct kernel_interface *link =
        &host.links.entries[host.shared->interfaces.entries[place].port];

    route->mtu = (uint16_t)RTE_MIN(found.mtu ? found.mtu : link->mtu, link->mtu);
    /* Only the twin knows whether the socket's hop limit was set, and so overrides the route's. */
    if (route->mtu < MIN_MTU || (found.hop_limit && found.hop_limit != DEFAULT_TTL))
        return HOST_CARRIES;
    return find_neighbour(found.index,
                          ip_is_any(&found.gateway) ? &query->destination : &found.gateway,
                          &route->next_hop_mac)
               ? HOST_CARRIES_NOT
               : HOST_CARRIES_NOW;
}

enum host_verdict host_route(const struct host_query *query, struct route *route)
{
    lock_host();

    enum host_verdict verdict = choose(query, route);

    unlock_host();
    return verdict;
}

bool host_is_near(const struct ip_address *destination)
{
    lock_host();

    struct kernel_route found = find_route(
        (struct host_query){.route = {*destination, ip_any(ip_family_of(destination)), 0}});

    unlock_host();
    return found.kind != ROUTE_OTHER && ip_is_any(&found.gateway);
}
