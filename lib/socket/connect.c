/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting a socket, and shutting it down. The checks are in Linux's order. */
#include "lib/socket/control.h"
#include "poller/engine/datapath.h"

static void disconnect(struct socket *socket, struct l4_switch *l4)
{
    struct binding *binding = &socket->sock->binding;

    switch_remove(l4, binding);
    if (socket->is_ipv6 && !ip_is_any(&binding->remote.address))
        binding->former_peer = binding->remote.address;
    binding->remote = (struct endpoint){0};
    binding->device = 0;
    if (!socket->sock->keeps_address)
        socket_forget_address(socket);
    if (!socket->sock->keeps_port)
        binding->local.port = 0;
    switch_insert(l4, binding);
}

/* Reads the peer's address, and the interface that it binds the socket to. */
static int read_peer(const struct socket *socket, const union socket_address *address,
                     socklen_t size, struct endpoint *peer, int *device)
{
    const struct sock *sock = socket->sock;
    bool is_ipv6 = socket->is_ipv6 && address->family != AF_INET;

    if (socket->is_ipv6 && !is_ipv6 && sock->binding.v6_only)
        return -EAFNOSUPPORT;
    if (size < (is_ipv6 ? LEAST_IPV6_ADDRESS_SIZE : sizeof(address->v4)))
        return -EINVAL;
    if (address->family != (is_ipv6 ? AF_INET6 : AF_INET))
        return -EAFNOSUPPORT;

    *peer = endpoint_of(address);
    if (!ip_is_v4(&peer->address) && ip_is_any(&peer->address))
        peer->address = ip_loopback(ip_family_of(&sock->binding.local.address));
    if (ip_is_v4(&peer->address) && sock->binding.v6_only)
        return -ENETUNREACH;
    if (!ip_needs_interface(&peer->address))
        return 0;

    int scope = (int)address->v6.sin6_scope_id;

    if (scope && *device && scope != *device)
        return -EINVAL;
    if (scope)
        *device = scope;
    if (!*device && ip_is_multicast(&peer->address))
        *device = sock->settings.of[FAMILY_IPV6].multicast_device;
    return *device ? 0 : -EINVAL;
}

/* The socket keeps the first source that it is given, even if it is connected elsewhere later. */
static void adopt_source(struct socket *socket, struct l4_switch *l4,
                         const struct ip_address *source)
{
    struct binding *binding = &socket->sock->binding;

    if (ip_is_v4(source) && ip_is_any(&socket->sock->sources[FAMILY_IPV4]))
        socket->sock->sources[FAMILY_IPV4] = *source;
    if (ip_is_any(&socket->sock->sources[FAMILY_IPV6]))
        socket->sock->sources[FAMILY_IPV6] = *source;
    if (ip_is_any(&binding->local.address))
        switch_readdress(l4, binding, source);
}

int socket_read_peer(const struct socket *socket, const union socket_address *address,
                     socklen_t size, struct dst_request *request)
{
    *request = (struct dst_request){.index = socket->sock->binding.device};

    int result = read_peer(socket, address, size, &request->to, &request->index);

    request->source = socket->sock->sources[ip_family_of(&request->to.address)];
    return result;
}

static int connect_to_peer(struct socket *socket, const union socket_address *address,
                           socklen_t size, const struct ip_address *source)
{
    struct l4_switch *l4 = &socket->engine->shared->l4_switch;
    struct binding *binding = &socket->sock->binding;
    struct dst_request request;
    struct route route;
    int result = socket_read_peer(socket, address, size, &request);

    if (result < 0)
        return source ? 0 : result;
    switch_remove(l4, binding);
    binding->device = request.index;
    if (!source)
        result = dst_route(socket, &request, &route);
    else if (ip_is_any(&request.to.address))
        request.to.address =
            ip_is_v4(source) ? *source : ip_loopback(ip_family_of(&request.to.address));
    if (result == 0) {
        adopt_source(socket, l4, source ? source : &route.source);
        if (!ip_equal(&binding->remote.address, &request.to.address) ||
            binding->remote.port != request.to.port)
            binding->connection_age = ++l4->bindings_made;
        binding->remote = request.to;
        binding->former_peer = ip_any(FAMILY_IPV6);
    }
    switch_insert(l4, binding);
    return result;
}

int socket_connect(struct socket *socket, const struct sockaddr *given, socklen_t size,
                   const struct ip_address *source)
{
    struct shared *shared = socket->engine->shared;
    union socket_address address;
    int result = address_import(&address, given, size);

    if (result == 0 && size < sizeof(address.family))
        result = -EINVAL;
    if (result == 0 && address.family != AF_UNSPEC)
        result = socket_autobind(socket);
    if (result < 0)
        return result;
    if (socket->sock->binding.has_prefix)
        return -EOPNOTSUPP;
    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;

    unsigned place = binding_place(&socket->sock->binding);

    if (address.family == AF_UNSPEC)
        disconnect(socket, &shared->l4_switch);
    else
        result = connect_to_peer(socket, &address, size, source);
    socks_changed_on_port(shared, place);
    engine_unlock(socket->engine);
    return result;
}

/* As in Linux, it takes effect on a socket that is not connected, although it fails. */
int socket_shutdown(struct socket *socket, int how)
{
    struct sock *sock = socket->sock;

    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;
    notify_before(socket->engine, sock, UINT32_MAX);
    atomic_fetch_or(&sock->flags,
                    (how != SHUT_WR ? FLAG_SHUT_READ : 0) | (how != SHUT_RD ? FLAG_SHUT_WRITE : 0));
    notify_after(socket->engine, sock, UINT32_MAX);
    socket->engine->wake_bits |= sock->rx.wake_bit | sock->tx.wake_bit;
    engine_unlock(socket->engine);
    return ip_is_any(&sock->binding.remote.address) ? -ENOTCONN : 0;
}
