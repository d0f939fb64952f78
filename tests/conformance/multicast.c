/* SPDX-License-Identifier: BSD-3-Clause */
/* Who gets a multicast or a broadcast. */
#include "tests/conformance/conformance.h"

static int member(const char *host)
{
    int fd = bound_with(SO_REUSEADDR, host, PORT);

    SHOW(membership(fd, MCAST_JOIN_GROUP, ip->wire->group, NULL));
    return fd;
}

static void announce(int remote, size_t size, const char *group)
{
    MUST(put_to(remote, size, group, PORT));
    settle();
}

CASE(joining_and_leaving, ALL)
{
    const char *group = ip->wire->group;
    int remote = peer(), fd = bound(ip->any, PORT);

    SHOW(set(fd, ip->level, ip->recv_pktinfo, 1));
    announce(remote, 1, group);
    SHOW(membership(fd, MCAST_JOIN_GROUP, group, NULL));
    announce(remote, 2, group);
    announce(remote, 3, ip->wire->other_group);
    SHOW(membership(fd, MCAST_LEAVE_GROUP, group, NULL));
    announce(remote, 4, group);
    SHOW(drain(fd));
}

CASE(every_member_gets_a_copy, ALL)
{
    const int sizes[] = {0, 1400, 9000, 65000};
    int members[] = {member(ip->any), member(ip->any), member(ip->group), member(ip->own)};
    int remote = peer(), local = bound(ip->any, OTHER_PORT);

    SHOW(multicast_on_link(local));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        announce(remote, sizes[i], ip->wire->group);
        SHOW_EACH(drain(members[n]), 0, 1, 2, 3);
        SHOW(put_to(local, sizes[i], ip->group, PORT));
        SHOW_EACH(drain(members[n]), 0, 1, 2, 3);
        settle();
    }
}

CASE(bystanders, ALL)
{
    int joined = member(ip->any), remote = peer(), others[5];

    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = bound_with(SO_REUSEADDR, i == 4 ? ip->other_group : ip->any, PORT);
    SHOW(set(others[1], ip->level, ip->multicast_all, 0));
    SHOW(bind_device(others[2], "lo"));
    SHOW(connect_to(others[3], ip->peer, OTHER_PORT));
    announce(remote, 1, ip->wire->group);
    SHOW_EACH(drain(others[n]), 0, 1, 2, 3, 4);
    SHOW(release(joined));
    announce(remote, 2, ip->wire->group);
    SHOW(drain(others[0]));
}

CASE(reuseport_does_not_share_out_a_group, BOTH)
{
    int a = bound_with(SO_REUSEPORT, ip->any, PORT), b = bound_with(SO_REUSEPORT, ip->any, PORT);

    SHOW(membership(a, MCAST_JOIN_GROUP, ip->group, NULL));
    announce(peer(), 1, ip->group);
    SHOW(drain(a));
    SHOW(drain(b));
}

CASE(source_filters, BOTH)
{
    const char *second = ip == &ipv6 ? "2001:db8::3" : "192.0.2.3";
    int senders[] = {peer(), peer_at(second, PEER_PORT)};
    int including = bound_with(SO_REUSEADDR, ip->any, PORT), excluding = member(ip->any);
    const struct {
        int fd, option;
        const char *source;
    } steps[] = {
        {including, MCAST_JOIN_SOURCE_GROUP, ip->peer},
        {excluding, MCAST_BLOCK_SOURCE, ip->peer},
        {including, MCAST_JOIN_SOURCE_GROUP, second},
        {excluding, MCAST_BLOCK_SOURCE, second},
        {including, MCAST_LEAVE_SOURCE_GROUP, ip->peer},
        {excluding, MCAST_UNBLOCK_SOURCE, ip->peer},
        {excluding, MCAST_LEAVE_GROUP, NULL},
        {including, MCAST_LEAVE_SOURCE_GROUP, second},
    };

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        SHOW(membership(steps[i].fd, steps[i].option, ip->group, steps[i].source));
        announce(senders[0], 1, ip->group);
        announce(senders[1], 2, ip->group);
        SHOW(drain(including));
        SHOW(drain(excluding));
    }
}

CASE(loop_and_ttl, ALL)
{
    int here = member(ip->any), there = peer_at(ip->wire->any, PORT), fd = udp();

    SHOW(membership(there, MCAST_JOIN_GROUP, ip->wire->group, NULL));
    SHOW(set(there, ip->level, ip->recv_ttl, 1));
    SHOW_EACH(set(here, ip->level, n, 1), ip->recv_ttl, ip->recv_pktinfo);
    SHOW(multicast_on_link(fd));
    SHOW(set(fd, ip->level, ip->ttl, 99));
    SHOW(put_to(fd, 1, ip->group, PORT));
    SHOW(put_with(fd, 2, ip->group, PORT, int_message(ip->level, ip->ttl_message, 4)));
    SHOW(set(fd, ip->level, ip->multicast_ttl, 0));
    SHOW(put_to(fd, 3, ip->group, PORT));
    SHOW(set(fd, ip->level, ip->multicast_ttl, 9));
    SHOW(set(here, ip->level, ip->multicast_loop, 0));
    SHOW(put_to(fd, 4000, ip->group, PORT));
    SHOW(set(fd, ip->level, ip->multicast_loop, 0));
    SHOW(put_to(fd, 5, ip->group, PORT));
    SHOW(drain(here));
    settle();
    SHOW(drain(there));
    SHOW(drain(here));
}

CASE(ways_to_choose_the_interface, ALL)
{
    int here = member(ip->any), on_device = udp(), fd = udp();

    SHOW(put_to(udp(), 1, ip->group, PORT));
    SHOW(put_to(bound(ip->own, 0), 2, ip->group, PORT));
    SHOW(bind_device(on_device, "eth0"));
    SHOW(put_to(on_device, 3, ip->group, PORT));
    SHOW(put_with(udp(), 4, ip->group, PORT, pktinfo_message(ip->wire->any, eth0())));
    SHOW(multicast_on_link(fd));
    SHOW(connect_to(fd, ip->group, PORT));
    SHOW(name_of(fd));
    SHOW(put(fd, 5, 0));
    SHOW(multicast_on_link(here));
    SHOW(put_to(here, 6, ip->group, PORT));
    SHOW(drain(here));
}

CASE(nobody_refuses_a_multicast, BOTH)
{
    int fd = member(ip->any), remote = peer();

    SHOW(set(remote, ip->level, ip->recverr, 1));
    SHOW(set(fd, ip->level, ip->recverr, 1));
    SHOW(multicast_on_link(fd));
    SHOW(put_to(remote, 1, ip->group, CLOSED_PORT));
    SHOW(put_to(fd, 1, ip->group, CLOSED_PORT));
    settle();
    SHOW(take_error(remote));
    SHOW(take_error(fd));
}

CASE(all_hosts_need_no_join, BOTH)
{
    int fd = bound(ip->any, PORT);

    announce(peer(), 1, ip == &ipv6 ? "ff02::1%peer" : "224.0.0.1");
    SHOW(drain(fd));
}

CASE(broadcasts, V4)
{
    static const char *const targets[] = {"192.0.2.255", "255.255.255.255", "127.255.255.255"};
    static const char *const hosts[] = {"0.0.0.0", "::", "192.0.2.1", "192.0.2.255",
                                        "255.255.255.255"};
    int there = peer_at(ip->any, PORT), fd = bound(ip->own, OTHER_PORT), receivers[COUNT_OF(hosts)];

    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        receivers[i] = bound_with(SO_REUSEADDR, hosts[i], PORT);
    SHOW(set(receivers[0], SOL_IP, IP_PKTINFO, 1));
    SHOW_EACH(put_to(fd, 1, targets[n], PORT), 0, 1, 2);
    SHOW(set(fd, SOL_SOCKET, SO_BROADCAST, 1));
    SHOW_EACH(put_to(fd, 2 + n, targets[n], PORT), 0, 1, 2);
    SHOW(put_to(fd, 9000, targets[0], PORT));
    SHOW_EACH(drain(receivers[n]), 0, 1, 2, 3, 4);
    settle();
    SHOW(drain(there));
    announce(there, 5, targets[0]);
    announce(there, 9000, targets[1]);
    SHOW_EACH(drain(receivers[n]), 0, 1, 2, 3, 4);
}

CASE(broadcasts_from_an_unbound_socket, V4 | MAPPED)
{
    const char *subnet = ip == &mapped ? "::ffff:192.0.2.255" : "192.0.2.255";
    int receiver = bound(ip->any, PORT), fd = udp();

    SHOW(set(fd, SOL_SOCKET, SO_BROADCAST, 1));
    SHOW(put_to(fd, 1, "255.255.255.255", PORT));
    SHOW(bind_device(fd, "eth0"));
    SHOW(put_to(fd, 2, "255.255.255.255", PORT));
    SHOW(connect_to(fd, subnet, PORT));
    SHOW(name_of(fd));
    SHOW(put(fd, 3, 0));
    SHOW(drain(receiver));
}
