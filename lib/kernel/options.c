/* SPDX-License-Identifier: BSD-3-Clause */
/* Setting an option on both a socket and its kernel socket. */
#include "lib/kernel/ksock_monitor.h"
#include "lib/socket/option.h"

#include <netinet/udp.h>
#include <udpdk/udpdk.h>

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

static bool is_off(const void *value, socklen_t size)
{
    return size == sizeof(int) && value && memcmp(value, &(int){0}, size) == 0;
}

static bool is_about_a_device(int level, int name)
{
    return level == SOL_SOCKET && (name == SO_BINDTODEVICE || name == SO_BINDTOIFINDEX);
}

static bool is_on_own_device(const struct socket *socket)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    int place = interface_by_index(interfaces, socket->sock->binding.device);

    return place >= 0 && place != INTERFACE_LOOPBACK && !interfaces->entries[place].is_shared;
}

/* udpdk may not know the kernel socket's interface by its name, nor the kernel udpdk's. */
static void follow_device(struct socket *socket, bool ksock_has_it)
{
    int index = 0;

    pthread_mutex_lock(&socket->lock);
    if (!ksock_has_it)
        atomic_store(&socket->ksock.is_apart, is_on_own_device(socket));
    else if (getsockopt(socket->ksock.fd, SOL_SOCKET, SO_BINDTOIFINDEX, &index,
                        &(socklen_t){sizeof(index)}) == 0)
        socket_keep_device(socket, index);
    pthread_mutex_unlock(&socket->lock);
}

/* That sends what the kernel socket has gathered. */
static void follow_uncorking(struct socket *socket)
{
    if (socket_change_begin(socket) == 0) {
        store_relaxed(&socket->ksock.is_corked, false);
        ksock_monitor_look(socket->engine);
        socket_change_end(socket);
    }
}

/* It may be allowed after the bind. */
static void follow_reuse(struct socket *socket)
{
    if (socket_change_begin(socket) == 0) {
        sockets_changed_on_port(socket->engine->shared, socket->sock->binding.local.port);
        socket_change_end(socket);
    }
}

static int release_for_option(struct socket *socket, int level, int name)
{
    char option[OPTION_NAME_SIZE];
    char reason[2 * OPTION_NAME_SIZE];

    ksock_name_option(level, name, option);
    snprintf(reason, sizeof(reason), "it has the option %s, which udpdk lacks", option);
    return ksock_must_release(socket, reason);
}

int ksock_set_option(struct socket *socket, int level, int name, const void *value, socklen_t size,
                     int (*mirror)(void *context), void *context)
{
    const struct socket_option *option = option_find(level, name);
    bool is_adopted = load_relaxed(&socket->ksock.is_adopted);

    if (level == SOL_UDPDK || (!option && !is_adopted))
        return mirror(context);

    int result = setsockopt(socket->ksock.fd, level, name, value, size) < 0 ? -errno : 0;

    if (!option)
        return result < 0 || is_harmless(level, name) || is_off(value, size)
                   ? result
                   : release_for_option(socket, level, name);

    /* The interface may be one that only udpdk has. On the others, groups are the kernel's. */
    bool is_mirrored =
        (option->names_an_interface ? host_has_own() : result == 0) && mirror(context) == 0;

    if (is_mirrored && result < 0) {
        if (is_about_a_device(level, name))
            follow_device(socket, false);
        return 0;
    }
    if (result == 0 && is_about_a_device(level, name))
        follow_device(socket, true);
    if (result == 0 && level == SOL_UDP && name == UDP_CORK && is_off(value, size))
        follow_uncorking(socket);
    if (result == 0 && level == SOL_SOCKET && (name == SO_REUSEADDR || name == SO_REUSEPORT))
        follow_reuse(socket);
    return result;
}
