/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether udpdk or the twin carries a datagram. */
#include "lib/socket/socket.h"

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

static enum host_verdict find_carrier(const struct socket *socket,
                                      const struct way_request *request, bool is_afresh,
                                      struct route *route)
{
    const struct ip_address *destination = &request->to.address;
    struct host_query query = {{*destination, request->source, request->index},
                               socket->channel->binding.local.port,
                               request->to.port,
                               (uint8_t)request->tos,
                               is_afresh};

    /* Other sockets on this host may want a copy of what is sent to many. */
    if (socket->twin.is_released || ip_is_any(destination) || ip_is_multicast(destination) ||
        ip_is_limited_broadcast(destination) ||
        ip_family_of(&request->source) != ip_family_of(destination) ||
        (ip_needs_interface(destination) && !request->index) ||
        channel_has(socket->channel, FLAG_SHUT_WRITE) ||
        (!socket->twin.takes_loopback && (ip_is_loopback(destination) || !host_shares())))
        return HOST_CARRIES;

    enum host_verdict verdict = host_route(&query, route);

    return verdict == HOST_CARRIES_NOT && route->kind == DESTINATION_LOCAL &&
                   !socket->twin.takes_loopback
               ? HOST_CARRIES
               : verdict;
}

enum host_verdict twin_route(const struct socket *socket, const struct way_request *request,
                             struct route *route)
{
    return find_carrier(socket, request, false, route);
}

int twin_connected_mtu(const struct socket *socket, int level, int name)
{
    struct way_request request = way_to_peer(socket);
    struct route route = {0};
    int mtu = 0;

    if (getsockopt(socket->twin.fd, level, name, &mtu, &(socklen_t){sizeof(mtu)}) < 0)
        return -errno;
    find_carrier(socket, &request, true, &route);
    return route.mtu ? RTE_MIN(mtu, (int)route.mtu) : mtu;
}
