/* SPDX-License-Identifier: BSD-3-Clause */
/* The operations of a socket without a kernel socket. lib/kernel uses them for udpdk's part. */
#include "lib/host/fallback.h"
#include "lib/host/host.h"
#include "lib/socket/option.h"

/* Neither a kernel socket to hide, nor a port to reserve. */
static int do_nothing(struct socket *socket)
{
    (void)socket;
    return 0;
}

static int watch_nothing(struct socket *socket, bool on)
{
    (void)on;
    return do_nothing(socket);
}

static void settle_alone(struct socket *socket)
{
    socket_settle_own_readyfd(socket);
}

static void close_nothing(struct socket *socket)
{
    (void)socket;
}

static uint32_t poll_nothing(struct socket *socket)
{
    (void)socket;
    return 0;
}

static int bind_alone(struct socket *socket, const struct sockaddr *address, socklen_t size)
{
    return socket_command(socket, (struct socket_command){SOCKET_BIND, .data = address, size});
}

static int connect_alone(struct socket *socket, const struct sockaddr *address, socklen_t size)
{
    return socket_command(socket, (struct socket_command){SOCKET_CONNECT, .data = address, size});
}

static int shutdown_alone(struct socket *socket, int how)
{
    return socket_command(socket, (struct socket_command){SOCKET_SHUTDOWN, .value = how});
}

static int get_name(struct socket *socket, bool of_peer, struct sockaddr *to, socklen_t *room)
{
    const struct binding *binding = &socket->sock->binding;
    struct endpoint name = of_peer ? binding->remote : binding->local;
    union socket_address address;
    socklen_t size =
        address_make(&address, socket->is_ipv6, &name.address, name.port, binding->device);

    return of_peer && name.port == 0 ? -ENOTCONN : address_export(&address, size, to, room);
}

int socket_route(const struct socket *socket, struct dst_request *request, int flags,
                 struct route *route, const char **barred)
{
    struct endpoint *to = &request->to;
    bool has_ports = !socket->raw_protocol;
    int result = dst_route(socket, request, route);

    *barred = NULL;
    if (result < 0)
        return result;
    /* Only IPv4 heeds MSG_DONTROUTE. With an interface named, the peer is taken to be on it. */
    if ((flags & MSG_DONTROUTE) && ip_is_v4(&to->address) &&
        !ip_equal(&route->next_hop, &to->address)) {
        if (!request->index)
            return -ENETUNREACH;
        route->next_hop = to->address;
    }
    if (!sock_has(socket->sock, FLAG_HDRINCL))
        *barred = host_check_own_route(route, has_ports ? socket->sock->binding.local.port : 0,
                                       (struct endpoint){to->address, has_ports ? to->port : 0},
                                       ksock_exists(socket));
    return 0;
}

static int route_alone(const struct socket *socket, struct dst_request *request, int error,
                       int flags, struct route *route, struct ksock_verdict *verdict)
{
    const char *barred = NULL;
    int result = error < 0       ? error
                 : owner_is_gone ? -ENETDOWN
                                 : socket_route(socket, request, flags, route, &barred);

    (void)verdict;
    if (!barred)
        return result;
    fallback_log(barred, "a send fails, since its socket is udpdk's alone and it would have to go");
    return -EPERM;
}

/* The others follow from a verdict or from flags in `struct ksock`, which only lib/kernel sets. */
const struct ksock_ops standalone_ops = {
    .close = close_nothing,
    .hide = do_nothing,
    .watch = watch_nothing,
    .settle = settle_alone,
    .bind = bind_alone,
    .connect = connect_alone,
    .shutdown = shutdown_alone,
    .getname = get_name,
    .getsockopt = option_get,
    .setsockopt = option_set,
    .set_status_flags = socket_set_status_flags,
    .ioctl = socket_ioctl,
    .reserve_port = do_nothing,
    .route = route_alone,
    .poll = poll_nothing,
};
