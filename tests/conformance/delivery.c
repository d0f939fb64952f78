/* SPDX-License-Identifier: BSD-3-Clause */
/* Which socket gets a datagram, and from what address. */
#include "tests/conformance/conformance.h"

CASE(local_destinations, V4)
{
    static const char *const targets[] = {
        "0.0.0.0",
        "127.0.0.1",
        "127.9.9.9",
        "192.0.2.1",
        "::",
        "::1",
        "2001:db8::1",
        "fe80::ff:fe00:1%eth0",
        "::ffff:127.0.0.1",
        "::ffff:192.0.2.1",
    };
    int fd = bound("::", PORT), sender = bound("::", OTHER_PORT);

    SHOW(set(fd, SOL_IP, IP_PKTINFO, 1));
    SHOW(set(fd, SOL_IPV6, IPV6_RECVPKTINFO, 1));
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        note("%s", targets[i]);
        SHOW(put_to(sender, 10, targets[i], PORT));
        SHOW(take(fd));
    }
}

/* Closes each socket that gets the datagram, so that the next best one shows. */
static void rank(int sender, int *sockets, int count)
{
    for (int round = 0; round < count; round++) {
        put_to(sender, 10, ip->wire->own, PORT);
        if (is_peers(sender))
            settle();
        for (int i = 0; i < count; i++) {
            if (sockets[i] >= 0 && take(sockets[i]) >= 0) {
                SHOW(i);
                release(sockets[i]);
                sockets[i] = -1;
            }
        }
    }
}

static void rank_all_kinds(int sender, const char *source, bool reversed)
{
    enum { WILDCARD, DUAL_STACK, SPECIFIC, ON_DEVICE, CONNECTED, ELSEWHERE, KINDS };
    const char *hosts[KINDS] = {ip->any, "::", ip->own, ip->own, ip->own, ip->loopback};
    int sockets[KINDS];

    for (int i = 0; i < KINDS; i++) {
        int kind = reversed ? KINDS - 1 - i : i;

        sockets[kind] = bound_with(SO_REUSEADDR, hosts[kind], PORT);
    }
    SHOW(bind_device(sockets[ON_DEVICE], "eth0"));
    SHOW(connect_to(sockets[CONNECTED], source, PEER_PORT));
    rank(sender, sockets, KINDS);
    release_all();
}

CASE(the_best_match_wins, BOTH)
{
    for (int reversed = 0; reversed < 2; reversed++) {
        rank_all_kinds(bound(ip->own, PEER_PORT), ip->own, reversed);
        rank_all_kinds(peer(), ip->peer, reversed);
    }
}

CASE(the_latest_of_equals_wins, ALL)
{
    int sockets[3];

    for (int i = 0; i < 3; i++)
        sockets[i] = bound_with(SO_REUSEADDR, ip->any, PORT);
    rank(udp(), sockets, 3);
}

CASE(v6only_gets_no_ipv4, V6)
{
    int fd = udp(), sender = connected(ipv4.loopback, PORT);

    SHOW(set(fd, SOL_IPV6, IPV6_V6ONLY, 1));
    SHOW(bind_to(fd, ip->any, PORT));
    SHOW(put(sender, 1, 0));
    SHOW(take(fd));
    SHOW(take(sender));
}

CASE(bound_to_a_device, ALL)
{
    int fd = bound(ip->any, PORT), local = udp(), remote = peer();

    for (int i = 0; i < 3; i++) {
        SHOW(bind_device(fd, (const char *[]){"eth0", "lo", ""}[i]));
        SHOW(put_to(local, 1, ip->loopback, PORT));
        SHOW(put_to(local, 2, ip->own, PORT));
        SHOW(put_to(remote, 3, ip->wire->own, PORT));
        settle();
        SHOW(drain(fd));
    }
    SHOW(bind_device(fd, "eth0"));
    SHOW(put_to(fd, 4, ip->peer, PEER_PORT));
    SHOW(await(remote));
}

CASE(a_flow_stays_on_one_socket, ALL)
{
    enum { MEMBERS = 3, FLOWS = 40, EACH = 4 };
    int members[MEMBERS], whole_flows = 0, used = 0;

    for (int i = 0; i < MEMBERS; i++)
        members[i] = bound_with(SO_REUSEPORT, ip->any, PORT);
    for (int flow = 0; flow < FLOWS; flow++) {
        int sender = connected(ip->loopback, PORT);

        for (int i = 0; i < EACH; i++)
            put(sender, 1 + i, 0);
        for (int i = 0; i < MEMBERS; i++) {
            int count = 0;

            while (api.recv(members[i], scratch, ROOM, MSG_DONTWAIT) > 0)
                count++;
            whole_flows += count == EACH;
            used |= (count > 0) << i;
        }
    }
    SHOW(whole_flows);
    SHOW(__builtin_popcount(used) > 1);
    SHOW(connect_to(members[1], ip->loopback, OTHER_PORT));
    SHOW(put_to(bound(ip->loopback, OTHER_PORT), 5, ip->loopback, PORT));
    SHOW_EACH(take(members[n]), 0, 1, 2);
}

CASE(sizes_over_the_wire, ALL)
{
    const int sizes[] = {0, 1, 1500 - ip->headers, 1501 - ip->headers, 9000, ip->largest};
    int fd = bound(ip->any, PORT), remote = peer();

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        SHOW(put_to(fd, sizes[i], ip->peer, PEER_PORT));
        SHOW(await(remote));
        SHOW(put_to(remote, sizes[i], ip->wire->own, PORT));
        SHOW(await(fd));
    }
}

CASE(link_local_over_the_wire, V6)
{
    int fd = bound(ip->any, PORT), remote = peer_at("fe80::ff:fe00:2%peer", PEER_PORT);

    SHOW(set(fd, SOL_IPV6, IPV6_RECVPKTINFO, 1));
    SHOW(put_to(fd, 1, "fe80::ff:fe00:2%eth0", PEER_PORT));
    SHOW(await(remote));
    SHOW(put_to(remote, 2, "fe80::ff:fe00:1%peer", PORT));
    SHOW(await(fd));
    SHOW(connect_to(fd, "fe80::ff:fe00:2%eth0", PEER_PORT));
    SHOW(get_device(fd, 16));
    SHOW(put(fd, 3, 0));
    SHOW(await(remote));
}

/* How many fit is free. That the rest are counted is not. */
CASE(overflow_is_counted, ALL)
{
    enum { SENT = 100 };
    int fd = bound(ip->any, PORT), sender = connected(ip->loopback, PORT), kept = 0, dropped = -1;
    struct control control = no_control();
    struct msghdr message = {.msg_control = control.bytes, .msg_controllen = CONTROL_ROOM};

    SHOW(set(fd, SOL_SOCKET, SO_RXQ_OVFL, 1));
    SHOW(set(fd, SOL_SOCKET, SO_RCVBUF, 4096));
    for (int i = 0; i < SENT; i++)
        MUST(put(sender, 1000, 0));
    SHOW(take(fd));
    for (kept = 1; api.recv(fd, scratch, ROOM, MSG_DONTWAIT) > 0;)
        kept++;
    SHOW(kept < SENT);
    SHOW(put(sender, 1, 0));
    SHOW(api.recvmsg(fd, &message, MSG_DONTWAIT));
    SHOW(message.msg_controllen);
    memcpy(&dropped, control.bytes + CMSG_LEN(0), sizeof(dropped));
    SHOW(kept + dropped);
}
