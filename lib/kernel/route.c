/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether udpdk or the kernel socket carries a datagram. */
#include "lib/kernel/explain.h"

bool kernel_is_bypassed(const struct socket *socket, const struct dst_request *request,
                        struct route *route)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    bool has_source = !ip_is_any(&request->source);
    struct dst_request trial = *request;

    *route = (struct route){0};
    if (!host_has_own() || ksock_is_released(socket) ||
        (has_source && (ip_is_loopback(&request->source) ||
                        route_classify(interfaces, &request->source) != DESTINATION_LOCAL)))
        return false;

    int result = dst_route(socket, &trial, route);

    if ((result < 0 && result != -EACCES) || route->interface == INTERFACE_LOOPBACK ||
        interfaces->entries[route->interface].is_shared)
        return false;
    /* A default route of udpdk's does not hide the kernel's other links. */
    return !route->is_default || has_source || request->index ||
           !host_is_on_link(&request->to.address);
}

/* Whatever its route is. An empty text: there is nothing to say. */
static const char *find_reason(const struct socket *socket, const struct dst_request *request)
{
    const struct ip_address *destination = &request->to.address;

    if (ksock_is_released(socket) || ip_family_of(&request->source) != ip_family_of(destination) ||
        (ip_needs_interface(destination) && !request->index && !ip_is_multicast(destination)) ||
        sock_has(socket->sock, FLAG_SHUT_WRITE))
        return "";
    if (ip_is_multicast(destination) || ip_is_limited_broadcast(destination))
        return HOST_REASON_MANY;
    if (ip_is_any(destination) || (!socket->ksock.takes_loopback && ip_is_loopback(destination)))
        return HOST_REASON_LOCAL;
    return !socket->ksock.takes_loopback && !host_shares() ? "udpdk has no route for it" : NULL;
}

/* Returns why the kernel carries it, or NULL. */
static const char *find_route(const struct socket *socket, const struct dst_request *request,
                              bool skips_cache, struct route *route)
{
    const struct binding *binding = &socket->sock->binding;
    struct host_query query = {{request->to.address, request->source, request->index},
                               binding->local.port,
                               request->to.port,
                               (uint8_t)request->tos,
                               skips_cache,
                               binding->remote.port && !load_relaxed(&socket->ksock.has_sent)};
    const char *reason = find_reason(socket, request);

    if (reason || (reason = host_route(&query, route)))
        return reason;
    if (route->kind == DESTINATION_LOCAL)
        return socket->ksock.takes_loopback ? NULL : HOST_REASON_LOCAL;
    return load_relaxed(&socket->sock->kernel.sends_gso) &&
                   !load_relaxed(&socket->engine->classifies_output)
               ? HOST_REASON_GSO
               : NULL;
}

int kernel_route(const struct socket *socket, struct dst_request *request, int error, int flags,
                 struct route *route, struct ksock_verdict *verdict)
{
    bool is_transient = true;
    const char *reason;

    if (owner_is_gone) {
        if (error == 0 && kernel_is_bypassed(socket, request, route))
            return -ENETDOWN;
        reason = "";
        is_transient = error < 0; /* a dst is kept only for well-formed control messages */
    } else if (error < 0) {
        if (!ksock_is_in_step(socket))
            return error;
        reason = "it has a control message that udpdk lacks";
    } else if (kernel_is_bypassed(socket, request, route)) {
        int result = socket_route(socket, request, flags, route, &reason);

        if (result < 0 || !reason)
            return result;
        is_transient = false;
    } else if (flags & MSG_DONTROUTE) {
        reason = "it is sent with MSG_DONTROUTE";
    } else {
        reason = find_route(socket, request, false, route);
        is_transient = host_reason_is_transient(reason);
    }
    explain_next_send(socket, reason && reason[0] ? reason : NULL);
    *verdict = (struct ksock_verdict){
        .kernel_route = true, .via_kernel = reason != NULL, .is_transient = is_transient};
    return 0;
}

/* The kernel socket's own answer is as old as its last send. */
int kernel_get_mtu(const struct option_call *at)
{
    struct dst_request request = dst_to_peer(at->socket);
    struct route route = {0};
    int mtu = 0;
    int result = KERNEL_CALL(getsockopt, at->socket->ksock.fd, at->level, at->name, &mtu,
                             &(socklen_t){sizeof(mtu)});

    if (result < 0)
        return result;
    find_route(at->socket, &request, true, &route);
    return route.mtu && !route.is_narrowed ? RTE_MIN(mtu, (int)route.mtu) : mtu;
}
