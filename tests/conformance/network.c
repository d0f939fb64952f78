/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses, and the descriptors of a case: on our host and on the peer. */
#include "tests/conformance/conformance.h"

#include <sched.h>
#include <stdio.h>

#define IPV4_OPTIONS                                                                               \
    .wire = &ipv4, .level = SOL_IP, .largest = 65507, .headers = 28, .ttl = IP_TTL, .tos = IP_TOS, \
    .recv_ttl = IP_RECVTTL, .recv_tos = IP_RECVTOS, .recv_pktinfo = IP_PKTINFO,                    \
    .ttl_message = IP_TTL, .mtu = IP_MTU, .mtu_discover = IP_MTU_DISCOVER, .recverr = IP_RECVERR,  \
    .multicast_ttl = IP_MULTICAST_TTL, .multicast_loop = IP_MULTICAST_LOOP,                        \
    .multicast_all = IP_MULTICAST_ALL

const struct family ipv4 = {
    .name = "v4",
    .domain = AF_INET,
    .any = "0.0.0.0",
    .loopback = "127.0.0.1",
    .own = "192.0.2.1",
    .peer = "192.0.2.2",
    .unroutable = "203.0.113.9",
    .group = "239.1.1.1",
    .other_group = "239.1.1.2",
    IPV4_OPTIONS,
};

const struct family mapped = {
    .name = "mapped",
    .domain = AF_INET6,
    .any = "::",
    .loopback = "::ffff:127.0.0.1",
    .own = "::ffff:192.0.2.1",
    .peer = "::ffff:192.0.2.2",
    .unroutable = "::ffff:203.0.113.9",
    .group = "::ffff:239.1.1.1",
    .other_group = "::ffff:239.1.1.2",
    IPV4_OPTIONS,
};

const struct family ipv6 = {
    .name = "v6",
    .wire = &ipv6,
    .domain = AF_INET6,
    .level = SOL_IPV6,
    .largest = 65527,
    .headers = 48,
    .any = "::",
    .loopback = "::1",
    .own = "2001:db8::1",
    .peer = "2001:db8::2",
    .unroutable = "2001:db8:9::9",
    .group = "ff15::101",
    .other_group = "ff15::102",
    .ttl = IPV6_UNICAST_HOPS,
    .tos = IPV6_TCLASS,
    .recv_ttl = IPV6_RECVHOPLIMIT,
    .recv_tos = IPV6_RECVTCLASS,
    .recv_pktinfo = IPV6_RECVPKTINFO,
    .ttl_message = IPV6_HOPLIMIT,
    .mtu = IPV6_MTU,
    .mtu_discover = IPV6_MTU_DISCOVER,
    .recverr = IPV6_RECVERR,
    .multicast_ttl = IPV6_MULTICAST_HOPS,
    .multicast_loop = IPV6_MULTICAST_LOOP,
    .multicast_all = IPV6_MULTICAST_ALL,
};

const struct family *ip = &ipv4;

static enum { FREE, OURS, PEERS } owners[FD_SETSIZE];
static int home_namespace, peer_namespace, peer_index;

static int domain_of(const char *host)
{
    return strchr(host, ':') ? AF_INET6 : AF_INET;
}

socklen_t size_at(const char *host)
{
    if (!host)
        return 0;
    return domain_of(host) == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

struct sockaddr *at(const char *host, int port)
{
    static union address {
        struct sockaddr_storage room[2]; /* for sizes that are too large */
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } pool[16];
    static size_t next;
    union address *address = &pool[next++ % COUNT_OF(pool)];
    char text[INET6_ADDRSTRLEN];

    if (!host)
        return NULL;

    const char *scope = strchr(host, '%');
    int domain = domain_of(host);
    void *bytes = domain == AF_INET ? (void *)&address->v4.sin_addr : &address->v6.sin6_addr;

    memset(address, 0, sizeof(*address));
    address->v4.sin_family = domain;
    address->v4.sin_port = htons(port);
    snprintf(text, sizeof(text), "%.*s", (int)strcspn(host, "%"), host);
    MUST(inet_pton(domain, text, bytes) - 1);
    if (scope && strcmp(scope, "%peer") == 0)
        address->v6.sin6_scope_id = peer_index;
    else if (scope)
        address->v6.sin6_scope_id = strcmp(scope, "%lo") == 0 ? lo() : eth0();
    return &address->any;
}

struct sockaddr *as_family(int family, struct sockaddr *address)
{
    address->sa_family = family;
    return address;
}

const char *link_name(void)
{
    return api.if_nametoindex("eth0") ? "eth0" : "port0";
}

int eth0(void)
{
    return (int)api.if_nametoindex(link_name());
}

int lo(void)
{
    return (int)api.if_nametoindex("lo");
}

int keep(int fd)
{
    if (fd >= FD_SETSIZE)
        abort();
    if (fd >= 0)
        owners[fd] = OURS;
    return fd;
}

int opened(int fd)
{
    return keep(fd) < 0 ? -1 : 0;
}

bool is_peers(int fd)
{
    return fd >= 0 && fd < FD_SETSIZE && owners[fd] == PEERS;
}

int release(int fd)
{
    const struct stack *stack = is_peers(fd) ? &kernel : &api;

    if (fd >= 0)
        owners[fd] = FREE;
    return stack->close(fd);
}

void release_all(void)
{
    for (int fd = 0; fd < FD_SETSIZE; fd++)
        if (owners[fd] != FREE)
            MUST(release(fd));
}

int udp(void)
{
    return keep(MUST(api.socket(ip->domain, SOCK_DGRAM, 0)));
}

/* A failure is shown, and is not the end, so that one difference does not hide the others. */
int bound_with(int option, const char *host, int port)
{
    int fd = keep(MUST(api.socket(domain_of(host), SOCK_DGRAM, 0)));

    if ((option && set(fd, SOL_SOCKET, option, 1) < 0) || bind_to(fd, host, port) < 0)
        show(port, host, -1);
    return fd;
}

int bound(const char *host, int port)
{
    return bound_with(0, host, port);
}

int connected(const char *host, int port)
{
    int fd = keep(MUST(api.socket(domain_of(host), SOCK_DGRAM, 0)));

    if (connect_to(fd, host, port) < 0)
        show(port, host, -1);
    return fd;
}

void find_peer(const char *namespace_path)
{
    home_namespace = MUST(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
    peer_namespace = MUST(open(namespace_path, O_RDONLY | O_CLOEXEC));
    MUST(setns(peer_namespace, CLONE_NEWNET));
    peer_index = (int)kernel.if_nametoindex("eth0");
    MUST(setns(home_namespace, CLONE_NEWNET));
}

int peer_link(void)
{
    return peer_index;
}

int peer_socket(int domain, int type, int protocol)
{
    MUST(setns(peer_namespace, CLONE_NEWNET));

    int fd = keep(MUST(socket(domain, type, protocol)));

    MUST(setns(home_namespace, CLONE_NEWNET));
    owners[fd] = PEERS;
    return fd;
}

int peer_at(const char *host, int port)
{
    int fd = peer_socket(domain_of(host), SOCK_DGRAM, 0);

    MUST(set(fd, SOL_SOCKET, SO_RCVBUFFORCE, 4 << 20));
    MUST(set(fd, SOL_SOCKET, SO_BROADCAST, 1));
    MUST(bind_device(fd, "eth0"));
    MUST(bind_to(fd, host, port));
    return fd;
}

int peer(void)
{
    return peer_at(ip->wire->peer, PEER_PORT);
}

const char *fresh_peer(const char **on_the_wire)
{
    static char text[INET6_ADDRSTRLEN];
    static int next[2] = {10, 10};

    if (ip == &ipv6)
        snprintf(text, sizeof(text), "2001:db8::%d", next[1]++);
    else
        snprintf(text, sizeof(text), "::ffff:192.0.2.%d", next[0]++);
    *on_the_wire = ip == &ipv6 ? text : text + strlen("::ffff:");
    return ip == &mapped ? text : *on_the_wire;
}

enum { SENTINEL_PORT = 9999 };

/* Two of ours, since sockets that are opened in a row send by different queues. */
struct sentinels open_sentinels(void)
{
    struct sentinels sentinels;

    for (int i = 0; i < 2; i++)
        sentinels.here[i] = bound(ip->wire->own, SENTINEL_PORT + i);
    sentinels.there = peer_at(ip->wire->peer, SENTINEL_PORT);
    return sentinels;
}

/* A round trip by each queue, and a third: a datagram may overtake other sockets' in its burst. */
void settle_with(struct sentinels sentinels)
{
    char byte = 0;

    for (int trip = 0; trip < 3; trip++) {
        int here = sentinels.here[trip % 2], port = SENTINEL_PORT + trip % 2;

        MUST(api.sendto(here, &byte, 1, 0, AT(ip->wire->peer, SENTINEL_PORT)));
        MUST(kernel.recv(sentinels.there, &byte, 1, 0));
        MUST(kernel.sendto(sentinels.there, &byte, 1, 0, AT(ip->wire->own, port)));
        MUST(api.recv(here, &byte, 1, 0));
    }
}

void settle(void)
{
    struct sentinels sentinels = open_sentinels();

    settle_with(sentinels);
    release(sentinels.here[0]);
    release(sentinels.here[1]);
    release(sentinels.there);
}
