/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of socket options, and what each does. */
#include "lib/socket/option.h"
#include "wire/ipv6.h"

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
    return at->socket->sock;
}

/* Where in the sock the option is kept. */
static void *field_of(const struct option_call *at)
{
    return (char *)sock_of(at) + at->option->offset;
}

static int get_flag(const struct option_call *at)
{
    return sock_has(sock_of(at), at->option->flag);
}

static int store_flag(const struct option_call *at, int on)
{
    const uint32_t timestamps = FLAG_TIMESTAMP | FLAG_TIMESTAMP_NS; /* each replaces the other */
    uint32_t flag = at->option->flag;
    uint32_t set = on ? flag : 0;

    atomic_fetch_or(&sock_of(at)->flags, set);
    atomic_fetch_and(&sock_of(at)->flags, ~(flag & timestamps ? timestamps : flag) | set);
    if (!on && (flag & (FLAG_IP_RECVERR | FLAG_IPV6_RECVERR)))
        errors_purge(at->socket->engine, sock_of(at));
    return 0;
}

static int get_header_included(const struct option_call *at)
{
    return at->level == SOL_IP || at->socket->raw_protocol ? get_flag(at) : -ENOPROTOOPT;
}

static int store_header_included(const struct option_call *at, int on)
{
    return at->socket->raw_protocol ? store_flag(at, on) : -ENOPROTOOPT;
}

static int get_int(const struct option_call *at)
{
    return *(int *)field_of(at);
}

static int store_int(const struct option_call *at, int value)
{
    *(int *)field_of(at) = value;
    return 0;
}

static int store_tos(const struct option_call *at, int value)
{
    return store_int(at, value & UINT8_MAX);
}

static int store_ttl(const struct option_call *at, int value)
{
    return value == 0 ? -EINVAL : store_int(at, value);
}

static int store_ipv6_mtu(const struct option_call *at, int value)
{
    return value != 0 && value < IPV6_LEAST_MTU ? -EINVAL : store_int(at, value);
}

static int get_mtu(const struct option_call *at)
{
    return dst_connected_mtu(at->socket);
}

/* It may be -1, which a getter of numbers cannot return. */
static int get_prefix_length(const struct option_call *at, void *data, socklen_t *room)
{
    return option_export(field_of(at), sizeof(int), data, room);
}

static int store_prefix_length(const struct option_call *at, int length)
{
    int most = (int)ip_size(socket_family(at->socket)) * CHAR_BIT;

    if (at->socket->raw_protocol != IPPROTO_RAW)
        return -ENOPROTOOPT;
    return length < -1 || length > most ? -EINVAL : store_int(at, length);
}

/* A raw socket receives one family, but in Linux that does not show as IPV6_V6ONLY. */
static int get_binding_flag(const struct option_call *at)
{
    return *(bool *)field_of(at) && !(at->level == SOL_IPV6 && at->socket->raw_protocol);
}

static int store_binding_flag(const struct option_call *at, int on)
{
    const struct binding *binding = &sock_of(at)->binding;

    if (at->level == SOL_IPV6 && binding->local.port != 0)
        return -EINVAL; /* IPV6_V6ONLY comes too late */
    *(bool *)field_of(at) = on != 0;
    socks_changed_on_port(at->socket->engine->shared, binding_place(binding));
    return 0;
}

static int set_steering(const struct option_call *at, int by)
{
    return sock_set_steering(at->socket->engine, sock_of(at), by);
}

static int set_device_index(const struct option_call *at, int index)
{
    socket_set_device(at->socket, index);
    return 0;
}

static int get_device(const struct option_call *at, void *data, socklen_t *room)
{
    const struct interface_table *interfaces = &at->socket->engine->shared->interfaces;
    int index = sock_of(at)->binding.device;
    int place = interface_by_index(interfaces, index);

    if (index == 0)
        return option_export("", 0, data, room);
    if (*room < IF_NAMESIZE || place < 0)
        return *room < IF_NAMESIZE ? -EINVAL : place;

    const char *name = interfaces->entries[place].name;

    return option_export(name, (socklen_t)strlen(name) + 1, data, room);
}

static int set_device(const struct option_call *at)
{
    const struct interface_table *interfaces = &at->socket->engine->shared->interfaces;
    socklen_t length = RTE_MIN(at->size, IF_NAMESIZE - 1U);
    char name[IF_NAMESIZE] = "";

    if (length > 0 && option_import(name, length, at->data, at->size) < 0)
        return -EFAULT;
    if (!name[0])
        return set_device_index(at, 0);

    int place = interface_by_name(interfaces, name);

    return place < 0 ? place : set_device_index(at, interfaces->entries[place].index);
}

static _Atomic int64_t *timeout_of(const struct option_call *at)
{
    return at->name == SO_RCVTIMEO ? &at->socket->sock->rx_timeout_ns
                                   : &at->socket->sock->tx_timeout_ns;
}

static int get_timeout(const struct option_call *at, void *data, socklen_t *room)
{
    int64_t ns = load_relaxed(timeout_of(at));
    struct timespec time = timespec_from_ns(ns == WAIT_FOREVER ? 0 : (uint64_t)ns);
    struct timeval value = {time.tv_sec, time.tv_nsec / NS_PER_US};

    return option_export(&value, sizeof(value), data, room);
}

static int set_timeout(const struct option_call *at)
{
    struct timeval time;
    int result = option_import(&time, sizeof(time), at->data, at->size);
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

static int get_buffer(const struct option_call *at)
{
    return (int)load_relaxed(&((struct queue *)field_of(at))->limit);
}

static int force_buffer(const struct option_call *at, int value)
{
    int least = field_of(at) == &sock_of(at)->rx ? MIN_RECEIVE_BUFFER : MIN_SEND_BUFFER;
    int limit = 2 * RTE_MIN(RTE_MAX(value, least / 2), INT_MAX / 2);

    return socket_size_queue(at->socket, field_of(at), (uint32_t)limit);
}

static int set_buffer(const struct option_call *at, int value)
{
    uint32_t most = MAX_BUFFER_REQUEST;

    if ((uint32_t)value > most && at->name == SO_RCVBUF)
        most = RTE_MAX(most, kernel_largest_receive_buffer());
    return force_buffer(at, (int)RTE_MIN((uint32_t)value, most));
}

static int get_error(const struct option_call *at)
{
    return -socket_take_error(at->socket);
}

static int get_identity(const struct option_call *at)
{
    uint8_t raw_protocol = at->socket->raw_protocol;

    switch (at->name) {
    case SO_DOMAIN:
        return at->socket->is_ipv6 ? AF_INET6 : AF_INET;
    case SO_TYPE:
        return raw_protocol ? SOCK_RAW : SOCK_DGRAM;
    case SO_PROTOCOL:
        return raw_protocol ? raw_protocol : IPPROTO_UDP;
    default:
        return 0; /* SO_ACCEPTCONN */
    }
}

void socket_add_meminfo(const struct socket *socket, uint32_t *figures)
{
    const struct sock *sock = socket->sock;

    for (unsigned i = 0; i < sock->rx_count; i++)
        figures[SK_MEMINFO_RMEM_ALLOC] += (uint32_t)queue_current_charge(sock_rx(sock, i));
    if (peer_ops())
        figures[SK_MEMINFO_RMEM_ALLOC] += peer_ops()->charge(socket);
    figures[SK_MEMINFO_RCVBUF] = load_relaxed(&sock->rx.limit);
    figures[SK_MEMINFO_WMEM_ALLOC] += (uint32_t)queue_charge(&sock->tx);
    figures[SK_MEMINFO_SNDBUF] = load_relaxed(&sock->tx.limit);
    figures[SK_MEMINFO_DROPS] += (uint32_t)load_relaxed(&sock->rx_dropped);
}

static int get_meminfo(const struct option_call *at, void *data, socklen_t *room)
{
    uint32_t figures[SK_MEMINFO_VARS] = {0};

    socket_add_meminfo(at->socket, figures);
    return option_export(figures, sizeof(figures), data, room);
}

static int get_pollable(const struct option_call *at)
{
    return load_relaxed(&at->socket->is_pollable);
}

static int set_pollable(const struct option_call *at, int on)
{
    if (on && at->socket->ksock.is_adopted)
        return -EOPNOTSUPP;
    return socket_set_pollable(at->socket, at->fd, on != 0);
}

#define FIELD(member) .offset = offsetof(struct sock, member)
#define FLAG(which) .get = get_flag, .store = store_flag, .flag = (which)
#define SETTING_AT(member) .get = get_int, FIELD(settings.member)
#define SETTING(member) SETTING_AT(member), .store = store_int
#define BINDING_FLAG(member) \
    .get = get_binding_flag, .store = store_binding_flag, FIELD(binding.member)
#define RANGE(from, to) .least = (from), .most = (to)
#define BYTE_OR(value) RANGE(-1, UINT8_MAX), .fallback = (value)
#define HEADER_INCLUDED \
    .get = get_header_included, .store = store_header_included, .flag = FLAG_HDRINCL
#define OR_EMPTY .may_be_empty = true
#define NAMES_AN_INTERFACE .names_an_interface = true
#define MEMBERSHIP(level, name, mcast)                                             \
    {                                                                              \
        level, name, .set_bytes = multicast_set_membership, .mcast_name = (mcast), \
                     NAMES_AN_INTERFACE                                            \
    }
#define MCAST(name) MEMBERSHIP(SOL_IP, name, name), MEMBERSHIP(SOL_IPV6, name, name)
#define V4(member) of[FAMILY_IPV4].member
#define V6(member) of[FAMILY_IPV6].member

static const struct socket_option options[] = {
    {SOL_SOCKET, SO_ACCEPTCONN, .get = get_identity},
    {SOL_SOCKET, SO_BINDTODEVICE, .get_bytes = get_device, .set_bytes = set_device,
     NAMES_AN_INTERFACE},
    {SOL_SOCKET, SO_BINDTOIFINDEX, .get = get_int, FIELD(binding.device), .set = set_device_index,
     RANGE(0, INT_MAX), NAMES_AN_INTERFACE},
    {SOL_SOCKET, SO_BROADCAST, FLAG(FLAG_BROADCAST)},
    {SOL_SOCKET, SO_DOMAIN, .get = get_identity},
    {SOL_SOCKET, SO_ERROR, .get = get_error},
    {SOL_SOCKET, SO_MEMINFO, .get_bytes = get_meminfo},
    {SOL_SOCKET, SO_PROTOCOL, .get = get_identity},
    {SOL_SOCKET, SO_RCVBUF, .get = get_buffer, .set = set_buffer, FIELD(rx)},
    {SOL_SOCKET, SO_RCVBUFFORCE, .set = force_buffer, FIELD(rx)},
    {SOL_SOCKET, SO_RCVTIMEO, .get_bytes = get_timeout, .set_bytes = set_timeout, .is_local = true},
    {SOL_SOCKET, SO_REUSEADDR, BINDING_FLAG(reuse_address)},
    {SOL_SOCKET, SO_REUSEPORT, BINDING_FLAG(reuse_port)},
    {SOL_SOCKET, SO_RXQ_OVFL, FLAG(FLAG_RXQ_OVFL)},
    {SOL_SOCKET, SO_SELECT_ERR_QUEUE, FLAG(FLAG_SELECT_ERR_QUEUE)},
    {SOL_SOCKET, SO_SNDBUF, .get = get_buffer, .set = set_buffer, FIELD(tx)},
    {SOL_SOCKET, SO_SNDBUFFORCE, .set = force_buffer, FIELD(tx)},
    {SOL_SOCKET, SO_SNDTIMEO, .get_bytes = get_timeout, .set_bytes = set_timeout, .is_local = true},
    {SOL_SOCKET, SO_TIMESTAMP, FLAG(FLAG_TIMESTAMP)},
    {SOL_SOCKET, SO_TIMESTAMPNS, FLAG(FLAG_TIMESTAMP_NS)},
    {SOL_SOCKET, SO_TYPE, .get = get_identity},

    {SOL_IP, IP_HDRINCL, HEADER_INCLUDED, OR_EMPTY},
    {SOL_IP, IP_MTU, .get = get_mtu},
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
    {SOL_IP, IP_TOS, SETTING_AT(V4(tos)), .store = store_tos, OR_EMPTY},
    {SOL_IP, IP_TTL, SETTING_AT(V4(ttl)), .store = store_ttl, BYTE_OR(DEFAULT_TTL)},

    {SOL_IPV6, IPV6_DONTFRAG, FLAG(FLAG_IPV6_DONTFRAG), OR_EMPTY},
    {SOL_IPV6, IPV6_HDRINCL, HEADER_INCLUDED},
    {SOL_IPV6, IPV6_MTU, .get = get_mtu, .store = store_ipv6_mtu, FIELD(settings.ipv6_mtu)},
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

    MEMBERSHIP(SOL_IP, IP_ADD_MEMBERSHIP, MCAST_JOIN_GROUP),
    MEMBERSHIP(SOL_IP, IP_DROP_MEMBERSHIP, MCAST_LEAVE_GROUP),
    MEMBERSHIP(SOL_IP, IP_ADD_SOURCE_MEMBERSHIP, MCAST_JOIN_SOURCE_GROUP),
    MEMBERSHIP(SOL_IP, IP_DROP_SOURCE_MEMBERSHIP, MCAST_LEAVE_SOURCE_GROUP),
    MEMBERSHIP(SOL_IP, IP_BLOCK_SOURCE, MCAST_BLOCK_SOURCE),
    MEMBERSHIP(SOL_IP, IP_UNBLOCK_SOURCE, MCAST_UNBLOCK_SOURCE),
    MEMBERSHIP(SOL_IPV6, IPV6_JOIN_GROUP, MCAST_JOIN_GROUP),
    MEMBERSHIP(SOL_IPV6, IPV6_LEAVE_GROUP, MCAST_LEAVE_GROUP),
    MCAST(MCAST_JOIN_GROUP),
    MCAST(MCAST_LEAVE_GROUP),
    MCAST(MCAST_JOIN_SOURCE_GROUP),
    MCAST(MCAST_LEAVE_SOURCE_GROUP),
    MCAST(MCAST_BLOCK_SOURCE),
    MCAST(MCAST_UNBLOCK_SOURCE),

    {SOL_UDP, UDP_CORK, FLAG(FLAG_CORK)},
    {SOL_UDP, UDP_GRO, FLAG(FLAG_GRO)},
    {SOL_UDP, UDP_SEGMENT, SETTING(segment_size), RANGE(0, UINT16_MAX)},

    {SOL_UDPDK, UDPDK_POLLABLE, .get = get_pollable, .set = set_pollable, .is_local = true},
    {SOL_UDPDK, UDPDK_PREFIX_LENGTH, .get_bytes = get_prefix_length, .store = store_prefix_length,
     FIELD(settings.prefix_length)},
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
