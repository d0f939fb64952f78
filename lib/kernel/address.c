/* SPDX-License-Identifier: BSD-3-Clause */
/* Binding and connecting a kernel socket, and making the socket follow it. */
#include "lib/fd/ksock_poll.h"
#include "lib/kernel/explain.h"

#include <sched.h>

static struct endpoint name_of(const struct socket *socket)
{
    return kernel_socket_name(socket->ksock.fd, false);
}

static bool is_own_address(const struct socket *socket, const struct ip_address *address)
{
    return !ip_is_loopback(address) &&
           interface_by_address(&socket->engine->shared->interfaces, address) >= 0;
}

/* The kernel lacks udpdk's own addresses, and reserves the port all the same. */
static int bind_ksock(const struct socket *socket, const void *address, socklen_t size,
                      const struct ip_address *ip)
{
    int fd = socket->ksock.fd;
    bool frees =
        is_own_address(socket, ip) && !kernel_option(socket->ksock.fd, SOL_IP, IP_FREEBIND);

    if (frees)
        kernel_set_option(fd, SOL_IP, IP_FREEBIND, 1);

    int result = KERNEL_CALL(bind, fd, address, size);

    if (frees)
        kernel_set_option(fd, SOL_IP, IP_FREEBIND, 0);
    return result;
}

int kernel_reserve_port(struct socket *socket)
{
    const struct binding *binding = &socket->sock->binding;
    union socket_address address;
    socklen_t size =
        address_make(&address, socket->is_ipv6, &binding->local.address, 0, binding->device);

    if (name_of(socket).port != 0)
        return 0;

    int fd = socket->ksock.fd;
    bool defers = kernel_option(fd, SOL_IP, IP_BIND_ADDRESS_NO_PORT);

    if (defers)
        kernel_set_option(fd, SOL_IP, IP_BIND_ADDRESS_NO_PORT, 0);

    int result = bind_ksock(socket, &address, size, &binding->local.address);

    if (defers)
        kernel_set_option(fd, SOL_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    return result < 0 ? -EAGAIN : 0;
}

static void set_device(struct socket *socket, int device)
{
    if (device != socket->sock->binding.device)
        socket_command(socket, (struct socket_command){SOCKET_SET_DEVICE, .value = device});
}

/* A bind or a connect can tie the kernel socket to an interface, even if it fails. */
static int device_of(const struct socket *socket)
{
    return !ksock_is_in_step(socket) && socket->sock->binding.device
               ? socket->sock->binding.device
               : kernel_option(socket->ksock.fd, SOL_SOCKET, SO_BINDTOIFINDEX);
}

static enum destination_kind classify(const struct socket *socket, const struct ip_address *ip)
{
    enum destination_kind kind = route_classify(&socket->engine->shared->interfaces, ip);

    return kind == DESTINATION_REMOTE ? host_classify(ip) : kind;
}

/* Whether udpdk can ever get a datagram for an adopted socket that has this address. */
static bool may_receive_on(const struct socket *socket, const struct ip_address *ip)
{
    if (peer_ops() && !ip_is_multicast(ip) && !ip_is_limited_broadcast(ip))
        return true;
    if (ip_is_loopback(ip))
        return socket->ksock.takes_loopback;
    if (ip_is_multicast(ip) || ip_is_limited_broadcast(ip))
        return host_has_own() || socket->ksock.takes_loopback;
    return ip_is_any(ip) || is_own_address(socket, ip) || host_classify(ip) == DESTINATION_LOCAL;
}

static bool is_bindable(const struct socket *socket, const union socket_address *address,
                        socklen_t size)
{
    if (!socket->is_ipv6)
        return address->family == AF_INET && size >= sizeof(address->v4);

    struct ip_address ip = endpoint_of(address).address;

    return address->family == AF_INET6 && size >= LEAST_IPV6_ADDRESS_SIZE &&
           socket->sock->binding.local.port == 0 && !ip_needs_interface(&ip) &&
           !(ip_is_v4(&ip) && socket->sock->binding.v6_only);
}

int kernel_bind(struct socket *socket, const struct sockaddr *address, socklen_t size)
{
    union socket_address given;
    int result = address_import(&given, address, size);
    struct bind_request request = {endpoint_of(&given), 0, false};
    const struct ip_address *ip = &request.local.address;
    enum destination_kind kind = classify(socket, ip);
    bool is_adopted = socket->ksock.is_adopted;

    /* Peers may reach any address that the kernel lets it have. */
    if (kind == DESTINATION_REMOTE && peer_ops() && !ip_is_any(ip))
        kind = DESTINATION_LOCAL;
    /* The kernel may have it on another interface. It finds all other faults itself. */
    if (result == 0 && !is_adopted && !ip_is_any(ip) && kind == DESTINATION_REMOTE &&
        is_bindable(socket, &given, size))
        return -EADDRNOTAVAIL;
    if (result == 0)
        result = bind_ksock(socket, address, size, ip);
    request.device = device_of(socket);
    request.v6_only = socket->is_ipv6 && kernel_option(socket->ksock.fd, SOL_IPV6, IPV6_V6ONLY);
    if (result < 0) {
        set_device(socket, request.device);
        return result;
    }
    if (is_adopted && !may_receive_on(socket, ip)) {
        kernel_release_later(socket, ip_is_loopback(ip)
                                         ? "it is bound to a loopback address"
                                         : "it is bound to an address that udpdk does not carry");
        return 0;
    }
    if (name_of(socket).port == 0) {
        kernel_release_later(socket, "it is bound with IP_BIND_ADDRESS_NO_PORT");
        return 0;
    }
    result = socket_command(socket,
                            (struct socket_command){SOCKET_FOLLOW_BIND, kind == DESTINATION_LOCAL,
                                                    .data = &request, sizeof(request)});
    if (result == 0)
        explain_binding(socket);
    else if (is_adopted)
        kernel_release_later(socket, "the instance has no room for it");
    return is_adopted ? 0 : result;
}

/* Either socket may have heard the peer, and both must choose alike: see switch_record_arrival().
 */
static void share_incoming_core(struct socket *socket)
{
    struct binding *binding = &socket->sock->binding;
    int fd = socket->ksock.fd;

    if (!binding->names_a_peer || binding->reuse_port) /* in a group, the option would steer */
        return;
    if (kernel_option(fd, SOL_SOCKET, SO_INCOMING_CPU) >= 0)
        store_relaxed(&binding->has_heard_peer, true);
    else if (load_relaxed(&binding->has_heard_peer))
        kernel_set_option(fd, SOL_SOCKET, SO_INCOMING_CPU, sched_getcpu());
}

int kernel_connect(struct socket *socket, const struct sockaddr *address, socklen_t size)
{
    _Atomic bool *is_in_step = &socket->sock->kernel.is_in_step;
    struct followed_connect followed = {.size = size};
    struct dst_request request;
    struct route route;
    int fd = socket->ksock.fd;
    int result = address_import(&followed.peer, address, size);

    if (result < 0)
        return result;

    bool names_a_peer = size >= sizeof(sa_family_t) && followed.peer.family != AF_UNSPEC;

    /* First, while the kernel socket's name still shows the owner all that it holds. */
    if (names_a_peer)
        socket_prepare_to_send(socket);
    /* On an interface of udpdk's own, the kernel socket follows only if it has the source too. */
    if (names_a_peer && socket_read_peer(socket, &followed.peer, size, &request) == 0 &&
        kernel_is_bypassed(socket, &request, &route)) {
        share_incoming_core(socket);
        result = standalone_ops.connect(socket, address, size);
        if (result == 0)
            atomic_store(is_in_step, host_shares_source(&route) &&
                                         KERNEL_CALL(connect, fd, address, size) == 0);
        return result;
    }
    result = KERNEL_CALL(connect, fd, address, size);
    if (result < 0) {
        set_device(socket, device_of(socket));
        return result;
    }
    followed.source = name_of(socket).address;
    atomic_store(is_in_step, true);
    store_relaxed(&socket->ksock.has_sent, false);
    share_incoming_core(socket);
    return socket_command(socket, (struct socket_command){SOCKET_FOLLOW_CONNECT, .data = &followed,
                                                          sizeof(followed)});
}

int kernel_shutdown(struct socket *socket, int how)
{
    ksock_catch_up();
    KERNEL_CALL(shutdown, socket->ksock.fd, how);
    ksock_monitor_after_call(); /* or an edge would be reported twice */
    return standalone_ops.shutdown(socket, how);
}

int kernel_getname(struct socket *socket, bool of_peer, struct sockaddr *to, socklen_t *room)
{
    if (!ksock_is_in_step(socket))
        return standalone_ops.getname(socket, of_peer, to, room);
    return kernel_result(
        syscall(of_peer ? SYS_getpeername : SYS_getsockname, socket->ksock.fd, to, room));
}
