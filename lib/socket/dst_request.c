/* SPDX-License-Identifier: BSD-3-Clause */
/* The checks are in Linux's order, so that a call with two faults gets the same errno. */
#include "lib/socket/dst_request.h"

#include "lib/socket/socket.h"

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
        request->to.address = ip_loopback(ip_family_of(&socket->sock->sources[FAMILY_IPV6]));
    if (ip_needs_interface(&request->to.address) && address->v6.sin6_scope_id)
        request->index = (int)address->v6.sin6_scope_id;
    return 0;
}

/* The faults that IPv4 finds before it looks at the address. */
static int check_ipv4_message(const struct socket *socket, const struct tx_message *message)
{
    if (socket->sock->binding.v6_only)
        return -ENETUNREACH;
    if (message->length > UINT16_MAX)
        return -EMSGSIZE;
    return message->flags & MSG_OOB ? -EOPNOTSUPP : 0;
}

static int read_destination(const struct socket *socket, const struct tx_message *message,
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

static int read_raw_destination(const struct socket *socket, const struct tx_message *message,
                                const union socket_address *address, struct dst_request *request)
{
    int family = socket->is_ipv6 ? AF_INET6 : AF_INET;
    union socket_address named = *address;

    if (!socket->is_ipv6 && message->length > UINT16_MAX)
        return -EMSGSIZE;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (!message->address) {
        request->to.address = socket->sock->binding.remote.address;
        return ip_is_any(&request->to.address) ? -EDESTADDRREQ : 0;
    }
    if (message->address_size < (socket->is_ipv6 ? LEAST_IPV6_ADDRESS_SIZE : sizeof(named.v4)))
        return -EINVAL;
    if (named.family != family && named.family != AF_UNSPEC)
        return -EAFNOSUPPORT;
    named.family = (sa_family_t)family;
    request->to.address = endpoint_of(&named).address;
    if (!socket->is_ipv6)
        return 0;
    /* IPv6 has the protocol in the port's place. */
    if (named.v6.sin6_port && ntohs(named.v6.sin6_port) != socket->raw_protocol &&
        socket->raw_protocol != IPPROTO_RAW)
        return -EINVAL;
    if (ip_needs_interface(&request->to.address) && named.v6.sin6_scope_id)
        request->index = (int)named.v6.sin6_scope_id;
    return ip_is_v4(&request->to.address) ? -ENETUNREACH : 0;
}

int dst_request_read(const struct socket *socket, const struct tx_message *message,
                     const union socket_address *address, struct dst_request *request)
{
    const struct sock *sock = socket->sock;

    *request = (struct dst_request){.index = sock->binding.device, .ttl = -1};

    int result = socket->raw_protocol ? read_raw_destination(socket, message, address, request)
                                      : read_destination(socket, message, address, request);
    enum ip_family family = ip_family_of(&request->to.address);

    request->source = socket->sock->sources[family];
    request->tos = sock->settings.of[family].tos;
    request->segment_size = sock->settings.segment_size;
    request->dont_fragment = family == FAMILY_IPV6 && sock_has(sock, FLAG_IPV6_DONTFRAG);
    return result < 0 ? result : dst_request_read_control(socket, message, request);
}

int dst_request_check_sequel(const struct socket *socket, const struct ip_address *destination,
                             const struct tx_message *message)
{
    bool continues_ipv4 = ip_is_v4(destination);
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

struct dst_request dst_to_peer(const struct socket *socket)
{
    const struct binding *binding = &socket->sock->binding;

    return (struct dst_request){.to = binding->remote,
                                .source =
                                    socket->sock->sources[ip_family_of(&binding->remote.address)],
                                .index = binding->device};
}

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
