/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_connect() and udpdk_shutdown(). */
#include "lib/client/request.h"
#include "lib/kernel/ksock_monitor.h"
#include "lib/socket/socket.h"
#include "poller/shm/notify.h"

#include <sched.h>
#include <udpdk/udpdk.h>

static void disconnect(struct socket *socket, struct l4_switch *l4)
{
    struct binding *binding = &socket->sock->binding;

    switch_remove(l4, binding);
    if (socket->is_ipv6 && !ip_is_any(&binding->remote.address))
        binding->former_peer = binding->remote.address;
    binding->remote = (struct endpoint){0};
    binding->device = 0;
    if (!socket->keeps_address)
        socket_forget_address(socket);
    if (!socket->keeps_port)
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

    if (ip_is_v4(source) && ip_is_any(&socket->sources[FAMILY_IPV4]))
        socket->sources[FAMILY_IPV4] = *source;
    if (ip_is_any(&socket->sources[FAMILY_IPV6]))
        socket->sources[FAMILY_IPV6] = *source;
    if (ip_is_any(&binding->local.address))
        switch_readdress(l4, binding, source);
}

int socket_read_peer(const struct socket *socket, const union socket_address *address,
                     socklen_t size, struct dst_request *request)
{
    *request = (struct dst_request){.index = socket->sock->binding.device};

    int result = read_peer(socket, address, size, &request->to, &request->index);

    request->source = socket->sources[ip_family_of(&request->to.address)];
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

/* Either may have received from the peer, and both must choose alike: see switch_record_arrival().
 */
static void share_incoming_core(struct socket *socket)
{
    struct binding *binding = &socket->sock->binding;
    int core = -1;

    getsockopt(socket->ksock.fd, SOL_SOCKET, SO_INCOMING_CPU, &core, &(socklen_t){sizeof(core)});
    if (core >= 0)
        store_relaxed(&binding->has_heard_peer, true);
    else if (load_relaxed(&binding->has_heard_peer))
        setsockopt(socket->ksock.fd, SOL_SOCKET, SO_INCOMING_CPU, &(int){sched_getcpu()},
                   sizeof(int));
}

int socket_connect(struct socket *socket, const union socket_address *address, socklen_t size,
                   const struct ip_address *source)
{
    struct shared *shared = socket->engine->shared;
    int result = address->family == AF_UNSPEC ? 0 : socket_autobind(socket);
    unsigned place = binding_place(&socket->sock->binding);

    if (result < 0 || socket->sock->binding.has_prefix)
        return result < 0 ? result : -EOPNOTSUPP;
    /* In an SO_REUSEPORT group the option would steer. */
    if (socket_has_ksock(socket) && socket->sock->binding.names_a_peer &&
        !socket->sock->binding.reuse_port)
        share_incoming_core(socket);
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    if (address->family == AF_UNSPEC)
        disconnect(socket, &shared->l4_switch);
    else
        result = connect_to_peer(socket, address, size, source);
    sockets_changed_on_port(shared, place);
    engine_unlock(socket->engine);
    socket_invalidate_dsts(socket);
    return result;
}

static int connect_alone(struct socket *socket, const struct sockaddr *given, socklen_t size)
{
    union socket_address address;
    int result = address_import(&address, given, size);

    if (result == 0 && size < sizeof(address.family))
        result = -EINVAL;
    return result < 0 ? result : socket_connect(socket, &address, size, NULL);
}

int socket_connect_to(struct socket *socket, const struct sockaddr *given, socklen_t size)
{
    if (is_client())
        return client_request_change(socket, &(struct client_request){.verb = REQUEST_CONNECT},
                                     given, size);
    return (socket_has_ksock(socket) ? ksock_connect : connect_alone)(socket, given, size);
}

int udpdk_connect(int sockfd, const struct sockaddr *addr, socklen_t addrlen)
{
    struct call call;

    if (!socket_call_begin(&call, sockfd))
        return call.is_foreign ? connect(sockfd, addr, addrlen) : -1;
    pthread_mutex_lock(&call.socket->lock);

    int result = socket_connect_to(call.socket, addr, addrlen);

    pthread_mutex_unlock(&call.socket->lock);
    return (int)call_end(&call, result);
}

/* As in Linux, it takes effect on a socket that is not connected, although it fails. */
int socket_shut_down(struct socket *socket, int how)
{
    struct sock *sock = socket->sock;

    if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR)
        return -EINVAL;
    if (is_client())
        return lock_and_ask(socket, &(struct client_request){REQUEST_SHUTDOWN, .first = how}, NULL,
                            0);

    int result = socket_change_begin(socket);

    if (result < 0)
        return result;
    if (socket_has_ksock(socket)) {
        shutdown(socket->ksock.fd, how);
        ksock_monitor_look(socket->engine); /* or an edge would be reported twice */
    }
    notify_before(socket->engine, sock, UINT32_MAX);
    atomic_fetch_or(&sock->flags,
                    (how != SHUT_WR ? FLAG_SHUT_READ : 0) | (how != SHUT_RD ? FLAG_SHUT_WRITE : 0));
    notify_after(socket->engine, sock, UINT32_MAX);
    socket->engine->wake_bits |= sock->rx.wake_bit | sock->tx.wake_bit;
    result = ip_is_any(&sock->binding.remote.address) ? -ENOTCONN : 0;
    socket_change_end(socket);
    return result;
}

int udpdk_shutdown(int sockfd, int how)
{
    struct call call;

    if (!socket_call_begin(&call, sockfd))
        return call.is_foreign ? shutdown(sockfd, how) : -1;
    return (int)socket_call_end(&call, socket_shut_down(call.socket, how));
}
