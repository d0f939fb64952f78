/* SPDX-License-Identifier: BSD-3-Clause */
/* getsockopt and setsockopt: defaults, ranges and sizes. Other files test the effects. */
#include "tests/conformance/conformance.h"

// clang-format off
#define OPTION(level, name) {#name, level, name}
// clang-format on

static const struct option {
    const char *text;
    int level, name;
} numbers[] = {
    OPTION(SOL_SOCKET, SO_REUSEADDR),
    OPTION(SOL_SOCKET, SO_REUSEPORT),
    OPTION(SOL_SOCKET, SO_BROADCAST),
    OPTION(SOL_SOCKET, SO_ERROR),
    OPTION(SOL_SOCKET, SO_TYPE),
    OPTION(SOL_SOCKET, SO_DOMAIN),
    OPTION(SOL_SOCKET, SO_PROTOCOL),
    OPTION(SOL_SOCKET, SO_ACCEPTCONN),
    OPTION(SOL_SOCKET, SO_TIMESTAMP),
    OPTION(SOL_SOCKET, SO_TIMESTAMPNS),
    OPTION(SOL_SOCKET, SO_RXQ_OVFL),
    OPTION(SOL_SOCKET, UNKNOWN),
    OPTION(SOL_IP, IP_TOS),
    OPTION(SOL_IP, IP_TTL),
    OPTION(SOL_IP, IP_RECVTOS),
    OPTION(SOL_IP, IP_RECVTTL),
    OPTION(SOL_IP, IP_PKTINFO),
    OPTION(SOL_IP, IP_MTU),
    OPTION(SOL_IP, IP_MTU_DISCOVER),
    OPTION(SOL_IP, IP_RECVERR),
    OPTION(SOL_IP, IP_MULTICAST_TTL),
    OPTION(SOL_IP, IP_MULTICAST_LOOP),
    OPTION(SOL_IP, IP_MULTICAST_ALL),
    OPTION(SOL_IP, UNKNOWN),
    OPTION(SOL_IPV6, IPV6_V6ONLY),
    OPTION(SOL_IPV6, IPV6_TCLASS),
    OPTION(SOL_IPV6, IPV6_UNICAST_HOPS),
    OPTION(SOL_IPV6, IPV6_RECVTCLASS),
    OPTION(SOL_IPV6, IPV6_RECVHOPLIMIT),
    OPTION(SOL_IPV6, IPV6_RECVPKTINFO),
    OPTION(SOL_IPV6, IPV6_MTU),
    OPTION(SOL_IPV6, IPV6_MTU_DISCOVER),
    OPTION(SOL_IPV6, IPV6_DONTFRAG),
    OPTION(SOL_IPV6, IPV6_RECVERR),
    OPTION(SOL_IPV6, IPV6_MULTICAST_HOPS),
    OPTION(SOL_IPV6, IPV6_MULTICAST_LOOP),
    OPTION(SOL_IPV6, IPV6_MULTICAST_ALL),
    OPTION(SOL_IPV6, UNKNOWN),
    OPTION(SOL_UDP, UDP_SEGMENT),
    OPTION(SOL_UDP, UDP_GRO),
    OPTION(SOL_UDP, UDP_CORK),
    OPTION(SOL_UDP, UNKNOWN),
    OPTION(IPPROTO_TCP, UNKNOWN),
    OPTION(UNKNOWN, UNKNOWN),
};

/* Returns what setting does, and notes what the option reads as afterwards. */
static int change(int fd, const struct option *option, const void *value, int size)
{
    int result = set_bytes(fd, option->level, option->name, value, size), error = errno;

    note("%s", option->text);
    get(fd, option->level, option->name);
    errno = error;
    return result;
}

static int read_back(int fd, const struct option *option, int size)
{
    note("%s", option->text);
    return get_bytes(fd, option->level, option->name, size);
}

CASE(defaults_and_ranges, BOTH)
{
    for (const struct option *option = numbers; option < numbers + COUNT_OF(numbers); option++) {
        int fd = udp();

        SHOW(read_back(fd, option, 4));
        SHOW_EACH(change(fd, option, &n, 4), 1, 0, 2, 5, 6, 255, 256, -1, -2, 1280, 65535, 65536);
        release(fd);
    }
}

CASE(sizes, BOTH)
{
    static const uint8_t one[8] = {1};

    for (const struct option *option = numbers; option < numbers + COUNT_OF(numbers); option++) {
        int fd = udp();

        SHOW_EACH(change(fd, option, one, n), -1, 1, 0, 2, 3, 8);
        SHOW_EACH(read_back(fd, option, n), -1, 0, 1, 2, 3, 8);
        SHOW_EACH(change(fd, option, NULL, n), 0, 4);
        release(fd);
    }
}

CASE(null_results, BOTH)
{
    int fd = udp();

    SHOW(api.getsockopt(fd, SOL_SOCKET, SO_TYPE, NULL, &(socklen_t){4}));
    SHOW(api.getsockopt(fd, SOL_SOCKET, SO_TYPE, scratch, NULL));
    SHOW(api.getsockopt(fd, ip->level, ip->ttl, NULL, &(socklen_t){4}));
    SHOW(api.getsockopt(fd, ip->level, ip->ttl, scratch, NULL));
    SHOW(api.getsockopt(fd, SOL_UDP, UDP_GRO, scratch, NULL));
}

static int resize(int fd, int option, int readable_as, int size)
{
    return set(fd, SOL_SOCKET, option, size) ?: get(fd, SOL_SOCKET, readable_as);
}

CASE(buffers, V4)
{
    int fd = udp();

    SHOW_EACH(resize(fd, SO_RCVBUF, SO_RCVBUF, n), 0, 1, 1153, 4097, 100000);
    SHOW_EACH(resize(fd, SO_SNDBUF, SO_SNDBUF, n), 0, 1, 2305, 4097, 100000);
    SHOW_EACH(resize(fd, SO_RCVBUFFORCE, SO_RCVBUF, n), -1, 0, 100000);
    SHOW_EACH(resize(fd, SO_SNDBUFFORCE, SO_SNDBUF, n), -1, 0, 100000);
    SHOW_EACH(get(fd, SOL_SOCKET, n), SO_RCVBUFFORCE, SO_SNDBUFFORCE);
    SHOW_EACH(set_bytes(fd, SOL_SOCKET, n, scratch, 3), SO_RCVBUF, SO_SNDBUF);
}

/* The kernel rounds to ticks, so the times are whole ticks at any rate. */
CASE(timeouts, V4)
{
    for (int option = SO_RCVTIMEO; option <= SO_SNDTIMEO; option++) {
        int fd = udp();

        SHOW(get_bytes(fd, SOL_SOCKET, option, 16));
        SHOW_EACH(set_timeout(fd, option, 3, n), -1, 1000000, 500000);
        SHOW_EACH(get_bytes(fd, SOL_SOCKET, option, n), 0, 8, 16, 32);
        SHOW_EACH(set_bytes(fd, SOL_SOCKET, option, (char[32]){2}, n), 0, 4, 15, 32);
        SHOW(set_bytes(fd, SOL_SOCKET, option, NULL, 16));
        SHOW(get_bytes(fd, SOL_SOCKET, option, 16));
        SHOW(set_timeout(fd, option, -1, 0));
        SHOW(get_bytes(fd, SOL_SOCKET, option, 16));
        SHOW(set_timeout(fd, option, LONG_MAX, 0));
        SHOW(get_bytes(fd, SOL_SOCKET, option, 16));
    }
}

CASE(devices, BOTH)
{
    static const char *const names[] = {"eth0", "nothing", "lo", "a-name-that-is-too-long", ""};
    int fd = udp();

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        SHOW(bind_device(fd, names[i]));
        SHOW_EACH(get_device(fd, n), 0, 15, 16);
    }
    SHOW(set_bytes(fd, SOL_SOCKET, SO_BINDTODEVICE, "long", 2));
    SHOW(get(fd, SOL_SOCKET, SO_BINDTOIFINDEX));
    SHOW_EACH(set_bytes(fd, SOL_SOCKET, SO_BINDTODEVICE, NULL, n), 4, 0);
    SHOW(get(fd, SOL_SOCKET, SO_BINDTOIFINDEX));
    SHOW(set(fd, SOL_SOCKET, SO_BINDTOIFINDEX, eth0()));
    SHOW(get_device(fd, 16));
    SHOW_EACH(set(fd, SOL_SOCKET, SO_BINDTOIFINDEX, n), -1, UNKNOWN);
    SHOW(get(fd, SOL_SOCKET, SO_BINDTOIFINDEX));
    SHOW(get_device(fd, 16));
    SHOW(put_to(fd, 1, ip->peer, PEER_PORT));
}

CASE(one_kind_of_timestamp_at_a_time, V4)
{
    int fd = bound(ip->any, PORT);

    for (int i = 0; i < 4; i++) {
        SHOW(set(fd, SOL_SOCKET, i % 2 ? SO_TIMESTAMPNS : SO_TIMESTAMP, i != 2));
        SHOW_EACH(get(fd, SOL_SOCKET, n), SO_TIMESTAMP, SO_TIMESTAMPNS);
        SHOW(put_to(fd, 1, ip->loopback, PORT));
        SHOW(take(fd));
    }
}
