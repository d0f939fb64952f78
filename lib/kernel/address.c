/* SPDX-License-Identifier: BSD-3-Clause */
/* Binding and connecting a kernel socket, and making the socket follow it. */
#include "lib/fd/ksock_poll.h"
#include "lib/kernel/explain.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

struct endpoint kernel_socket_name(int fd, bool of_peer)
{
    union socket_address address = {0};

    syscall(of_peer ? SYS_getpeername : SYS_getsockname, fd, &address,
            &(socklen_t){sizeof(address)});
    return endpoint_of(&address);
}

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
        setsockopt(fd, SOL_IP, IP_FREEBIND, &(int){1}, sizeof(int));

    int result = kernel_result(bind(fd, (const struct sockaddr *)address, size));

    if (frees)
        setsockopt(fd, SOL_IP, IP_FREEBIND, &(int){0}, sizeof(int));
    return result;
}

int kernel_reserve_port(struct socket *socket)
{
    const struct binding *binding = &socket->sock->binding;
    union socket_address address;
    socklen_t size =
        address_make(&address, socket->is_ipv6, &binding->local.address, 0, binding->device);

    if (name_of(socket).port == 0 &&
        bind_ksock(socket, &address, size, &binding->local.address) < 0)
        return -EAGAIN;
    return name_of(socket).port;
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

    /* The kernel may have it on another interface. It finds all other faults itself. */
    if (result == 0 && !is_adopted && !ip_is_any(ip) && kind == DESTINATION_REMOTE &&
        is_bindable(socket, &given, size))
        return -EADDRNOTAVAIL;
    if (result == 0)
        result = bind_ksock(socket, address, size, ip);
    request.device = device_of(socket);
    request.v6_only = socket->is_ipv6 && kernel_option(socket->ksock.fd, SOL_IPV6, IPV6_V6ONLY);
    if (result < 0) {
        socket_set_device(socket, request.device);
        return result;
    }
    if (is_adopted && !may_receive_on(socket, ip)) {
        kernel_release_later(socket, ip_is_loopback(ip)
                                         ? "it is bound to a loopback address"
                                         : "it is bound to an address that udpdk does not carry");
        return 0;
    }
    result = socket_bind_checked(socket, &request, kind == DESTINATION_LOCAL);
    if (result == 0)
        explain_binding(socket);
    return result;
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
        setsockopt(fd, SOL_SOCKET, SO_INCOMING_CPU, &(int){sched_getcpu()}, sizeof(int));
}

/* libc's call is a cancellation point. */
static int connect_ksock(const struct socket *socket, const void *address, socklen_t size)
{
    return kernel_result(syscall(SYS_connect, socket->ksock.fd, address, size));
}

int kernel_connect(struct socket *socket, const struct sockaddr *address, socklen_t size)
{
    union socket_address given;
    struct dst_request request;
    struct route route;
    int result = address_import(&given, address, size);

    if (result < 0)
        return result;
    /* On an interface of udpdk's own, the kernel socket follows only if it has the source too. */
    if (size >= sizeof(given.family) && given.family != AF_UNSPEC &&
        socket_read_peer(socket, &given, size, &request) == 0 &&
        kernel_is_bypassed(socket, &request, &route)) {
        share_incoming_core(socket);
        result = socket_connect(socket, address, size, NULL);
        if (result == 0)
            atomic_store(&socket->ksock.is_in_step,
                         host_shares_source(&route) && connect_ksock(socket, address, size) == 0);
        return result;
    }
    result = connect_ksock(socket, address, size);

    struct endpoint name = name_of(socket);

    if (result < 0) {
        if (name.port != 0)
            socket_autobind(socket); /* takes the port that the kernel socket has got on the way */
        socket_set_device(socket, device_of(socket));
        return result;
    }
    atomic_store(&socket->ksock.is_in_step, true);
    store_relaxed(&socket->ksock.has_sent, false);
    share_incoming_core(socket);
    result = socket_connect(socket, address, size, &name.address);

    /* If its name does not tell the kernel socket's source, this makes it carry what is sent. */
    enum ip_family family = ip_family_of(&socket->sock->binding.remote.address);

    if (given.family != AF_UNSPEC && ip_is_any(&socket->sources[family]))
        socket->sources[family] = name.address;
    return result;
}

int kernel_shutdown(struct socket *socket, int how)
{
    shutdown(socket->ksock.fd, how);
    ksock_catch_up(socket->engine); /* or an edge would be reported twice */
    return standalone_ops.shutdown(socket, how);
}

int kernel_getname(struct socket *socket, bool of_peer, struct sockaddr *to, socklen_t *room)
{
    if (!ksock_is_in_step(socket))
        return standalone_ops.getname(socket, of_peer, to, room);
    return kernel_result(
        syscall(of_peer ? SYS_getpeername : SYS_getsockname, socket->ksock.fd, to, room));
}
