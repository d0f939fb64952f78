/* SPDX-License-Identifier: BSD-3-Clause */
/* Options, status flags and ioctls of a socket that has a kernel socket. */
#include "lib/fd/ksock_poll.h"
#include "lib/kernel/kernel.h"
#include "lib/socket/leftovers.h"

#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>
#include <udpdk/udpdk.h>

#define REASON_ASYNC "it has O_ASYNC, which udpdk lacks"

static int get_error(const struct option_call *at)
{
    ksock_catch_up();
    return -(socket_take_error(at->socket) ?: kernel_take_error(at->socket));
}

static int get_meminfo(const struct option_call *at, void *data, socklen_t *room)
{
    uint32_t figures[SK_MEMINFO_VARS] = {0};

    KERNEL_CALL(getsockopt, at->socket->ksock.fd, SOL_SOCKET, SO_MEMINFO, figures,
                &(socklen_t){sizeof(figures)});
    socket_add_meminfo(at->socket, figures);
    return option_export(figures, sizeof(figures), data, room);
}

/* The options whose value comes from both sockets. */
static const struct socket_option combined[] = {
    {SOL_SOCKET, SO_ERROR, .get = get_error},
    {SOL_SOCKET, SO_MEMINFO, .get_bytes = get_meminfo},
    {SOL_IP, IP_MTU, .get = kernel_get_mtu},
    {SOL_IPV6, IPV6_MTU, .get = kernel_get_mtu},
};

/* Only an adopted socket has the options that udpdk lacks. */
static bool kernel_has_option(const struct option_call *at)
{
    return at->level != SOL_UDPDK && (at->option || at->socket->ksock.is_adopted);
}

int kernel_getsockopt(const struct option_call *at, void *data, socklen_t *room)
{
    struct option_call both = *at;

    if (!kernel_has_option(at) || (at->option && !ksock_is_in_step(at->socket)))
        return option_get(at, data, room);
    for (both.option = combined; both.option < combined + RTE_DIM(combined); both.option++)
        if (both.option->level == at->level && both.option->name == at->name)
            return option_get(&both, data, room);
    return KERNEL_CALL(getsockopt, at->socket->ksock.fd, at->level, at->name, data, room);
}

/* Options that udpdk lacks, and that change nothing which it does to a datagram. */
static bool is_harmless(int level, int name)
{
    static const int options[][2] = {
        {SOL_SOCKET, SO_BUSY_POLL}, {SOL_SOCKET, SO_BUSY_POLL_BUDGET},
        {SOL_SOCKET, SO_DEBUG},     {SOL_SOCKET, SO_INCOMING_CPU},
        {SOL_SOCKET, SO_KEEPALIVE}, {SOL_SOCKET, SO_LINGER},
        {SOL_SOCKET, SO_NO_CHECK},  {SOL_SOCKET, SO_OOBINLINE},
        {SOL_SOCKET, SO_PASSCRED},  {SOL_SOCKET, SO_PREFER_BUSY_POLL},
        {SOL_SOCKET, SO_PRIORITY},  {SOL_SOCKET, SO_RCVLOWAT},
        {SOL_SOCKET, SO_BSDCOMPAT}, {SOL_IP, IP_BIND_ADDRESS_NO_PORT},
        {SOL_IP, IP_FREEBIND},      {SOL_IP, IP_MSFILTER},
        {SOL_IP, MCAST_MSFILTER},   {SOL_IPV6, IPV6_AUTOFLOWLABEL},
        {SOL_IPV6, IPV6_FREEBIND},  {SOL_IPV6, MCAST_MSFILTER},
    };

    for (size_t i = 0; i < RTE_DIM(options); i++)
        if (options[i][0] == level && options[i][1] == name)
            return true;
    return false;
}

static bool is_off(const struct option_call *at)
{
    return at->size == sizeof(int) && at->data && memcmp(at->data, &(int){0}, at->size) == 0;
}

static void release_for_option(const struct option_call *at)
{
    const char *name = kernel_option_name(at->level, at->name);
    char numbers[48];
    char reason[96];

    snprintf(numbers, sizeof(numbers), "number %d of level %d", at->name, at->level);
    snprintf(reason, sizeof(reason), "it has the option %s, which udpdk lacks", name ?: numbers);
    kernel_release_later(at->socket, reason);
}

/* udpdk may not know the kernel's interface by its name, nor the kernel udpdk's. */
static void follow_device(struct socket *socket, bool kernel_has_it)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    int place = interface_by_index(interfaces, socket->sock->binding.device);

    if (kernel_has_it)
        socket_command(socket,
                       (struct socket_command){
                           SOCKET_SET_DEVICE,
                           .value = kernel_option(socket->ksock.fd, SOL_SOCKET, SO_BINDTOIFINDEX)});
    else
        atomic_store(&socket->sock->kernel.is_in_step, place < 0 || place == INTERFACE_LOOPBACK ||
                                                           interfaces->entries[place].is_shared);
}

int kernel_setsockopt(const struct option_call *at)
{
    struct socket *socket = at->socket;

    if (!kernel_has_option(at))
        return option_set(at);

    int result = KERNEL_CALL(setsockopt, socket->ksock.fd, at->level, at->name, at->data, at->size);

    if (!at->option) {
        if (result == 0 && !is_harmless(at->level, at->name) && !is_off(at))
            release_for_option(at);
        return result;
    }

    /* The interface may be one that only udpdk has. On the others, groups are the kernel's. */
    bool udpdk_has_it =
        (at->option->names_an_interface ? host_has_own() : result == 0) && option_set(at) == 0;

    if (result < 0 && !udpdk_has_it)
        return result;
    if (at->level == SOL_SOCKET && at->option->names_an_interface)
        follow_device(socket, result == 0);
    if (at->level == SOL_UDP && at->name == UDP_CORK && is_off(at)) {
        store_relaxed(&socket->sock->kernel.is_corked,
                      false); /* it has sent what it had gathered */
        ksock_catch_up();
    }
    return 0;
}

int kernel_set_status_flags(struct socket *socket, int flags)
{
    if (!socket->ksock.is_adopted && (flags & (O_ASYNC | O_DIRECT)))
        return -EINVAL;

    int result = KERNEL_CALL(fcntl, socket->ksock.fd, F_SETFL, flags);

    if (result < 0)
        return result;
    if (!(flags & O_ASYNC))
        return socket_set_status_flags(socket, flags);
    kernel_release_later(socket, REASON_ASYNC);
    return 0;
}

/* FIONREAD, if the next datagram is the kernel socket's. Else -EAGAIN. */
static int next_length(struct socket *socket)
{
    int length = 0;

    if (leftovers_exist(socket))
        return (int)leftovers_receive(socket, NULL, 0);
    if (!ksock_is_in_step(socket) || !ksock_goes_first(socket) || !(kernel_poll(socket) & POLLIN))
        return -EAGAIN;
    KERNEL_CALL(ioctl, socket->ksock.fd, FIONREAD, &length);
    /* One that is shut down also seems readable if it holds only errors. */
    return length == 0 && sock_has(socket->sock, FLAG_SHUT_READ) ? -EAGAIN : length;
}

int kernel_ioctl(struct socket *socket, unsigned long request, void *argument)
{
    int fd = socket->ksock.fd;
    int *number = argument;
    int result = request == FIONREAD && number ? next_length(socket) : -EAGAIN;

    if (result >= 0) {
        *number = result;
        return 0;
    }
    if (request == FIONBIO && (result = KERNEL_CALL(ioctl, fd, request, argument)) < 0)
        return result;
    result = socket_ioctl(socket, request, argument);
    /* ENOENT: the last datagram did not come by udpdk, which therefore has no time for it. */
    if (result != -ENOENT && (result != -ENOTTY || !socket->ksock.is_adopted))
        return result;
    if ((result = KERNEL_CALL(ioctl, fd, request, argument)) < 0)
        return result;
    if (request == FIOASYNC && number && *number)
        kernel_release_later(socket, REASON_ASYNC);
    return 0;
}
