/* SPDX-License-Identifier: BSD-3-Clause */
/* The owner's side of kernel sockets: making a socket follow its own, and handing it over. */
#include "lib/host/fallback.h"
#include "lib/host/host.h"
#include "lib/socket/kernel_calls.h"
#include "lib/socket/option.h"
#include "lib/socket/receive.h"
#include "lib/socket/released.h"
#include "poller/engine/devices.h"

/* Whether the kernel gives `fd` all that the request asks for. */
static bool holds(int fd, const struct endpoint *name, const struct bind_request *request)
{
    const struct ip_address *address = &request->local.address;
    int device = kernel_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX);
    bool hears_ipv4 = ip_is_v4(address) || (ip_is_any(address) && !request->v6_only);

    if (!kernel_udp_domain(fd) || !host_has_socket(fd) || (device && device != request->device) ||
        (request->local.port && request->local.port != name->port))
        return false;
    if (!ip_is_any(&name->address))
        return ip_equal(&name->address, address);
    return ip_is_v4(&name->address) ? ip_is_v4(address)
                                    : !hears_ipv4 || !kernel_option(fd, SOL_IPV6, IPV6_V6ONLY);
}

int socket_port_of_ksock(const struct socket *socket, const struct bind_request *request)
{
    if (!ksock_exists(socket))
        return host_shares() && !owner_is_gone ? -EACCES : request->local.port;

    struct endpoint name = kernel_socket_name(socket->ksock.fd, false);

    if (name.port == 0)
        return -EAGAIN;
    return !host_shares() || holds(socket->ksock.fd, &name, request) ? name.port : -EACCES;
}

static int follow_connect(struct socket *socket, const struct followed_connect *followed)
{
    struct sock *sock = socket->sock;
    socklen_t size = RTE_MIN(followed->size, (socklen_t)sizeof(followed->peer));
    int result = socket_connect(socket, (const void *)&followed->peer, size, &followed->source);

    /* If its name does not tell the kernel socket's source, this makes it carry what is sent. */
    enum ip_family family = ip_family_of(&sock->binding.remote.address);

    if (followed->peer.family != AF_UNSPEC && ip_is_any(&sock->sources[family]))
        sock->sources[family] = followed->source;
    return result;
}

int socket_hand_over(struct socket *socket, bool for_good)
{
    struct shared *shared = socket->engine->shared;
    struct sock *sock = socket->sock;

    biased_lock(&socket->rx.lock);

    int result = engine_lock(socket->engine);

    if (result == 0) {
        for (unsigned i = 0; i < sock->rx_count; i++)
            engine_step(shared->engines[i], STEP_ONCE);
        for (struct rte_mbuf *mbuf; (mbuf = socket_dequeue(socket)) != NULL;) {
            packet_set_holder(mbuf, HOLDER_NONE);
            reinject(socket->engine, mbuf, sock->binding.local.port);
            /* A long backlog takes seconds. Waiters for any lock must see progress meanwhile. */
            for (unsigned i = 0; i < sock->rx_count; i++)
                store_relaxed(&shared->engines[i]->polled_at, clock_now());
        }
        if (for_good) {
            sock_unbind(shared, sock);
            store_relaxed(&sock->kernel.is_released, true);
        }
        engine_unlock(socket->engine);
    }
    biased_unlock(&socket->rx.lock);
    return result;
}

/* NULL if the command has none. */
static const char *reason_of(const struct socket_command *command)
{
    char text[MAX_REASON_SIZE] = "";

    if (!command->data)
        return NULL;
    memcpy(text, command->data, RTE_MIN((size_t)command->size, sizeof(text) - 1));
    return fallback_intern(text);
}

/* A client may have sent any byte for it. */
static void make_valid(bool *flag)
{
    *flag = *(const unsigned char *)flag != 0;
}

static int follow_bind(struct socket *socket, struct bind_request *request, bool is_local)
{
    make_valid(&request->v6_only);
    return socket_bind_checked(socket, request, is_local);
}

static int restore(struct socket *socket, struct binding *image)
{
    make_valid(&image->has_ksock);
    make_valid(&image->v6_only);
    make_valid(&image->reuse_address);
    make_valid(&image->reuse_port);
    make_valid(&image->has_prefix);
    return socket_restore(socket, image);
}

int socket_follow_ksock(struct socket *socket, const struct socket_command *command)
{
    struct followed_connect followed;
    struct bind_request request;
    struct binding image;

    switch (command->op) {
    case SOCKET_RESTORE:
        return option_import(&image, sizeof(image), command->data, command->size)
                   ?: restore(socket, &image);
    case SOCKET_FOLLOW_BIND:
        return option_import(&request, sizeof(request), command->data, command->size)
                   ?: follow_bind(socket, &request, command->value);
    case SOCKET_FOLLOW_CONNECT:
        return option_import(&followed, sizeof(followed), command->data, command->size)
                   ?: follow_connect(socket, &followed);
    case SOCKET_SET_DEVICE:
        socket_set_device(socket, command->value);
        return 0;
    case SOCKET_RELEASE:
        if (command->data && !ksock_is_released(socket))
            released_add(socket->ksock.fd, socket->owner, reason_of(command));
        return socket_hand_over(socket, true);
    default:
        socket->ksock.shown_reason = reason_of(command);
        return 0;
    }
}
