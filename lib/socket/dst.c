/* SPDX-License-Identifier: BSD-3-Clause */
/* The checks are in Linux's order, so that a call with two faults gets the same errno. */
#include "lib/socket/dst.h"

#include "lib/socket/ancillary.h"
#include "lib/socket/raw.h"
#include "poller/net/output.h"

enum { LOOPBACK_IPV6_MTU = 65536 };

int dst_route(const struct socket *socket, struct dst_request *request, struct route *route)
{
    const struct socket_settings *settings = &socket->sock->settings;
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    struct ip_address *destination = &request->to.address;
    enum ip_family family = ip_family_of(destination);
    struct route_query query = {*destination, request->source, request->index};

    if (ip_is_multicast(destination)) {
        if (!query.index)
            query.index = settings->of[family].multicast_device;
        if (family == FAMILY_IPV4 && ip_is_any(&query.source))
            query.source = ip_from_v4(settings->multicast_source);
    }
    if (family == FAMILY_IPV4 && !ip_is_any(&query.source)) {
        if (ip_is_multicast(&query.source) || ip_is_limited_broadcast(&query.source))
            return -EINVAL;
        if (route_classify(interfaces, &query.source) != DESTINATION_LOCAL)
            return -ENETUNREACH;
    }

    bool is_unspecified = ip_is_any(destination);

    if (is_unspecified) {
        bool means_source = family == FAMILY_IPV4 && !ip_is_any(&query.source);

        query.destination = *destination = means_source ? query.source : ip_loopback(family);
        query.index = family == FAMILY_IPV4 ? 0 : query.index;
    }

    int result = route_find(interfaces, &query, route);

    if (result < 0)
        return result;
    if (ip_family_of(&query.source) != family)
        return -EAFNOSUPPORT;
    if (is_unspecified)
        route->interface = INTERFACE_LOOPBACK;
    return route->kind == DESTINATION_BROADCAST && !sock_has(socket->sock, FLAG_BROADCAST) ? -EACCES
                                                                                           : 0;
}

static int read_ipv4_address(const union socket_address *address, socklen_t size,
                             struct dst_request *request)
{
    if (size < sizeof(address->v4))
        return -EINVAL;
    if (address->family != AF_INET && address->family != AF_UNSPEC)
        return -EAFNOSUPPORT;
    request->to = endpoint_of(address);
    return request->to.port ? 0 : -EINVAL;
}

static int read_ipv6_address(const struct socket *socket, const union socket_address *address,
                             socklen_t size, struct dst_request *request)
{
    if (address->family != AF_INET6 || size < LEAST_IPV6_ADDRESS_SIZE)
        return -EINVAL;
    request->to = endpoint_of(address);
    if (!ip_is_v4(&request->to.address) && ip_is_any(&request->to.address))
        request->to.address = ip_loopback(ip_family_of(&socket->sources[FAMILY_IPV6]));
    if (ip_needs_interface(&request->to.address) && address->v6.sin6_scope_id)
        request->index = (int)address->v6.sin6_scope_id;
    return 0;
}

/* The faults that IPv4 finds before it looks at the address. */
static int check_ipv4_message(const struct socket *socket, const struct outgoing *message)
{
    if (socket->sock->binding.v6_only)
        return -ENETUNREACH;
    if (message->length > UINT16_MAX)
        return -EMSGSIZE;
    return message->flags & MSG_OOB ? -EOPNOTSUPP : 0;
}

static int read_destination(const struct socket *socket, const struct outgoing *message,
                            const union socket_address *address, struct dst_request *request)
{
    bool is_given = message->address != NULL;
    int result = 0;

    if (socket->is_ipv6 && is_given && message->address_size < sizeof(address->family))
        return -EINVAL;
    if (!socket->is_ipv6 || address->family == AF_INET) {
        result = check_ipv4_message(socket, message);
        if (result == 0 && is_given)
            return read_ipv4_address(address, message->address_size, request);
    } else if (address->family != AF_UNSPEC) {
        result = read_ipv6_address(socket, address, message->address_size, request);
        if (result == 0 && ip_is_v4(&request->to.address))
            result = check_ipv4_message(socket, message);
        return result == 0 && request->to.port == 0 ? -EINVAL : result;
    }
    if (result < 0)
        return result;
    request->to = socket->sock->binding.remote;
    if (ip_is_any(&request->to.address))
        return -EDESTADDRREQ;
    if (!socket->is_ipv6 || !ip_is_v4(&request->to.address))
        return 0;
    /* Linux looks for an IPv6 route to the mapped peer if the address was AF_UNSPEC. */
    if (is_given)
        return -ENETUNREACH;
    result = check_ipv4_message(socket, message);
    return result == 0 && request->to.port == 0 ? -EINVAL : result;
}

int dst_check_sequel(const struct socket *socket, const struct dst *dst,
                     const struct outgoing *message)
{
    bool continues_ipv4 = ip_is_v4(&dst->meta.destination);
    struct dst_request request = {0};
    union socket_address address;

    if (socket->raw_protocol)
        return 0;
    address_import(&address, message->address, message->address ? message->address_size : 0);
    if (socket->is_ipv6 && address.family != AF_INET && address.family != AF_UNSPEC &&
        read_ipv6_address(socket, &address, message->address_size, &request) < 0)
        return -EINVAL;
    if (!continues_ipv4 && address.family != AF_INET && !ip_is_v4(&request.to.address))
        return 0;

    int result = check_ipv4_message(socket, message);

    return result == 0 && !continues_ipv4 ? -EINVAL : result;
}

static uint32_t link_mtu(const struct shared *shared, const struct route *route)
{
    if (route->mtu)
        return route->mtu;
    if (route->kind == DESTINATION_LOCAL || route->interface == INTERFACE_LOOPBACK)
        return ip_is_v4(&route->source) ? IPV4_MAX_LENGTH : LOOPBACK_IPV6_MTU;
    return shared->interfaces.entries[route->interface].mtu;
}

/* As reported, so perhaps below PATH_LEAST_IPV4_MTU. */
static uint32_t narrowest_mtu(const struct shared *shared, const struct route *route,
                              const struct ip_address *destination)
{
    uint32_t reported = path_mtu(&shared->paths, destination);

    return reported == UINT16_MAX ? link_mtu(shared, route)
                                  : RTE_MIN(reported, link_mtu(shared, route));
}

static void set_sizes(const struct socket *socket, const struct dst_request *request,
                      const struct route *route, struct dst *dst)
{
    const struct shared *shared = socket->engine->shared;
    const struct socket_settings *settings = &socket->sock->settings;
    enum ip_family family = ip_family_of(&request->to.address);
    uint32_t headers = (uint32_t)(ip_header_size(family) + sizeof(struct udp_header));
    int mode = settings->of[family].mtu_discovery;
    uint32_t mtu = mode >= IP_PMTUDISC_PROBE ? link_mtu(shared, route)
                                             : narrowest_mtu(shared, route, &request->to.address);
    bool may_fragment =
        (mode < IP_PMTUDISC_DO || mode == IP_PMTUDISC_OMIT) && !request->dont_fragment;

    if (mode == IP_PMTUDISC_DO || mode == IP_PMTUDISC_PROBE ||
        (mode == IP_PMTUDISC_WANT && mtu >= PATH_LEAST_IPV4_MTU))
        dst->meta.flags = PACKET_DONT_FRAGMENT;
    if (family == FAMILY_IPV6 && settings->ipv6_mtu)
        mtu = RTE_MIN(mtu, (uint32_t)settings->ipv6_mtu);
    dst->mtu = RTE_MAX(mtu, (uint32_t)PATH_LEAST_IPV4_MTU);
    dst->meta.mtu = (uint16_t)RTE_MIN(dst->mtu, (uint32_t)UINT16_MAX);
    dst->segment_size = (uint16_t)request->segment_size;
    dst->max_payload = family == FAMILY_IPV4 ? UDP_MAX_PAYLOAD : UDP_MAX_IPV6_PAYLOAD;
    if (!may_fragment && !dst->segment_size)
        dst->max_payload = dst->mtu - headers;
    if (shared->interfaces.entries[route->interface].sums_udp)
        dst->max_offloaded = dst->mtu - headers + 1;
}

static void set_reach(const struct socket *socket, const struct route *route, struct dst *dst)
{
    const struct ip_address *destination = &dst->meta.destination;

    dst->leaves = route->kind != DESTINATION_LOCAL && route->interface != INTERFACE_LOOPBACK;
    dst->loops = !dst->leaves || route->kind == DESTINATION_BROADCAST;
    if (route->kind == DESTINATION_MULTICAST) {
        /* Linux goes by the socket's family, not the group's. */
        dst->loops |= sock_has(socket->sock,
                               socket->is_ipv6 ? FLAG_IPV6_MULTICAST_LOOP : FLAG_IP_MULTICAST_LOOP);
        dst->loops &= !dst->leaves || !ip_is_loopback(&route->source);
        dst->leaves &= dst->meta.ttl > 0 && ip_scope(destination) > SCOPE_INTERFACE;
    }
    dst->is_shut = sock_has(socket->sock, FLAG_SHUT_WRITE);
    dst->is_plain = dst->leaves && !dst->loops && !dst->is_shut && !dst->segment_size;
}

static void describe(const struct socket *socket, const struct dst_request *request,
                     const struct route *route, struct dst *dst)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    enum ip_family family = ip_family_of(&request->to.address);
    const struct family_settings *settings = &socket->sock->settings.of[family];
    int ttl = route->kind == DESTINATION_MULTICAST ? settings->multicast_ttl : settings->ttl;

    dst->meta = (struct packet){
        .destination = request->to.address,
        .protocol = IPPROTO_UDP,
        .ttl = (uint8_t)(request->ttl >= 0 ? request->ttl : ttl),
        .tos = (uint8_t)request->tos,
    };
    route_apply(interfaces, route, &dst->meta);
    dst->source_port = socket->sock->binding.local.port;
    dst->destination_port = request->to.port;
    dst->link_header_size =
        (uint16_t)(output_link_header_size(&interfaces->entries[route->interface]) +
                   ip_header_size(family));
    set_sizes(socket, request, route, dst);
    set_reach(socket, route, dst);
    if (socket->raw_protocol)
        raw_adapt_dst(socket, link_mtu(socket->engine->shared, route), dst);
    if (dst->is_plain && run_prepare(&dst->run, &interfaces->entries[route->interface], &dst->meta,
                                     dst->source_port, dst->destination_port))
        dst->framed_below = dst->run.max_payload + 1;
}

/* Whether dst_is_for() may read as much of the address as it wants to, and nothing else counts. */
static bool may_be_remembered(const struct outgoing *message, const union socket_address *address)
{
    size_t least = address->family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);

    return message->control_size == 0 && !(message->flags & MSG_DONTROUTE) &&
           (!message->address || message->address_size >= least);
}

int dst_find(const struct socket *socket, const struct outgoing *message, struct dst *dst)
{
    const struct sock *sock = socket->sock;
    struct dst_request request = {.index = sock->binding.device, .ttl = -1};
    struct route route = {0};

    *dst = (struct dst){.paths_version = load_acquire(&socket->engine->shared->paths.version)};
    if (message->address) {
        dst->asked_size = message->address_size;
        address_import(&dst->asked, message->address, message->address_size);
    }

    int result = (socket->raw_protocol ? raw_read_destination
                                       : read_destination)(socket, message, &dst->asked, &request);
    enum ip_family family = ip_family_of(&request.to.address);

    request.source = socket->sources[family];
    request.tos = sock->settings.of[family].tos;
    request.segment_size = sock->settings.segment_size;
    request.dont_fragment = family == FAMILY_IPV6 && sock_has(sock, FLAG_IPV6_DONTFRAG);
    if (result == 0 && message->control_size > 0)
        result = ancillary_read(socket, message, &request);

    struct ksock_verdict verdict;

    result = ksock_route(socket, &request, result, message->flags, &route, &verdict);
    if (result < 0)
        return result;
    dst->is_borrowed = verdict.kernel_route;
    dst->is_kernels = verdict.via_kernel;
    if (!dst->is_kernels)
        describe(socket, &request, &route, dst);
    if (!verdict.is_transient && may_be_remembered(message, &dst->asked))
        dst->socket_version = load_relaxed(&socket->version);
    return 0;
}

struct dst_request dst_to_peer(const struct socket *socket)
{
    const struct binding *binding = &socket->sock->binding;

    return (struct dst_request){.to = binding->remote,
                                .source = socket->sources[ip_family_of(&binding->remote.address)],
                                .index = binding->device};
}

int dst_connected_mtu(const struct socket *socket)
{
    struct dst_request request = dst_to_peer(socket);
    struct route route;
    int result = ip_is_any(&request.to.address) ? -ENOTCONN : dst_route(socket, &request, &route);

    if (result < 0 && result != -EACCES)
        return -ENOTCONN;
    return (int)RTE_MAX(narrowest_mtu(socket->engine->shared, &route, &request.to.address),
                        (uint32_t)PATH_LEAST_IPV4_MTU);
}
