/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether udpdk or the twin carries a datagram. */
#include "lib/kernel/explain.h"

bool twin_is_bypassed(const struct socket *socket, const struct way_request *request)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    bool has_source = !ip_is_any(&request->source);
    struct way_request trial = *request;
    struct route route = {0};

    if (!host_has_own() || socket->twin.is_released ||
        (has_source && (ip_is_loopback(&request->source) ||
                        route_classify(interfaces, &request->source) != DESTINATION_LOCAL)))
        return false;

    int result = way_route(socket, &trial, &route);

    if ((result < 0 && result != -EACCES) || route.interface == INTERFACE_LOOPBACK ||
        interfaces->entries[route.interface].is_shared)
        return false;
    /* A default route of udpdk's does not hide the kernel's other links. */
    return !route.is_default || has_source || request->index || !host_is_near(&request->to.address);
}

bool twin_shares_source(const struct socket *socket, const struct way_request *request)
{
    struct way_request trial = *request;
    struct route route = {0};

    return way_route(socket, &trial, &route) == 0 && host_shares_source(&route);
}

/* Whatever its route is. An empty text: there is nothing to say. */
static const char *find_reason(const struct socket *socket, const struct way_request *request)
{
    const struct ip_address *destination = &request->to.address;

    if (socket->twin.is_released || ip_family_of(&request->source) != ip_family_of(destination) ||
        (ip_needs_interface(destination) && !request->index && !ip_is_multicast(destination)) ||
        channel_has(socket->channel, FLAG_SHUT_WRITE))
        return "";
    if (ip_is_multicast(destination) || ip_is_limited_broadcast(destination))
        return HOST_REASON_MANY;
    if (ip_is_any(destination) || (!socket->twin.takes_loopback && ip_is_loopback(destination)))
        return HOST_REASON_LOCAL;
    return !socket->twin.takes_loopback && !host_shares() ? "udpdk has no route for it" : NULL;
}

static enum host_verdict find_carrier(const struct socket *socket,
                                      const struct way_request *request, bool is_afresh,
                                      struct route *route, const char **reason)
{
    const struct binding *binding = &socket->channel->binding;
    struct host_query query = {{request->to.address, request->source, request->index},
                               binding->local.port,
                               request->to.port,
                               (uint8_t)request->tos,
                               is_afresh,
                               binding->remote.port && !load_relaxed(&socket->twin.has_sent)};

    *reason = find_reason(socket, request);
    if (*reason)
        return HOST_CARRIES;

    enum host_verdict verdict = host_route(&query, route, reason);

    if (verdict == HOST_CARRIES_NOT && route->kind == DESTINATION_LOCAL &&
        !socket->twin.takes_loopback) {
        *reason = HOST_REASON_LOCAL;
        return HOST_CARRIES;
    }
    return verdict;
}

enum host_verdict twin_route(const struct socket *socket, const struct way_request *request,
                             struct route *route)
{
    const char *reason;
    enum host_verdict verdict = find_carrier(socket, request, false, route, &reason);

    explain_next_send(socket, reason && reason[0] ? reason : NULL);
    return verdict;
}

int twin_connected_mtu(const struct socket *socket, int level, int name)
{
    struct way_request request = way_to_peer(socket);
    struct route route = {0};
    int mtu = 0;

    if (getsockopt(socket->twin.fd, level, name, &mtu, &(socklen_t){sizeof(mtu)}) < 0)
        return -errno;
    find_carrier(socket, &request, true, &route, &(const char *){NULL});
    return route.mtu ? RTE_MIN(mtu, (int)route.mtu) : mtu;
}
