/* SPDX-License-Identifier: BSD-3-Clause */
/* The arguments of the multicast options, and their states. */
#include "tests/conformance/conformance.h"

static struct in_addr v4_host(const char *text)
{
    return (struct in_addr){inet_addr(text)};
}

static int request_v4(int fd, int option, const char *group, const char *local, int index, int size)
{
    struct ip_mreqn request[2] = {{v4_host(group), v4_host(local), index}};

    return set_bytes(fd, SOL_IP, option, request, size);
}

static int request_v6(int fd, int option, const char *group, int index, int size)
{
    struct ipv6_mreq request[2] = {{.ipv6mr_interface = index}};

    MUST(inet_pton(AF_INET6, group, &request[0].ipv6mr_multiaddr) - 1);
    return set_bytes(fd, SOL_IPV6, option, request, size);
}

static int request_source(int fd, int option, const char *group, const char *local, int size)
{
    struct ip_mreq_source request[2] = {{.imr_multiaddr = v4_host(group),
                                         .imr_interface = v4_host(local),
                                         .imr_sourceaddr = v4_host(ipv4.peer)}};

    return set_bytes(fd, SOL_IP, option, request, size);
}

CASE(ipv4_requests, V4 | MAPPED)
{
    const char *group = ipv4.group, *any = ipv4.any;
    int fd = udp();

    SHOW_EACH(request_v4(udp(), IP_ADD_MEMBERSHIP, group, ipv4.own, 0, n), 0, 7, 8, 11, 12, 24);
    SHOW(set_bytes(fd, SOL_IP, IP_ADD_MEMBERSHIP, NULL, 12));
    SHOW(get(fd, SOL_IP, IP_ADD_MEMBERSHIP));
    for (int option = IP_ADD_MEMBERSHIP; option <= IP_DROP_MEMBERSHIP; option++) {
        SHOW(request_v4(fd, option, ipv4.peer, ipv4.own, 0, 12));
        SHOW(request_v4(fd, option, group, ipv4.peer, 0, 12));
        SHOW_EACH(request_v4(fd, option, group, any, n, 12), 0, UNKNOWN, lo());
        /* Not the peer: Linux would match the drop above to it, and leave eth0 joined for good. */
        SHOW(request_v4(fd, option, group, ipv4.unroutable, eth0(), 12));
        SHOW(request_v4(fd, option, group, ipv4.own, 0, 8));
    }
}

CASE(ipv6_requests, BOTH)
{
    int fd = udp();

    SHOW_EACH(request_v6(udp(), IPV6_JOIN_GROUP, ipv6.group, eth0(), n), 0, 19, 20, 40);
    SHOW(set_bytes(fd, SOL_IPV6, IPV6_JOIN_GROUP, NULL, 20));
    for (int option = IPV6_JOIN_GROUP; option <= IPV6_LEAVE_GROUP; option++) {
        SHOW(request_v6(fd, option, ipv6.peer, eth0(), 20));
        SHOW(request_v6(fd, option, mapped.group, eth0(), 20));
        SHOW_EACH(request_v6(fd, option, ipv6.group, n, 20), UNKNOWN, lo(), 0);
        SHOW(request_v6(fd, option, ipv6.group, eth0(), 20));
    }
}

CASE(ipv4_source_requests, V4)
{
    static const int options[] = {IP_DROP_SOURCE_MEMBERSHIP, IP_BLOCK_SOURCE, IP_UNBLOCK_SOURCE,
                                  IP_ADD_SOURCE_MEMBERSHIP};
    int fd = bound(ip->any, PORT), remote = peer();

    for (size_t i = 0; i < COUNT_OF(options); i++) {
        SHOW(request_source(fd, options[i], ip->peer, ip->own, 12));
        SHOW(request_source(fd, options[i], ip->group, ip->peer, 12));
        SHOW_EACH(request_source(fd, options[i], ip->group, ip->own, n), 11, 13, 12, 12);
    }
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        SHOW(put_to(remote, 1 + i, ip->group, PORT));
        settle();
        SHOW(request_source(fd, options[i], ip->group, ip->own, 12));
        SHOW(request_v4(fd, IP_ADD_MEMBERSHIP, ip->group, ip->own, 0, 12));
    }
    SHOW(drain(fd));
}

CASE(group_requests, BOTH)
{
    struct group_source_req request = {.gsr_interface = eth0()};
    int fd = udp();

    SHOW(set_bytes(fd, ip->level, MCAST_JOIN_GROUP, &request, sizeof(struct group_req)));
    memcpy(&request.gsr_group, AT(ip->group, 0));
    SHOW_EACH(set_bytes(udp(), ip->level, MCAST_JOIN_GROUP, &request, n), 0, 135, 136, 264);
    SHOW_EACH(set_bytes(fd, ip->level, MCAST_JOIN_SOURCE_GROUP, &request, n), 263, 264);
    SHOW_EACH(set_bytes(fd, n, MCAST_JOIN_GROUP, &request, 136), SOL_IP, SOL_IPV6);
    request.gsr_interface = UNKNOWN;
    SHOW_EACH(set_bytes(fd, ip->level, n, &request, 136), MCAST_JOIN_GROUP, MCAST_LEAVE_GROUP);
    SHOW(membership(fd, MCAST_JOIN_GROUP, ip->peer, NULL));
    SHOW(membership(fd, MCAST_JOIN_SOURCE_GROUP, ip->peer, ip->peer));
}

CASE(every_three_changes, BOTH)
{
    static const struct {
        const char *name;
        int option;
        bool has_source;
    } changes[] = {
        {"join", MCAST_JOIN_GROUP, false},          {"leave", MCAST_LEAVE_GROUP, false},
        {"include", MCAST_JOIN_SOURCE_GROUP, true}, {"drop", MCAST_LEAVE_SOURCE_GROUP, true},
        {"block", MCAST_BLOCK_SOURCE, true},        {"unblock", MCAST_UNBLOCK_SOURCE, true},
    };

    for (int sequence = 0; sequence < 6 * 6 * 6; sequence++) {
        int fd = udp();

        for (int i = 0, rest = sequence; i < 3; i++, rest /= 6) {
            const char *source = changes[rest % 6].has_source ? ip->peer : NULL;
            int result = membership(fd, changes[rest % 6].option, ip->group, source);

            note("%s=%s", changes[rest % 6].name, result < 0 ? strerrorname_np(errno) : "0");
        }
        SHOW(release(fd));
    }
}

CASE(the_ipv4_interface, V4 | MAPPED)
{
    int fd = udp();

    SHOW_EACH(get_bytes(fd, SOL_IP, IP_MULTICAST_IF, n), 2, 4, 12);
    SHOW_EACH(request_v4(fd, IP_MULTICAST_IF, ipv4.own, ipv4.peer, 0, n), 0, 3, 4, 8, 12);
    SHOW(get_bytes(fd, SOL_IP, IP_MULTICAST_IF, 4));
    SHOW_EACH(request_v4(fd, IP_MULTICAST_IF, ipv4.any, ipv4.any, n, 12), UNKNOWN, lo(), 0);
    SHOW(get_bytes(fd, SOL_IP, IP_MULTICAST_IF, 4));
    SHOW(bind_device(fd, "lo"));
    SHOW(multicast_on_link(fd));
}

CASE(the_ipv6_interface, V6)
{
    int fd = udp();

    SHOW(get(fd, SOL_IPV6, IPV6_MULTICAST_IF));
    SHOW_EACH(set(fd, SOL_IPV6, IPV6_MULTICAST_IF, n), 0, lo(), -1, UNKNOWN);
    SHOW(set_bytes(fd, SOL_IPV6, IPV6_MULTICAST_IF, "\1", 1));
    SHOW(get(fd, SOL_IPV6, IPV6_MULTICAST_IF));
    SHOW(bind_device(fd, "lo"));
    SHOW(multicast_on_link(fd));
}
