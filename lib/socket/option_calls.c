/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_getsockopt() and udpdk_setsockopt(): how each of Linux's levels passes a value. */
#include "lib/client/request.h"
#include "lib/event/set.h"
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

static int get_option(struct option_call *at, int level, void *data, socklen_t *size)
{
    const struct socket_option *option = at->option;

    if (!has_level(at->call.socket, level))
        return at->call.socket->is_ipv6 ? -ENOPROTOOPT : -EOPNOTSUPP;

    int value = check_room(level, size);

    if (value < 0)
        return value;
    if (option && option->get_bytes)
        return option->get_bytes(at, data, size);
    value = option && option->get ? option->get(at) : -ENOPROTOOPT;
    if (value < 0)
        return value;
    if (level == SOL_IP && *size < sizeof(value) && value <= UINT8_MAX)
        return option_export(&(uint8_t){(uint8_t)value}, 1, data, size);
    return option_export(&value, sizeof(value), data, size);
}

static int read_number(const struct socket_option *option, int level, const void *data,
                       socklen_t size, int *value)
{
    uint8_t byte = 0;
    bool is_short = size < (level == SOL_IP ? sizeof(byte) : sizeof(*value));

    *value = 0;
    if (level != SOL_IP && level != SOL_IPV6)
        return option_import(value, sizeof(*value), data, size);
    if (!option || !option->set)
        return -ENOPROTOOPT;
    if (is_short || (level == SOL_IPV6 && !data))
        return is_short && !option->may_be_empty ? -EINVAL : 0;
    if (size >= sizeof(*value))
        return option_import(value, sizeof(*value), data, size);

    int result = option_import(&byte, sizeof(byte), data, size);

    *value = byte;
    return result;
}

int option_forward(struct option_call *at, const void *data, socklen_t size)
{
    struct client_request request = {REQUEST_SET_OPTION, .first = at->option->level,
                                     .second = at->option->name};

    return lock_and_ask(at->call.socket, &request, data, size);
}

int option_set(struct option_call *at, int level, const void *data, socklen_t size)
{
    const struct socket_option *option = at->option;
    int value;

    if ((int)size < 0)
        return -EINVAL;
    if (!has_level(at->call.socket, level))
        return -ENOPROTOOPT;
    if (is_client() && option && !option->is_own)
        return option_forward(at, data, size);
    if (option && option->set_bytes)
        return option->set_bytes(at, data, size);

    int result = read_number(option, level, data, size, &value);

    if (result < 0)
        return result;
    if (!option || !option->set)
        return -ENOPROTOOPT;
    if (option->least != option->most && (value < option->least || value > option->most))
        return -EINVAL;
    return option->set(at, value == -1 && option->least == -1 ? option->fallback : value);
}

struct setting {
    struct option_call *at;
    int level;
    const void *data;
    socklen_t size;
};

static int apply(void *context)
{
    const struct setting *setting = context;

    return option_set(setting->at, setting->level, setting->data, setting->size);
}

static bool is_for_the_ksock(const struct option_call *at, int level)
{
    const struct socket *socket = at->call.socket;

    if (!at->option)
        return level != SOL_UDPDK && load_relaxed(&socket->ksock.is_adopted);
    return socket_follows_ksock(socket) && level != SOL_UDPDK && !at->option->asks_both;
}

static bool is_for_a_set(int fd, int level)
{
    return level == SOL_UDPDK && descriptor_kind(fd) == OBJECT_SET;
}

static int get_for_set(int fd, int name, void *data, socklen_t *size)
{
    int value = name == UDPDK_POLLABLE ? check_room(SOL_UDPDK, size) : -ENOPROTOOPT;

    if (value == 0)
        value = set_pollable(fd, POLLABLE_ASK);
    return value < 0 ? value : option_export(&value, sizeof(value), data, size);
}

static int set_for_set(int fd, int name, const void *data, socklen_t size)
{
    int value;
    int result = option_import(&value, sizeof(value), data, size);

    if (result < 0 || name != UDPDK_POLLABLE)
        return result < 0 ? result : -ENOPROTOOPT;
    return RTE_MIN(set_pollable(fd, value ? POLLABLE_ON : POLLABLE_OFF), 0);
}

int udpdk_getsockopt(int sockfd, int level, int optname, void *optval, socklen_t *optlen)
{
    struct option_call at = {.fd = sockfd, .option = option_find(level, optname)};

    if (is_for_a_set(sockfd, level))
        return (int)public_result(get_for_set(sockfd, optname, optval, optlen));
    if (!socket_call_begin(&at.call, sockfd))
        return at.call.is_foreign ? getsockopt(sockfd, level, optname, optval, optlen) : -1;

    int result = !is_for_the_ksock(&at, level) ? get_option(&at, level, optval, optlen)
                 : getsockopt(at.call.socket->ksock.fd, level, optname, optval, optlen) < 0 ? -errno
                                                                                            : 0;

    return (int)socket_call_end(&at.call, result);
}

int udpdk_setsockopt(int sockfd, int level, int optname, const void *optval, socklen_t optlen)
{
    struct option_call at = {.fd = sockfd, .option = option_find(level, optname)};

    if (is_for_a_set(sockfd, level))
        return (int)public_result(set_for_set(sockfd, optname, optval, optlen));
    if (!socket_call_begin(&at.call, sockfd))
        return at.call.is_foreign ? setsockopt(sockfd, level, optname, optval, optlen) : -1;

    struct setting setting = {&at, level, optval, optlen};
    struct socket *socket = at.call.socket;

    return ksock_call_end(
        &at.call, socket_has_ksock(socket)
                      ? ksock_set_option(socket, level, optname, optval, optlen, apply, &setting)
                      : apply(&setting));
}
