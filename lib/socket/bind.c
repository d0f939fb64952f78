/* SPDX-License-Identifier: BSD-3-Clause */
/* Binding a socket, and telling its two addresses. */
#include "lib/client/request.h"
#include "lib/socket/raw.h"

#include <sys/random.h>
#include <sys/syscall.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

void socket_forget_address(struct socket *socket)
{
    struct ip_address any = ip_any(socket_family(socket));

    switch_readdress(&socket->engine->shared->l4_switch, &socket->sock->binding, &any);
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        socket->sources[family] = ip_any(family);
}

static int take_port(struct socket *socket, const struct bind_request *request)
{
    struct sock *sock = socket->sock;
    struct binding *binding = &sock->binding;
    struct endpoint local = request->local;
    uint32_t random = 0;

    if (local.port == 0 && socket_has_ksock(socket)) {
        int port = ksock_take_port(socket);

        if (port < 0)
            return port;
        local.port = (uint16_t)port;
    }
    /* Ports should be hard to guess (RFC 6056). libc's call is a cancellation point. */
    if (local.port == 0 && syscall(SYS_getrandom, &random, sizeof(random), GRND_NONBLOCK) < 0)
        random = (uint32_t)clock_now();

    int result = socket_make_rings(socket);

    if (result < 0)
        return result;
    if (!engine_lock(socket->engine))
        return -ENETDOWN;

    bool was_v6_only = binding->v6_only;

    binding->device = request->device;
    binding->v6_only = request->v6_only;
    result = switch_bind(&socket->engine->shared->l4_switch, binding, &local, random);
    if (result < 0) {
        binding->v6_only = was_v6_only;
        socket_forget_address(socket);
    }
    sockets_changed_on_port(socket->engine->shared, binding->local.port);
    engine_unlock(socket->engine);
    socket_invalidate_dsts(socket);
    return result;
}

int socket_autobind(struct socket *socket)
{
    const struct binding *binding = &socket->sock->binding;

    if (binding->local.port != 0 || socket->ksock.is_released)
        return 0;

    int result = take_port(
        socket, &(struct bind_request){binding->local, binding->device, binding->v6_only});

    return result == -EADDRINUSE ? -EAGAIN : result;
}

static bool is_foreign(const struct interface_table *interfaces, const struct ip_address *address)
{
    return !ip_is_any(address) && route_classify(interfaces, address) == DESTINATION_REMOTE;
}

static int check_ipv4(const struct interface_table *interfaces, const union socket_address *address,
                      socklen_t size, const struct bind_request *request)
{
    if (size < sizeof(address->v4))
        return -EINVAL;
    if (address->family != AF_INET &&
        (address->family != AF_UNSPEC || !ip_is_any(&request->local.address)))
        return -EAFNOSUPPORT;
    return is_foreign(interfaces, &request->local.address) ? -EADDRNOTAVAIL : 0;
}

static int check_link_scope(const struct interface_table *interfaces, uint32_t scope,
                            struct bind_request *request)
{
    if (scope)
        request->device = (int)scope;
    if (!request->device)
        return -EINVAL;

    int place = interface_by_index(interfaces, request->device);

    if (place < 0)
        return place;
    return ip_is_multicast(&request->local.address) ||
                   interface_has_address(&interfaces->entries[place], &request->local.address)
               ? 0
               : -EADDRNOTAVAIL;
}

static int check_ipv6(const struct socket *socket, const union socket_address *address,
                      socklen_t size, struct bind_request *request)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    const struct ip_address *ip = &request->local.address;

    if (size < LEAST_IPV6_ADDRESS_SIZE)
        return -EINVAL;
    if (address->family != AF_INET6)
        return -EAFNOSUPPORT;
    if ((socket->sock->binding.local.port != 0 && !socket->raw_protocol) ||
        (ip_is_v4(ip) && request->v6_only))
        return -EINVAL;
    request->v6_only |= !ip_is_v4(ip) && !ip_is_any(ip);
    if (ip_needs_interface(ip))
        return check_link_scope(interfaces, address->v6.sin6_scope_id, request);
    return is_foreign(interfaces, ip) ? -EADDRNOTAVAIL : 0;
}

int socket_check_address(const struct socket *socket, const union socket_address *address,
                         socklen_t size, struct bind_request *request)
{
    return socket->is_ipv6
               ? check_ipv6(socket, address, size, request)
               : check_ipv4(&socket->engine->shared->interfaces, address, size, request);
}

void socket_keep_device(struct socket *socket, int device)
{
    struct binding *binding = &socket->sock->binding;
    struct shared *shared = socket->engine->shared;

    if (device != binding->device && engine_lock(socket->engine)) {
        switch_remove(&shared->l4_switch, binding);
        binding->device = device;
        switch_insert(&shared->l4_switch, binding);
        sockets_changed_on_port(shared, binding_place(binding));
        engine_unlock(socket->engine);
        socket_invalidate_dsts(socket);
    }
}

void socket_unbind(struct socket *socket)
{
    unsigned place = binding_place(&socket->sock->binding);

    switch_unbind(&socket->engine->shared->l4_switch, &socket->sock->binding);
    sockets_changed_on_port(socket->engine->shared, place);
}

int socket_bind(struct socket *socket, const struct bind_request *request, bool is_own_address)
{
    const struct ip_address *ip = &request->local.address;
    int result = socket->sock->binding.local.port != 0 ? -EINVAL : take_port(socket, request);

    if (result < 0)
        return result;
    /* One that is bound to a group or a broadcast address sends from the route's, unless mapped. */
    socket->sources[FAMILY_IPV4] =
        ip_is_v4(ip) && (is_own_address || socket->is_ipv6) ? *ip : ip_any(FAMILY_IPV4);
    if (ip_is_v4(ip) || !ip_is_multicast(ip))
        socket->sources[FAMILY_IPV6] = *ip;
    socket->keeps_address |= !ip_is_any(ip) || (socket->is_ipv6 && ip_is_v4(ip));
    socket->keeps_port = request->local.port != 0;
    return 0;
}

static int bind_alone(struct socket *socket, const struct sockaddr *given, socklen_t size)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    const struct binding *binding = &socket->sock->binding;
    union socket_address address;
    int result = address_import(&address, given, size);
    struct bind_request request = {endpoint_of(&address), binding->device, binding->v6_only};

    if (result == 0)
        result = socket_check_address(socket, &address, size, &request);
    if (result == 0)
        return socket_bind(socket, &request,
                           route_classify(interfaces, &request.local.address) == DESTINATION_LOCAL);
    /* Linux binds the socket to an address's scope even if it then refuses the address. */
    socket_keep_device(socket, request.device);
    return result;
}

int socket_bind_to(struct socket *socket, const struct sockaddr *given, socklen_t size)
{
    if (is_client())
        return client_request_change(socket, &(struct client_request){.verb = REQUEST_BIND}, given,
                                     size);
    if (socket->raw_protocol)
        return raw_bind(socket, given, size);
    return (socket_has_ksock(socket) ? ksock_bind : bind_alone)(socket, given, size);
}

int udpdk_bind(int sockfd, const struct sockaddr *addr, socklen_t addrlen)
{
    struct call call;

    if (!socket_call_begin(&call, sockfd))
        return call.is_foreign ? bind(sockfd, addr, addrlen) : -1;
    pthread_mutex_lock(&call.socket->lock);

    int result = socket_bind_to(call.socket, addr, addrlen);

    pthread_mutex_unlock(&call.socket->lock);
    return ksock_call_end(&call, result);
}

static int tell_name(struct socket *socket, bool of_peer, struct sockaddr *to, socklen_t *room)
{
    const struct binding *binding = &socket->sock->binding;
    union socket_address address;

    if (socket_follows_ksock(socket))
        return syscall(of_peer ? SYS_getpeername : SYS_getsockname, socket->ksock.fd, to, room) < 0
                   ? -errno
                   : 0;
    pthread_mutex_lock(&socket->lock);

    struct endpoint name = of_peer ? binding->remote : binding->local;
    socklen_t size =
        address_make(&address, socket->is_ipv6, &name.address, name.port, binding->device);

    pthread_mutex_unlock(&socket->lock);
    return of_peer && name.port == 0 ? -ENOTCONN : address_export(&address, size, to, room);
}

int udpdk_getsockname(int sockfd, struct sockaddr *addr, socklen_t *addrlen)
{
    struct call call;

    if (!socket_call_begin(&call, sockfd))
        return call.is_foreign ? getsockname(sockfd, addr, addrlen) : -1;
    return (int)call_end(&call, tell_name(call.socket, false, addr, addrlen));
}

int udpdk_getpeername(int sockfd, struct sockaddr *addr, socklen_t *addrlen)
{
    struct call call;

    if (!socket_call_begin(&call, sockfd))
        return call.is_foreign ? getpeername(sockfd, addr, addrlen) : -1;
    return (int)call_end(&call, tell_name(call.socket, true, addr, addrlen));
}
