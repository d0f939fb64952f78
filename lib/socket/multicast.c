/* SPDX-License-Identifier: BSD-3-Clause */
/* The options that join groups, and choose the interface for sending to them. */
#include "lib/socket/option.h"
#include "poller/base/heap.h"
#include "poller/engine/sock_control.h"

/* Every form of request, as the MCAST_ option that does the same. */
struct request {
    int verb;
    struct ip_address group;
    struct ip_address source;
    struct ip_address local; /* these two name the interface, unless both are zero */
    int index;
};

static struct ip_address address_in(const struct sockaddr_storage *storage)
{
    union socket_address address;

    memcpy(&address, storage, sizeof(address));
    return endpoint_of(&address).address;
}

/* struct ip_mreq, or struct ip_mreqn. */
static int read_ipv4_request(const struct option_call *at, struct request *request)
{
    struct ip_mreqn given = {0};
    socklen_t size = at->size < sizeof(given) ? sizeof(struct ip_mreq) : sizeof(given);
    int result = option_import(&given, size, at->data, at->size);

    request->group = ip_from_v4(given.imr_multiaddr.s_addr);
    request->local = ip_from_v4(given.imr_address.s_addr);
    request->index = given.imr_ifindex;
    return result;
}

static int read_request(const struct option_call *at, struct request *request)
{
    bool has_source = request->verb != MCAST_JOIN_GROUP && request->verb != MCAST_LEAVE_GROUP;
    int family = at->level == SOL_IP ? AF_INET : AF_INET6;
    union {
        struct group_source_req any;
        struct ipv6_mreq v6;
        struct ip_mreq_source v4;
    } given = {0};
    int result;

    if (at->name == request->verb) {
        result = option_import(&given, has_source ? sizeof(given.any) : sizeof(struct group_req),
                               at->data, at->size);
        if (result < 0 || (has_source && family == AF_INET && at->size != sizeof(given.any)))
            return result < 0 ? result : -EINVAL;
        if (given.any.gsr_group.ss_family != family ||
            (has_source && given.any.gsr_source.ss_family != family))
            return family == AF_INET && !has_source ? -EINVAL : -EADDRNOTAVAIL;
        request->group = address_in(&given.any.gsr_group);
        request->source = address_in(&given.any.gsr_source);
        request->index = (int)given.any.gsr_interface;
    } else if (family == AF_INET6) {
        result = option_import(&given, sizeof(given.v6), at->data, at->size);
        request->group = ip_from_v6(&given.v6.ipv6mr_multiaddr);
        request->index = (int)given.v6.ipv6mr_interface;
    } else if (has_source) {
        result = at->size == sizeof(given.v4) ? option_import(&given, at->size, at->data, at->size)
                                              : -EINVAL;
        request->group = ip_from_v4(given.v4.imr_multiaddr.s_addr);
        request->local = ip_from_v4(given.v4.imr_interface.s_addr);
        request->source = ip_from_v4(given.v4.imr_sourceaddr.s_addr);
    } else {
        result = read_ipv4_request(at, request);
    }
    return result;
}

/* The interface's place, or -ENODEV. */
static int find_interface(const struct interface_table *interfaces, const struct request *request)
{
    struct route_query query = {request->group, ip_any(ip_family_of(&request->group)), 0};
    struct route route;

    if (request->index)
        return interface_by_index(interfaces, request->index);
    if (!ip_is_any(&request->local))
        return route_classify(interfaces, &request->local) == DESTINATION_LOCAL
                   ? interface_by_address(interfaces, &request->local)
                   : -ENODEV;
    return route_find(interfaces, &query, &route) < 0 ? -ENODEV : route.interface;
}

static struct membership *find_membership(const struct sock *sock, const struct request *request,
                                          int place)
{
    bool on_any_interface = !ip_is_v4(&request->group) && request->index == 0;
    struct membership *membership;

    LIST_FOREACH (membership, &sock->memberships, in_sock)
        if (ip_equal(&membership->group->address, &request->group) &&
            (on_any_interface || membership->group->interface == place))
            break;
    return membership;
}

/* A change, made under the engine's lock. Memory is taken and given back outside it. */
struct change {
    struct engine *engine;
    struct sock *sock;
    struct membership *membership;
    struct membership *spare;
};

static int join(struct change *change, const struct request *request, int place)
{
    if (place >= 0 && change->engine->shared->interfaces.entries[place].is_shared)
        place = -ENODEV; /* the kernel socket joins there */

    int result = place < 0 ? place
                           : groups_add_member(&change->engine->shared->groups, change->spare,
                                               (uint8_t)place, &request->group);

    if (result < 0)
        return result;
    change->membership = change->spare;
    change->spare = NULL;
    LIST_INSERT_HEAD(&change->sock->memberships, change->membership, in_sock);
    return 0;
}

static void leave(struct change *change)
{
    LIST_REMOVE(change->membership, in_sock);
    groups_remove_member(change->engine, change->membership);
}

/* Sets `*is_empty` if the membership is left admitting nothing. */
static int change_source(struct change *change, const struct request *request, bool *is_empty)
{
    struct membership *membership = change->membership;
    struct source_filter filter = membership->filter;
    bool excludes = request->verb == MCAST_BLOCK_SOURCE || request->verb == MCAST_UNBLOCK_SOURCE;
    bool adds = request->verb == MCAST_BLOCK_SOURCE || request->verb == MCAST_JOIN_SOURCE_GROUP;
    int at = filter_find(&filter, &request->source);
    int result = adds == (at >= 0) ? -EADDRNOTAVAIL : 0;

    if (membership->has_had_sources && filter.excludes != excludes)
        return -EINVAL;
    if (result == 0 && adds && filter.count == MAX_GROUP_SOURCES)
        return -ENOBUFS;
    filter.excludes = excludes; /* as in Linux, even if the rest fails */
    if (result == 0 && adds)
        filter.sources[filter.count++] = request->source;
    else if (result == 0)
        filter.sources[at] = filter.sources[--filter.count];
    *is_empty = result == 0 && !filter_admits_any(&filter);
    if (groups_set_filter(change->engine, membership, &filter) < 0)
        return -ENOBUFS;
    if (result == 0)
        membership->has_had_sources = filter.count > 0 || ip_is_v4(&request->group);
    return result;
}

/* Sets `*ends` if the membership is to be left. */
static int apply(struct change *change, const struct request *request, bool *ends)
{
    int place = find_interface(&change->engine->shared->interfaces, request);
    int result = 0;

    change->membership = find_membership(change->sock, request, place);
    if (request->verb == MCAST_LEAVE_GROUP) {
        bool names_none =
            ip_is_v4(&request->group) && !request->index && ip_is_any(&request->local);

        *ends = change->membership != NULL;
        return *ends ? 0 : place < 0 && names_none ? place : -EADDRNOTAVAIL;
    }
    if (request->verb == MCAST_JOIN_GROUP) {
        result = change->membership ? -EADDRINUSE : join(change, request, place);
        return result < 0 ? result
                          : groups_set_filter(change->engine, change->membership,
                                              &(struct source_filter){.excludes = true});
    }
    if (!change->membership)
        result = request->verb == MCAST_JOIN_SOURCE_GROUP ? join(change, request, place)
                 : place < 0                              ? place
                                                          : -EINVAL;
    if (result == 0)
        result = change_source(change, request, ends);
    *ends |= result < 0 && !change->spare; /* it was joined just for this */
    return result;
}

int multicast_set_membership(const struct option_call *at)
{
    struct socket *socket = at->socket;
    struct request request = {.verb = at->option->mcast_name};
    int result = read_request(at, &request);
    bool is_ipv4 = at->option->level == SOL_IP;
    bool ends = false;

    if (result < 0)
        return result;
    if ((!ip_is_multicast(&request.group) || ip_is_v4(&request.group) != is_ipv4) &&
        !(is_ipv4 && request.verb == MCAST_LEAVE_GROUP))
        return -EINVAL;

    struct change change = {socket->engine, socket->sock, NULL,
                            heap_alloc(sizeof(struct membership))};

    result = !change.spare ? -ENOBUFS : engine_lock(socket->engine);
    if (result == 0) {
        result = apply(&change, &request, &ends);
        if (ends)
            leave(&change);
        engine_transmit(socket->engine);
        engine_unlock(socket->engine);
    }
    heap_free(change.spare);
    heap_free(ends ? change.membership : NULL);
    return result;
}

void socket_leave_groups(struct socket *socket)
{
    struct change change = {socket->engine, socket->sock, NULL, NULL};

    while ((change.membership = LIST_FIRST(&socket->sock->memberships)) != NULL &&
           engine_lock(socket->engine) == 0) {
        leave(&change);
        engine_unlock(socket->engine);
        heap_free(change.membership);
    }
}

static int choose_interface(struct socket *socket, enum ip_family family, int index,
                            in_addr_t source)
{
    struct sock *sock = socket->sock;

    if (index && sock->binding.device && index != sock->binding.device)
        return -EINVAL;
    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;
    sock->settings.of[family].multicast_device = index;
    if (family == FAMILY_IPV4)
        sock->settings.multicast_source = source;
    engine_unlock(socket->engine);
    return 0;
}

int multicast_set_ipv4_interface(const struct option_call *at)
{
    const struct interface_table *interfaces = &at->socket->engine->shared->interfaces;
    struct request request = {0};
    in_addr_t address = 0;
    int result = at->size >= sizeof(struct ip_mreq)
                     ? read_ipv4_request(at, &request)
                     : option_import(&address, sizeof(address), at->data, at->size);

    if (result < 0)
        return result;
    if (at->size < sizeof(struct ip_mreq))
        request.local = ip_from_v4(address);
    if (!request.index && ip_is_any(&request.local))
        return choose_interface(at->socket, FAMILY_IPV4, 0, 0);

    int place = find_interface(interfaces, &request);

    return place < 0 ? -EADDRNOTAVAIL
                     : choose_interface(at->socket, FAMILY_IPV4, interfaces->entries[place].index,
                                        ip_to_v4(&request.local));
}

int multicast_get_ipv4_interface(const struct option_call *at, void *data, socklen_t *room)
{
    return option_export(&at->socket->sock->settings.multicast_source, sizeof(in_addr_t), data,
                         room);
}

int multicast_set_ipv6_interface(const struct option_call *at, int value)
{
    if (value && interface_by_index(&at->socket->engine->shared->interfaces, value) < 0)
        return -ENODEV;
    return choose_interface(at->socket, FAMILY_IPV6, value, 0);
}
