/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_getsockopt() and udpdk_setsockopt(): how each of Linux's levels passes a value. */
#include "lib/socket/cork.h"
#include "lib/socket/option.h"

#include <netinet/udp.h>
#include <udpdk/udpdk.h>

int option_export(const void *value, socklen_t size, void *data, socklen_t *room)
{
    socklen_t copied = RTE_MIN(*room, size);

    if (copied > 0 && !data)
        return -EFAULT;
    if (copied > 0)
        memcpy(data, value, copied);
    *room = copied;
    return 0;
}

int option_import(void *value, socklen_t size, const void *data, socklen_t given)
{
    if (given < size)
        return -EINVAL;
    if (!data)
        return -EFAULT;
    memcpy(value, data, size);
    return 0;
}

static bool has_level(const struct socket *socket, int level)
{
    return level == SOL_SOCKET || level == SOL_IP || level == SOL_UDPDK ||
           (level == SOL_UDP && !socket->raw_protocol) || (level == SOL_IPV6 && socket->is_ipv6);
}

static int check_room(int level, const socklen_t *size)
{
    if (!size)
        return -EFAULT;
    return (int)*size < 0 && level != SOL_IPV6 ? -EINVAL : 0;
}

int option_get(const struct option_call *at, void *data, socklen_t *room)
{
    const struct socket_option *option = at->option;

    if (!has_level(at->socket, at->level))
        return at->socket->is_ipv6 ? -ENOPROTOOPT : -EOPNOTSUPP;

    int value = check_room(at->level, room);

    if (value < 0)
        return value;
    if (option && option->get_bytes)
        return option->get_bytes(at, data, room);
    value = option && option->get ? option->get(at) : -ENOPROTOOPT;
    if (value < 0)
        return value;
    if (at->level == SOL_IP && *room < sizeof(value) && value <= UINT8_MAX)
        return option_export(&(uint8_t){(uint8_t)value}, 1, data, room);
    return option_export(&value, sizeof(value), data, room);
}

/* The IP levels look the option up first, and take short values. The others read an int first. */
static int read_number(const struct option_call *at, int *value)
{
    bool is_known = at->option && (at->option->set || at->option->store);
    bool is_short = at->size < (at->level == SOL_IP ? sizeof(uint8_t) : sizeof(*value));
    uint8_t byte = 0;

    *value = 0;
    if (at->level != SOL_IP && at->level != SOL_IPV6)
        return option_import(value, sizeof(*value), at->data, at->size)
                   ?: is_known ? 0
                               : -ENOPROTOOPT;
    if (!is_known)
        return -ENOPROTOOPT;
    if (is_short || (at->level == SOL_IPV6 && !at->data))
        return is_short && !at->option->may_be_empty ? -EINVAL : 0;
    if (at->size >= sizeof(*value))
        return option_import(value, sizeof(*value), at->data, at->size);

    int result = option_import(&byte, sizeof(byte), at->data, at->size);

    *value = byte;
    return result;
}

int option_apply(const struct option_call *at)
{
    const struct socket_option *option = at->option;
    int value;

    if (option && option->set_bytes)
        return option->set_bytes(at);

    int result = read_number(at, &value);

    if (result < 0)
        return result;
    if (option->least != option->most && (value < option->least || value > option->most))
        return -EINVAL;
    if (value == -1 && option->least == -1)
        value = option->fallback;
    if (option->set)
        return option->set(at, value);
    if (engine_lock(at->socket->engine) < 0)
        return -ENETDOWN;
    result = option->store(at, value);
    engine_unlock(at->socket->engine);
    return result;
}

int option_set(const struct option_call *at)
{
    if ((int)at->size < 0)
        return -EINVAL;
    if (!has_level(at->socket, at->level))
        return -ENOPROTOOPT;
    if (!at->option || at->option->is_local)
        return option_apply(at);
    socket_invalidate_dsts(at->socket);
    return socket_command(at->socket, (struct socket_command){SOCKET_SET_OPTION, at->name, at->data,
                                                              at->size, .level = at->level});
}

/* An epoll set has one option, UDPDK_POLLABLE. Returns it after the change, if `on` is given. */
static int set_is_pollable(int fd, int name, const int *on)
{
    if (name != UDPDK_POLLABLE)
        return -ENOPROTOOPT;
    if (!call_lock_table())
        return -errno;

    struct object *set = descriptor_kind(fd) == OBJECT_SET ? descriptor_find(fd) : NULL;
    int result = set ? set->pollable(set, on) : -EBADF;

    call_unlock_table(0);
    return result;
}

/* A whole call, since it needs the table's lock. */
static int hide_ksock(int fd)
{
    if (!call_lock_table())
        return -1;

    struct socket *socket = descriptor_kind(fd) == OBJECT_SOCKET
                                ? container_of(descriptor_find(fd), struct socket, object)
                                : NULL;

    return call_unlock_table(socket && calls_instance() ? ksock_ops(socket)->hide(socket) : 0);
}

int udpdk_getsockopt(int sockfd, int level, int optname, void *optval, socklen_t *optlen)
{
    struct call call;

    if (level == SOL_UDPDK && descriptor_kind(sockfd) == OBJECT_SET) {
        int on = set_is_pollable(sockfd, optname, NULL);
        int result = on < 0 ? on : check_room(level, optlen);

        return (int)public_result(result ?: option_export(&on, sizeof(on), optval, optlen));
    }
    if (!socket_control_begin(&call, sockfd))
        return call.is_foreign ? getsockopt(sockfd, level, optname, optval, optlen) : -1;

    struct option_call at = {call.socket, sockfd, level, optname,
                             .option = option_find(level, optname)};

    return socket_control_end(&call, ksock_ops(call.socket)->getsockopt(&at, optval, optlen));
}

int udpdk_setsockopt(int sockfd, int level, int optname, const void *optval, socklen_t optlen)
{
    struct call call;

    if (level == SOL_UDPDK && descriptor_kind(sockfd) == OBJECT_SET) {
        int on;
        int result = option_import(&on, sizeof(on), optval, optlen);

        return (int)public_result(result ?: RTE_MIN(set_is_pollable(sockfd, optname, &on), 0));
    }
    if (level == SOL_UDPDK && optname == UDPDK_POLLABLE && hide_ksock(sockfd) < 0)
        return -1;
    if (!socket_control_begin(&call, sockfd))
        return call.is_foreign ? setsockopt(sockfd, level, optname, optval, optlen) : -1;

    struct option_call at = {call.socket, sockfd, level, optname, option_find(level, optname),
                             optval,      optlen};
    int result = ksock_ops(call.socket)->setsockopt(&at);

    if (result == 0 && level == SOL_UDP && optname == UDP_CORK &&
        !sock_has(call.socket->sock, FLAG_CORK))
        cork_flush(&call);
    return socket_control_end(&call, result);
}
