/* SPDX-License-Identifier: BSD-3-Clause */
/* The sending calls: arguments, flags, corking and segmentation. */
#include "tests/conformance/conformance.h"

CASE(addresses, ALL)
{
    int receiver = bound(ip->any, PORT), fd = udp();

    SHOW_EACH(api.sendto(fd, payload(), 1, 0, at(ip->loopback, PORT), n), -1, 0, 1, 2, 15, 16, 23,
              24, 128, 129);
    SHOW_EACH(api.sendto(fd, payload(), 2, 0, as_family(n, at(ip->loopback, PORT)), 28), AF_UNSPEC,
              AF_UNIX);
    SHOW(api.sendto(fd, payload(), 3, 0, NULL, 28));
    SHOW(put_to(fd, 4, ip->loopback, 0));
    SHOW(put_to(fd, 5, ip->unroutable, PORT));
    SHOW(put_to(fd, 6, ipv4.loopback, PORT));
    SHOW(put_to(fd, 7, ipv6.loopback, PORT));
    SHOW(drain(receiver));
    SHOW(connect_to(fd, ip->loopback, PORT));
    SHOW(api.sendto(fd, payload(), 8, 0, NULL, 28));
    SHOW(api.sendto(fd, payload(), 9, 0, at(ip->loopback, PORT), 0));
    SHOW(api.sendto(fd, payload(), 10, 0, as_family(AF_UNSPEC, at(ip->any, 0)), 28));
    SHOW(drain(receiver));
}

CASE(sizes, ALL)
{
    int receiver = bound(ip->any, PORT), fd = connected(ip->loopback, PORT);

    SHOW_EACH(put(fd, n, 0), 0, ip->largest, ip->largest + 1, 65535, 65536, ROOM);
    SHOW_EACH(api.send(fd, NULL, n, 0), 0, 1);
    SHOW(drain(receiver));
}

CASE(order_of_errors, ALL)
{
    int fd = udp();

    SHOW_EACH(put(fd, n, 0), 65530, 65536);
    SHOW_EACH(put(fd, n, MSG_OOB), 1, 65536);
    SHOW_EACH(put_to(fd, n, ip->unroutable, PORT), 65530, 65536);
    SHOW_EACH(put_to(fd, n, ip->loopback, 0), 65530, 65536);
    SHOW(api.sendto(fd, NULL, 1, 0, AT(ip->unroutable, PORT)));
    SHOW(api.sendto(fd, NULL, 65530, 0, AT(ip->loopback, PORT)));
    SHOW(put_with(fd, 1, ip->unroutable, PORT, int_message(ip->level, ip->ttl_message, 256)));
    SHOW(put_with(fd, 1, NULL, 0, int_message(ip->level, ip->ttl_message, 256)));
}

CASE(flags, ALL)
{
    int receiver = bound(ip->any, PORT), fd = connected(ip->loopback, PORT);

    SHOW_EACH(put(fd, 1, n), MSG_OOB, MSG_DONTWAIT, MSG_NOSIGNAL, MSG_CONFIRM, MSG_EOR, MSG_PEEK,
              MSG_TRUNC, MSG_WAITALL, MSG_ERRQUEUE, MSG_DONTROUTE);
    SHOW(drain(receiver));
}

CASE(vectors, BOTH)
{
    static struct iovec many[IOV_MAX + 1];
    int receiver = bound(ip->any, PORT), fd = connected(ip->loopback, PORT);
    struct iovec parts[] = {{payload(), 3}, {NULL, 0}, {payload(), 3000}, {NULL, 1}};

    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = (struct iovec){payload(), 1};
    SHOW_EACH(api.sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = n}, 0), 0, 3, 4);
    SHOW_EACH(api.sendmsg(fd, &(struct msghdr){.msg_iov = many, .msg_iovlen = n}, 0), 1024, 1025);
    SHOW(api.sendmsg(fd, &(struct msghdr){.msg_iovlen = 1}, 0));
    SHOW(api.sendmsg(fd, NULL, 0));
    SHOW(drain(receiver));
    SHOW_EACH(api.writev(fd, parts, n), -1, 0, 3, 4);
    SHOW_EACH(api.writev(fd, many, n), 1024, 1025);
    SHOW(api.writev(fd, &parts[1], 1));
    SHOW(api.writev(fd, NULL, 1));
    SHOW(api.writev(fd, &(struct iovec){scratch, SIZE_MAX}, 1));
    SHOW_EACH(api.write(fd, payload(), n), 0, 5, ROOM);
    SHOW(api.write(udp(), payload(), 1));
    SHOW(drain(receiver));
    SHOW_EACH(api.sendmsg(fd, &(struct msghdr){at(ip->own, PORT), n, parts, 1, NULL, 0, 0}, 0), -1,
              0, 8, 128, 129);
    SHOW(drain(receiver));
}

CASE(more, ALL)
{
    int first = bound(ip->any, PORT), second = bound(ip->any, OTHER_PORT), fd = udp();

    SHOW(put_flags(fd, 10, MSG_MORE, ip->loopback, PORT));
    SHOW(put(fd, 3000, MSG_MORE));
    SHOW(take(first));
    SHOW(put_to(fd, 30, ip->loopback, OTHER_PORT));
    SHOW(drain(first));
    SHOW(drain(second));
    SHOW(put_flags(fd, 0, MSG_MORE, ip->loopback, PORT));
    SHOW(put(fd, 0, 0));
    SHOW(drain(first));
    SHOW(put_flags(fd, 40000, MSG_MORE, ip->loopback, PORT));
    SHOW(put(fd, 40000, MSG_MORE));
    SHOW(put_to(fd, 1, ip->loopback, PORT));
    SHOW(drain(first));
    SHOW(put_flags(fd, 10, MSG_MORE, ip->loopback, PORT));
    SHOW(release(fd));
    SHOW(drain(first));
}

CASE(cork, ALL)
{
    int remote = peer(), fd = connected(ip->peer, PEER_PORT);

    SHOW(set(fd, SOL_UDP, UDP_CORK, 1));
    SHOW_EACH(put(fd, n, 0), 1, 1000, 2001);
    settle();
    SHOW(take(remote));
    SHOW(set(fd, SOL_UDP, UDP_CORK, 0));
    SHOW(await(remote));
    SHOW(put(fd, 5, MSG_MORE));
    SHOW(set(fd, SOL_UDP, UDP_CORK, 0));
    SHOW(await(remote));
}

static int count_datagrams(int fd)
{
    int count = 0;

    while (api.recv(fd, scratch, ROOM, MSG_DONTWAIT) >= 0)
        count++;
    return count;
}

CASE(segments, ALL)
{
    int receiver = bound(ip->any, PORT), fd = connected(ip->loopback, PORT);

    SHOW(set(fd, SOL_UDP, UDP_SEGMENT, 100));
    SHOW_EACH(put(fd, n, 0), 0, 99, 100, 101, 300);
    SHOW(drain(receiver));
    SHOW_EACH(put_with(fd, 250, NULL, 0, segment_message(n)), 0, 200, 65000);
    SHOW(put_with(fd, 250, NULL, 0, int_message(SOL_UDP, UDP_SEGMENT, 100)));
    SHOW(put_with(fd, 250, NULL, 0, int_message(SOL_UDP, UNKNOWN, 100)));
    SHOW(drain(receiver));
    SHOW(put(fd, 150, MSG_MORE));
    SHOW(put(fd, 100, 0));
    SHOW(drain(receiver));
    SHOW_EACH(put_with(fd, n, NULL, 0, segment_message(1)), 64, 129);
    SHOW(count_datagrams(receiver));
    SHOW(put_with(fd, ip->largest + 1, NULL, 0, segment_message(1000)));
}

CASE(segments_over_the_wire, ALL)
{
    int remote = peer(), fd = connected(ip->peer, PEER_PORT), full = 1500 - ip->headers;

    SHOW_EACH(put_with(fd, 4000, NULL, 0, segment_message(n)), full, full + 1);
    SHOW(put_with(fd, 100, NULL, 0, segment_message(full + 1)));
    SHOW(put_with(fd, 60001, NULL, 0, segment_message(1200)));
    settle();
    SHOW(drain(remote));
}

CASE(local_segments_reach_gro_whole, ALL)
{
    int receiver = bound(ip->any, PORT), fd = connected(ip->loopback, PORT);

    SHOW(set(receiver, SOL_UDP, UDP_GRO, 1));
    SHOW(set(receiver, ip->level, ip->recv_ttl, 1));
    SHOW(set(receiver, SOL_SOCKET, SO_TIMESTAMP, 1));
    SHOW_EACH(put_with(fd, n, NULL, 0, segment_message(1000)), 2500, 1000, 999, 60000, 2000);
    SHOW(queued(receiver));
    SHOW(take_with(receiver, MSG_PEEK, 1500, 0));
    SHOW_EACH(take_with(receiver, 0, n, CONTROL_ROOM), ROOM, ROOM, ROOM, ROOM);
    SHOW(set(receiver, SOL_UDP, UDP_GRO, 0));
    SHOW(put_with(fd, 1500, NULL, 0, segment_message(1000)));
    SHOW(drain(receiver));
}

CASE(dontroute_keeps_to_the_link, V4 | MAPPED)
{
    const char *beyond = ip == &ipv4 ? "198.51.100.1" : "::ffff:198.51.100.1";
    int fd = udp(), remote = peer();

    SHOW_EACH(put_flags(fd, 1, n, beyond, PEER_PORT), 0, MSG_DONTROUTE, 0);
    SHOW(put_flags(fd, 2, MSG_DONTROUTE, ip->peer, PEER_PORT));
    SHOW(await(remote));
    SHOW(put_flags(fd, 3, MSG_DONTROUTE, ip->loopback, CLOSED_PORT));
}
