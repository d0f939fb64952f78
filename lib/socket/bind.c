/* SPDX-License-Identifier: BSD-3-Clause */
/* Binding a socket, and telling its two addresses. */
#include "lib/socket/socket.h"

#include <sys/random.h>
#include <sys/syscall.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

/* What a bind changes beside the local endpoint. */
struct bind_request {
    struct endpoint local;
    int device;
    bool v6_only;
};

void socket_forget_address(struct socket *socket)
{
    struct ip_address any = ip_any(socket_family(socket));

    switch_readdress(&socket->engine->shared->l4_switch, &socket->channel->binding, &any);
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        socket->sources[family] = ip_any(family);
}

static int take_port(struct socket *socket, const struct bind_request *request)
{
    struct channel *channel = socket->channel;
    struct binding *binding = &channel->binding;
    uint32_t random = 0;

    /* Ports should be hard to guess (RFC 6056). libc's call is a cancellation point. */
    if (request->local.port == 0 &&
        syscall(SYS_getrandom, &random, sizeof(random), GRND_NONBLOCK) < 0)
        random = (uint32_t)clock_now();

    int result = socket_size_queue(socket, &channel->rx, load_relaxed(&channel->rx.limit));

    if (result < 0)
        return result;
    if (!engine_lock(socket->engine))
        return -ENETDOWN;

    bool was_v6_only = binding->v6_only;

    binding->device = request->device;
    binding->v6_only = request->v6_only;
    result = switch_bind(&socket->engine->shared->l4_switch, binding, &request->local, random);
    if (result < 0) {
        binding->v6_only = was_v6_only;
        socket_forget_address(socket);
    }
    engine_unlock(socket->engine);
    socket_outdate_ways(socket);
    return result;
}

int socket_autobind(struct socket *socket)
{
    const struct binding *binding = &socket->channel->binding;

    if (binding->local.port != 0)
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
    if (socket->channel->binding.local.port != 0 || (ip_is_v4(ip) && request->v6_only))
        return -EINVAL;
    request->v6_only |= !ip_is_v4(ip) && !ip_is_any(ip);
    if (ip_needs_interface(ip))
        return check_link_scope(interfaces, address->v6.sin6_scope_id, request);
    return is_foreign(interfaces, ip) ? -EADDRNOTAVAIL : 0;
}

/* Linux binds the socket to an address's scope even if it then refuses the address. */
static void keep_device(struct socket *socket, int device)
{
    if (engine_lock(socket->engine)) {
        socket->channel->binding.device = device;
        engine_unlock(socket->engine);
    }
}

static int bind_locked(struct socket *socket, const union socket_address *address, socklen_t size)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    const struct binding *binding = &socket->channel->binding;
    struct bind_request request = {endpoint_of(address), binding->device, binding->v6_only};
    const struct ip_address *ip = &request.local.address;
    int result = socket->is_ipv6 ? check_ipv6(socket, address, size, &request)
                                 : check_ipv4(interfaces, address, size, &request);

    if (result == 0)
        result = binding->local.port != 0 ? -EINVAL : take_port(socket, &request);
    else if (request.device != binding->device)
        keep_device(socket, request.device);
    if (result < 0)
        return result;

    /* One that is bound to a group or a broadcast address sends from the route's, unless mapped. */
    bool is_own = route_classify(interfaces, ip) == DESTINATION_LOCAL;

    socket->sources[FAMILY_IPV4] =
        ip_is_v4(ip) && (is_own || socket->is_ipv6) ? *ip : ip_any(FAMILY_IPV4);
    if (ip_is_v4(ip) || !ip_is_multicast(ip))
        socket->sources[FAMILY_IPV6] = *ip;
    socket->keeps_address |= !ip_is_any(ip) || (socket->is_ipv6 && ip_is_v4(ip));
    socket->keeps_port = request.local.port != 0;
    return 0;
}

int udpdk_bind(int sockfd, const struct sockaddr *addr, socklen_t addrlen)
{
    union socket_address address;
    struct call call;

    if (!socket_call_begin(&call, sockfd))
        return call.is_foreign ? bind(sockfd, addr, addrlen) : -1;

    int result = address_import(&address, addr, addrlen);

    if (result == 0) {
        pthread_mutex_lock(&call.socket->lock);
        result = bind_locked(call.socket, &address, addrlen);
        pthread_mutex_unlock(&call.socket->lock);
    }
    return (int)call_end(&call, result);
}

static int tell_name(struct socket *socket, bool of_peer, struct sockaddr *to, socklen_t *room)
{
    const struct binding *binding = &socket->channel->binding;
    union socket_address address;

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
