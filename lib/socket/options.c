/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of socket options, and what each does. */
#include "lib/socket/cork.h"
#include "lib/socket/kernel_limits.h"
#include "lib/socket/option.h"
#include "poller/engine/policy.h"
#include "poller/net/errors.h"
#include "poller/net/output.h"
#include "poller/qos/indir.h"

#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <sys/time.h>
#include <udpdk/udpdk.h>

enum {
    /* Linux's minima, and what recent kernels have for net.core.rmem_max and wmem_max. */
    MIN_RECEIVE_BUFFER = 2304,
    MIN_SEND_BUFFER = 4608,
    MAX_BUFFER_REQUEST = 4 << 20,
};

static struct sock *sock_of(const struct option_call *at)
{
    return at->call.socket->sock;
}

static int get_flag(struct option_call *at)
{
    return sock_has(sock_of(at), at->option->flag);
}

static int change_flags(struct option_call *at, uint32_t cleared, uint32_t set)
{
    struct sock *sock = sock_of(at);
    int result = socket_change_begin(at->call.socket);

    if (result < 0)
        return result;
    atomic_fetch_or(&sock->flags, set);
    atomic_fetch_and(&sock->flags, ~cleared | set);
    if (cleared & ~set & (FLAG_IP_RECVERR | FLAG_IPV6_RECVERR))
        errors_purge(at->call.socket->engine, sock);
    socket_change_end(at->call.socket);
    return 0;
}

static int set_flag(struct option_call *at, int on)
{
    return change_flags(at, at->option->flag, on ? at->option->flag : 0);
}

static int set_timestamp(struct option_call *at, int on)
{
    return change_flags(at, FLAG_TIMESTAMP | FLAG_TIMESTAMP_NS, on ? at->option->flag : 0);
}

static int set_cork(struct option_call *at, int on)
{
    int result = is_client() ? option_forward(at, &on, sizeof(on)) : set_flag(at, on);

    if (result == 0 && !on) {
        pthread_mutex_lock(&at->call.socket->lock);
        cork_flush(&at->call);
        pthread_mutex_unlock(&at->call.socket->lock);
    }
    return result;
}

static int *setting_of(const struct option_call *at)
{
    return (int *)((char *)&sock_of(at)->settings + at->option->offset);
}

static bool *binding_flag_of(const struct option_call *at)
{
    return (bool *)((char *)&sock_of(at)->binding + at->option->offset);
}

/* Runs `read` with the socket's lock held. */
static int locked(struct option_call *at, int (*read)(const struct option_call *at))
{
    pthread_mutex_lock(&at->call.socket->lock);

    int value = read(at);

    pthread_mutex_unlock(&at->call.socket->lock);
    return value;
}

#define LOCKED_GETTER(name, expression)                    \
    static int name##_locked(const struct option_call *at) \
    {                                                      \
        return (expression);                               \
    }                                                      \
    static int name(struct option_call *at)                \
    {                                                      \
        return locked(at, name##_locked);                  \
    }

LOCKED_GETTER(get_setting, *setting_of(at))
/* A raw socket hears one family, but in Linux not for the sake of IPV6_V6ONLY. */
LOCKED_GETTER(get_binding_flag, *binding_flag_of(at) && !(at->option->level == SOL_IPV6 &&
                                                          at->call.socket->raw_protocol))
LOCKED_GETTER(get_device_index, sock_of(at)->binding.device)
LOCKED_GETTER(get_mtu,
              socket_follows_ksock(at->call.socket)
                  ? ksock_connected_mtu(at->call.socket, at->option->level, at->option->name)
                  : dst_connected_mtu(at->call.socket))

static int set_setting(struct option_call *at, int value)
{
    int result = socket_change_begin(at->call.socket);

    if (result == 0) {
        *setting_of(at) = value;
        socket_change_end(at->call.socket);
    }
    return result;
}

static int set_tos(struct option_call *at, int value)
{
    return set_setting(at, value & UINT8_MAX);
}

static int set_ttl(struct option_call *at, int value)
{
    return value == 0 ? -EINVAL : set_setting(at, value);
}

static int set_ipv6_mtu(struct option_call *at, int value)
{
    return value != 0 && value < IPV6_LEAST_MTU ? -EINVAL : set_setting(at, value);
}

static int set_binding_flag(struct option_call *at, int on)
{
    int result = socket_change_begin(at->call.socket);

    if (result < 0)
        return result;
    if (at->option->level == SOL_IPV6 && sock_of(at)->binding.local.port != 0)
        result = -EINVAL; /* IPV6_V6ONLY comes too late */
    else
        *binding_flag_of(at) = on != 0;
    indirs_follow_port(at->call.socket->engine->shared, binding_place(&sock_of(at)->binding));
    socket_change_end(at->call.socket);
    return result;
}

static int set_steering(struct option_call *at, int by)
{
    struct shared *shared = at->call.socket->engine->shared;
    int result = by ? classifiers_provide(shared) : 0;

    if (result < 0 || (result = socket_change_begin(at->call.socket)) < 0)
        return result;
    result = indirs_admit(shared, sock_of(at), by);
    if (result == 0)
        *setting_of(at) = by;
    indirs_follow_port(shared, binding_place(&sock_of(at)->binding));
    socket_change_end(at->call.socket);
    return result;
}

static int set_device_index(struct option_call *at, int index)
{
    pthread_mutex_lock(&at->call.socket->lock);
    socket_keep_device(at->call.socket, index);
    pthread_mutex_unlock(&at->call.socket->lock);
    return 0;
}

static int get_device(struct option_call *at, void *data, socklen_t *size)
{
    const struct interface_table *interfaces = &at->call.shared->interfaces;
    int index = get_device_index(at);
    int place = interface_by_index(interfaces, index);

    if (index == 0)
        return option_export("", 0, data, size);
    if (*size < IF_NAMESIZE || place < 0)
        return *size < IF_NAMESIZE ? -EINVAL : place;

    const char *name = interfaces->entries[place].name;

    return option_export(name, (socklen_t)strlen(name) + 1, data, size);
}

static int set_device(struct option_call *at, const void *data, socklen_t size)
{
    const struct interface_table *interfaces = &at->call.shared->interfaces;
    char name[IF_NAMESIZE] = "";

    if (size > 0 && option_import(name, RTE_MIN(size, IF_NAMESIZE - 1U), data, size) < 0)
        return -EFAULT;
    if (!name[0])
        return set_device_index(at, 0);

    int place = interface_by_name(interfaces, name);

    return place < 0 ? place : set_device_index(at, interfaces->entries[place].index);
}

static _Atomic int64_t *timeout_of(const struct option_call *at)
{
    struct socket *socket = at->call.socket;

    return at->option->name == SO_RCVTIMEO ? &socket->rx.timeout_ns : &socket->tx.timeout_ns;
}

static int get_timeout(struct option_call *at, void *data, socklen_t *size)
{
    int64_t ns = load_relaxed(timeout_of(at));
    struct timespec time = timespec_from_ns(ns == WAIT_FOREVER ? 0 : (uint64_t)ns);
    struct timeval value = {time.tv_sec, time.tv_nsec / NS_PER_US};

    return option_export(&value, sizeof(value), data, size);
}

static int set_timeout(struct option_call *at, const void *data, socklen_t size)
{
    struct timeval time;
    int result = option_import(&time, sizeof(time), data, size);
    int64_t ns = 0; /* Linux takes a negative time as "do not wait" */

    if (result < 0)
        return result;
    if (time.tv_usec < 0 || time.tv_usec >= US_PER_S)
        return -EDOM;
    if (time.tv_sec >= 0)
        ns = timerisset(&time)
                 ? timeout_from_timespec(&(struct timespec){time.tv_sec, time.tv_usec * NS_PER_US})
                 : WAIT_FOREVER;
    store_relaxed(timeout_of(at), ns);
    return 0;
}

static struct queue *queue_of(const struct option_call *at)
{
    return (struct queue *)((char *)sock_of(at) + at->option->offset);
}

static int get_buffer(struct option_call *at)
{
    return (int)load_relaxed(&queue_of(at)->limit);
}

static int force_buffer(struct option_call *at, int value)
{
    int least = queue_of(at) == &sock_of(at)->rx ? MIN_RECEIVE_BUFFER : MIN_SEND_BUFFER;
    int limit = 2 * RTE_MIN(RTE_MAX(value, least / 2), INT_MAX / 2);

    pthread_mutex_lock(&at->call.socket->lock);

    int result = socket_size_queue(at->call.socket, queue_of(at), (uint32_t)limit);

    pthread_mutex_unlock(&at->call.socket->lock);
    return result;
}

static int set_buffer(struct option_call *at, int value)
{
    uint32_t most = MAX_BUFFER_REQUEST;

    if ((uint32_t)value > most && at->option->name == SO_RCVBUF)
        most = RTE_MAX(most, kernel_largest_receive_buffer());
    return force_buffer(at, (int)RTE_MIN((uint32_t)value, most));
}

static int get_error(struct option_call *at)
{
    const struct socket *socket = at->call.socket;
    int result = socket_take_error(socket);

    return -(result == 0 && socket_follows_ksock(socket) ? ksock_take_error(socket) : result);
}

static int get_constant(struct option_call *at)
{
    return at->option->fallback;
}

static int get_domain(struct option_call *at)
{
    return at->call.socket->is_ipv6 ? AF_INET6 : AF_INET;
}

static int get_type(struct option_call *at)
{
    return at->call.socket->raw_protocol ? SOCK_RAW : SOCK_DGRAM;
}

static int get_protocol(struct option_call *at)
{
    return at->call.socket->raw_protocol ? at->call.socket->raw_protocol : IPPROTO_UDP;
}

static int get_header_included(struct option_call *at)
{
    return at->option->level == SOL_IP || at->call.socket->raw_protocol ? get_flag(at)
                                                                        : -ENOPROTOOPT;
}

static int set_header_included(struct option_call *at, int on)
{
    return at->call.socket->raw_protocol ? set_flag(at, on) : -ENOPROTOOPT;
}

/* It may be -1, which a getter of numbers cannot return. */
static int get_prefix_length(struct option_call *at, void *data, socklen_t *size)
{
    return option_export(&(int){get_setting(at)}, sizeof(int), data, size);
}

static int set_prefix_length(struct option_call *at, int length)
{
    const struct socket *socket = at->call.socket;

    if (socket->raw_protocol != IPPROTO_RAW)
        return -ENOPROTOOPT;
    return length < -1 || length > (int)ip_size(socket_family(socket)) * CHAR_BIT
               ? -EINVAL
               : set_setting(at, length);
}

static int get_memory(struct option_call *at, void *data, socklen_t *size)
{
    const struct sock *sock = sock_of(at);
    uint32_t figures[SK_MEMINFO_VARS] = {0};

    if (socket_follows_ksock(at->call.socket))
        getsockopt(at->call.socket->ksock.fd, SOL_SOCKET, SO_MEMINFO, figures,
                   &(socklen_t){sizeof(figures)});
    for (unsigned i = 0; i < sock->rx_count; i++)
        figures[SK_MEMINFO_RMEM_ALLOC] += (uint32_t)queue_charge(sock_rx(sock, i));
    figures[SK_MEMINFO_RCVBUF] = load_relaxed(&sock->rx.limit);
    figures[SK_MEMINFO_WMEM_ALLOC] += (uint32_t)queue_charge(&sock->tx);
    figures[SK_MEMINFO_SNDBUF] = load_relaxed(&sock->tx.limit);
    figures[SK_MEMINFO_DROPS] += (uint32_t)load_relaxed(&sock->rx_dropped);
    return option_export(figures, sizeof(figures), data, size);
}

static int get_pollable(struct option_call *at)
{
    return load_relaxed(&at->call.socket->is_pollable);
}

static int set_socket_pollable(struct option_call *at, int on)
{
    if (on && load_relaxed(&at->call.socket->ksock.is_adopted))
        return -EOPNOTSUPP;
    return socket_set_pollable(at->call.socket, at->fd, on != 0);
}

#define FLAG(which) .get = get_flag, .set = set_flag, .flag = (which)
#define SETTING_AT(member) .get = get_setting, .offset = offsetof(struct socket_settings, member)
#define SETTING(member) SETTING_AT(member), .set = set_setting
#define BINDING_FLAG(member) \
    .get = get_binding_flag, .set = set_binding_flag, .offset = offsetof(struct binding, member)
#define QUEUE(member) .offset = offsetof(struct sock, member)
#define CONSTANT(value) .get = get_constant, .fallback = (value)
#define RANGE(from, to) .least = (from), .most = (to)
#define BYTE_OR(value) RANGE(-1, UINT8_MAX), .fallback = (value)
#define HEADER_INCLUDED .get = get_header_included, .set = set_header_included, .flag = FLAG_HDRINCL
#define OR_EMPTY .may_be_empty = true
#define NAMES_AN_INTERFACE .names_an_interface = true
#define MEMBERSHIP .set_bytes = multicast_set_membership, NAMES_AN_INTERFACE
#define V4(member) of[FAMILY_IPV4].member
#define V6(member) of[FAMILY_IPV6].member

static const struct socket_option options[] = {
    {SOL_SOCKET, SO_ACCEPTCONN, CONSTANT(0)},
    {SOL_SOCKET, SO_BINDTODEVICE, .get_bytes = get_device, .set_bytes = set_device,
     NAMES_AN_INTERFACE},
    {SOL_SOCKET, SO_BINDTOIFINDEX, .get = get_device_index, .set = set_device_index,
     RANGE(0, INT_MAX), NAMES_AN_INTERFACE},
    {SOL_SOCKET, SO_BROADCAST, FLAG(FLAG_BROADCAST)},
    {SOL_SOCKET, SO_DOMAIN, .get = get_domain},
    {SOL_SOCKET, SO_ERROR, .get = get_error, .asks_both = true},
    {SOL_SOCKET, SO_MEMINFO, .get_bytes = get_memory, .asks_both = true},
    {SOL_SOCKET, SO_PROTOCOL, .get = get_protocol},
    {SOL_SOCKET, SO_RCVBUF, .get = get_buffer, .set = set_buffer, QUEUE(rx)},
    {SOL_SOCKET, SO_RCVBUFFORCE, .set = force_buffer, QUEUE(rx)},
    {SOL_SOCKET, SO_RCVTIMEO, .get_bytes = get_timeout, .set_bytes = set_timeout, .is_own = true},
    {SOL_SOCKET, SO_REUSEADDR, BINDING_FLAG(reuse_address)},
    {SOL_SOCKET, SO_REUSEPORT, BINDING_FLAG(reuse_port)},
    {SOL_SOCKET, SO_RXQ_OVFL, FLAG(FLAG_RXQ_OVFL)},
    {SOL_SOCKET, SO_SELECT_ERR_QUEUE, FLAG(FLAG_SELECT_ERR_QUEUE)},
    {SOL_SOCKET, SO_SNDBUF, .get = get_buffer, .set = set_buffer, QUEUE(tx)},
    {SOL_SOCKET, SO_SNDBUFFORCE, .set = force_buffer, QUEUE(tx)},
    {SOL_SOCKET, SO_SNDTIMEO, .get_bytes = get_timeout, .set_bytes = set_timeout, .is_own = true},
    {SOL_SOCKET, SO_TIMESTAMP, .get = get_flag, .set = set_timestamp, .flag = FLAG_TIMESTAMP},
    {SOL_SOCKET, SO_TIMESTAMPNS, .get = get_flag, .set = set_timestamp, .flag = FLAG_TIMESTAMP_NS},
    {SOL_SOCKET, SO_TYPE, .get = get_type},

    {SOL_IP, IP_ADD_MEMBERSHIP, MEMBERSHIP},
    {SOL_IP, IP_ADD_SOURCE_MEMBERSHIP, MEMBERSHIP},
    {SOL_IP, IP_BLOCK_SOURCE, MEMBERSHIP},
    {SOL_IP, IP_DROP_MEMBERSHIP, MEMBERSHIP},
    {SOL_IP, IP_DROP_SOURCE_MEMBERSHIP, MEMBERSHIP},
    {SOL_IP, IP_HDRINCL, HEADER_INCLUDED, OR_EMPTY},
    {SOL_IP, IP_MTU, .get = get_mtu, .asks_both = true},
    {SOL_IP, IP_MTU_DISCOVER, SETTING(V4(mtu_discovery)), RANGE(0, IP_PMTUDISC_OMIT), OR_EMPTY},
    {SOL_IP, IP_MULTICAST_ALL, FLAG(FLAG_IP_MULTICAST_ALL), RANGE(0, 1)},
    {SOL_IP, IP_MULTICAST_IF, .get_bytes = multicast_get_ipv4_interface,
     .set_bytes = multicast_set_ipv4_interface, NAMES_AN_INTERFACE},
    {SOL_IP, IP_MULTICAST_LOOP, FLAG(FLAG_IP_MULTICAST_LOOP)},
    {SOL_IP, IP_MULTICAST_TTL, SETTING(V4(multicast_ttl)), BYTE_OR(DEFAULT_MULTICAST_TTL)},
    {SOL_IP, IP_PKTINFO, FLAG(FLAG_IP_PKTINFO), OR_EMPTY},
    {SOL_IP, IP_RECVERR, FLAG(FLAG_IP_RECVERR), OR_EMPTY},
    {SOL_IP, IP_RECVTOS, FLAG(FLAG_IP_RECVTOS), OR_EMPTY},
    {SOL_IP, IP_RECVTTL, FLAG(FLAG_IP_RECVTTL), OR_EMPTY},
    {SOL_IP, IP_TOS, SETTING_AT(V4(tos)), .set = set_tos, OR_EMPTY},
    {SOL_IP, IP_TTL, SETTING_AT(V4(ttl)), .set = set_ttl, BYTE_OR(DEFAULT_TTL)},
    {SOL_IP, IP_UNBLOCK_SOURCE, MEMBERSHIP},
    {SOL_IP, MCAST_BLOCK_SOURCE, MEMBERSHIP},
    {SOL_IP, MCAST_JOIN_GROUP, MEMBERSHIP},
    {SOL_IP, MCAST_JOIN_SOURCE_GROUP, MEMBERSHIP},
    {SOL_IP, MCAST_LEAVE_GROUP, MEMBERSHIP},
    {SOL_IP, MCAST_LEAVE_SOURCE_GROUP, MEMBERSHIP},
    {SOL_IP, MCAST_UNBLOCK_SOURCE, MEMBERSHIP},

    {SOL_IPV6, IPV6_DONTFRAG, FLAG(FLAG_IPV6_DONTFRAG), OR_EMPTY},
    {SOL_IPV6, IPV6_HDRINCL, HEADER_INCLUDED},
    {SOL_IPV6, IPV6_JOIN_GROUP, MEMBERSHIP},
    {SOL_IPV6, IPV6_LEAVE_GROUP, MEMBERSHIP},
    {SOL_IPV6, IPV6_MTU, .get = get_mtu, .asks_both = true, .set = set_ipv6_mtu,
     .offset = offsetof(struct socket_settings, ipv6_mtu)},
    {SOL_IPV6, IPV6_MTU_DISCOVER, SETTING(V6(mtu_discovery)), RANGE(0, IPV6_PMTUDISC_OMIT)},
    {SOL_IPV6, IPV6_MULTICAST_ALL, FLAG(FLAG_IPV6_MULTICAST_ALL)},
    {SOL_IPV6, IPV6_MULTICAST_HOPS, SETTING(V6(multicast_ttl)), BYTE_OR(DEFAULT_MULTICAST_TTL)},
    {SOL_IPV6, IPV6_MULTICAST_IF, SETTING_AT(V6(multicast_device)),
     .set = multicast_set_ipv6_interface, NAMES_AN_INTERFACE},
    {SOL_IPV6, IPV6_MULTICAST_LOOP, FLAG(FLAG_IPV6_MULTICAST_LOOP), RANGE(0, 1)},
    {SOL_IPV6, IPV6_RECVERR, FLAG(FLAG_IPV6_RECVERR)},
    {SOL_IPV6, IPV6_RECVHOPLIMIT, FLAG(FLAG_IPV6_RECVHOPLIMIT)},
    {SOL_IPV6, IPV6_RECVPKTINFO, FLAG(FLAG_IPV6_RECVPKTINFO)},
    {SOL_IPV6, IPV6_RECVTCLASS, FLAG(FLAG_IPV6_RECVTCLASS)},
    {SOL_IPV6, IPV6_TCLASS, SETTING(V6(tos)), BYTE_OR(0)},
    {SOL_IPV6, IPV6_UNICAST_HOPS, SETTING(V6(ttl)), BYTE_OR(DEFAULT_TTL)},
    {SOL_IPV6, IPV6_V6ONLY, BINDING_FLAG(v6_only)},
    {SOL_IPV6, MCAST_BLOCK_SOURCE, MEMBERSHIP},
    {SOL_IPV6, MCAST_JOIN_GROUP, MEMBERSHIP},
    {SOL_IPV6, MCAST_JOIN_SOURCE_GROUP, MEMBERSHIP},
    {SOL_IPV6, MCAST_LEAVE_GROUP, MEMBERSHIP},
    {SOL_IPV6, MCAST_LEAVE_SOURCE_GROUP, MEMBERSHIP},
    {SOL_IPV6, MCAST_UNBLOCK_SOURCE, MEMBERSHIP},

    {SOL_UDP, UDP_CORK, .get = get_flag, .set = set_cork, .flag = FLAG_CORK, .is_own = true},
    {SOL_UDP, UDP_GRO, FLAG(FLAG_GRO)},
    {SOL_UDP, UDP_SEGMENT, SETTING(segment_size), RANGE(0, UINT16_MAX)},

    {SOL_UDPDK, UDPDK_POLLABLE, .get = get_pollable, .set = set_socket_pollable, .is_own = true},
    {SOL_UDPDK, UDPDK_PREFIX_LENGTH, .get_bytes = get_prefix_length, .set = set_prefix_length,
     .offset = offsetof(struct socket_settings, prefix_length)},
    {SOL_UDPDK, UDPDK_STEERING, SETTING_AT(steering), .set = set_steering,
     RANGE(0, UDPDK_STEER_INNER)},
    {SOL_UDPDK, UDPDK_PUSH_OUT, SETTING(pushes_out), RANGE(0, 1)},
};

const struct socket_option *option_find(int level, int name)
{
    for (size_t i = 0; i < RTE_DIM(options); i++)
        if (options[i].level == level && options[i].name == name)
            return &options[i];
    return NULL;
}
