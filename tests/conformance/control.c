/* SPDX-License-Identifier: BSD-3-Clause */
/* Control messages, received and sent, and the options that set header fields. */
#include "tests/conformance/conformance.h"

static int reporting(int fd, const struct family *family)
{
    MUST(set(fd, family->level, family->recv_ttl, 1));
    MUST(set(fd, family->level, family->recv_tos, 1));
    MUST(set(fd, family->level, family->recv_pktinfo, 1));
    return fd;
}

static int reporting_everything(void)
{
    int fd = reporting(bound(ip->any, PORT), &ipv4);

    MUST(set(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1));
    return ip->domain == AF_INET6 ? reporting(fd, &ipv6) : fd;
}

CASE(received, ALL)
{
    int fd = reporting_everything(), remote = peer(), local = udp();

    SHOW(set(remote, ip->level, ip->ttl, 7));
    SHOW(set(remote, ip->level, ip->tos, 0xb9));
    for (size_t size = 10; size < 5000; size += 4000) {
        SHOW(put_to(remote, size, ip->wire->own, PORT));
        SHOW(await(fd));
    }
    SHOW(put_to(local, 1, ip->loopback, PORT));
    SHOW(put_to(local, 2, ip->own, PORT));
    SHOW(drain(fd));
}

CASE(asked_for_after_arrival, ALL)
{
    int fd = bound(ip->any, PORT);

    SHOW(put_to(udp(), 1, ip->loopback, PORT));
    SHOW(set(fd, ip->level, ip->recv_ttl, 1));
    SHOW(set(fd, ip->level, ip->recv_tos, 1));
    SHOW(set(fd, SOL_SOCKET, SO_TIMESTAMP, 1));
    SHOW(take(fd));
}

CASE(every_short_length, ALL)
{
    int fd = reporting_everything();
    struct msghdr roomless = {.msg_controllen = 100};

    SHOW(put_to(udp(), 1, ip->loopback, PORT));
    for (size_t size = 0; size <= 160; size++) {
        note("room=%zu", size);
        SHOW(take_with(fd, MSG_PEEK, 1, size));
    }
    SHOW(api.recvmsg(fd, &roomless, MSG_DONTWAIT));
    SHOW(roomless.msg_flags);
    SHOW(roomless.msg_controllen);
}

static void send_with_fields(int receiver, const char *host, int port)
{
    int fd = connected(host, port), tos = 0x22;
    struct control ttl = int_message(ip->level, ip->ttl_message, 3);

    SHOW(put(fd, 1, 0));
    SHOW(set(fd, ip->level, ip->ttl, 200));
    SHOW(set(fd, ip->level, ip->tos, 0x2b));
    SHOW_EACH(put(fd, n, 0), 2, 4000);
    SHOW(put_with(fd, 3, NULL, 0, add_message(ttl, ip->level, ip->tos, &tos, sizeof(tos))));
    SHOW_EACH(put_with(fd, 4, NULL, 0, int_message(ip->level, ip->ttl_message, n)), -2, -1, 0, 1,
              255, 256);
    SHOW_EACH(put_with(fd, 5, NULL, 0, int_message(ip->level, ip->tos, n)), -2, -1, 0, 255, 256);
    SHOW_EACH(put_with(fd, 6, NULL, 0, add_message(ttl, ip->level, ip->tos, (char[8]){8}, n)), 0, 1,
              2, 8);
    SHOW(put_with(fd, 7, NULL, 0, add_message(ttl, ip->level, ip->ttl_message, "\1", 1)));
    SHOW(put_with(fd, 8, NULL, 0, add_message(ttl, ip->level, ip->ttl_message, &tos, 4)));
    SHOW(put(fd, 9, 0));
    settle();
    while (SHOW(take(receiver)) >= 0)
        continue;
}

CASE(header_fields_locally, ALL)
{
    send_with_fields(reporting(bound(ip->wire->any, PORT), ip), ip->loopback, PORT);
}

CASE(header_fields_over_the_wire, ALL)
{
    send_with_fields(reporting(peer(), ip), ip->peer, PEER_PORT);
}

CASE(pktinfo_chooses_the_source, ALL)
{
    const char *sources[] = {ip->any, ip->own, ip->loopback, ip->peer, ip->wire->own, "127.0.0.9"};
    int receiver = bound(ip->any, PORT), remote = peer(), fd = bound(ip->any, OTHER_PORT);

    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        note("%s", sources[i]);
        SHOW(put_with(fd, 1, ip->loopback, PORT, pktinfo_message(sources[i], 0)));
        SHOW(take(receiver));
    }
    SHOW(put_with(fd, 2, ip->peer, PEER_PORT, pktinfo_message(ip->own, eth0())));
    SHOW(await(remote));
    SHOW(put_with(fd, 3, ip->peer, PEER_PORT, pktinfo_message(ip->wire->any, eth0())));
    SHOW(await(remote));
    SHOW(put_with(fd, 4, ip->peer, PEER_PORT, pktinfo_message(ip->own, UNKNOWN)));
    SHOW(put_with(fd, 5, ip->own, PORT, pktinfo_message(ip->own, eth0())));
    SHOW(take(receiver));
}

static ssize_t put_misshapen(int fd, size_t message_size, size_t control_size)
{
    struct control control = int_message(ip->level, ip->ttl_message, 9);

    memcpy(control.bytes, &message_size, sizeof(message_size));
    control.size = control_size;
    return put_with(fd, 1, NULL, 0, control);
}

CASE(malformed_and_foreign, ALL)
{
    int receiver = reporting(bound(ip->any, PORT), ip), fd = connected(ip->loopback, PORT);
    int pktinfo = ip == &ipv6 ? IPV6_PKTINFO : IP_PKTINFO;

    SHOW_EACH(put_misshapen(fd, n, 24), -1, 0, 15, 16, 19, 20, 21, 25);
    SHOW_EACH(put_misshapen(fd, 20, n), 1, 15, 16, 19, 20, 39, 40);
    SHOW(api.sendmsg(fd, &(struct msghdr){.msg_controllen = 24}, 0));
    SHOW_EACH(put_with(fd, 2, NULL, 0, int_message(n, UNKNOWN, 1)), SOL_SOCKET, SOL_IP, SOL_IPV6,
              IPPROTO_TCP, UNKNOWN);
    SHOW(put_with(fd, 3, NULL, 0, int_message(SOL_IP, IP_TTL, 9)));
    SHOW(put_with(fd, 4, NULL, 0, int_message(SOL_IPV6, IPV6_HOPLIMIT, 9)));
    SHOW_EACH(
        put_with(fd, 5, NULL, 0, add_message(no_control(), ip->level, pktinfo, (char[24]){0}, n)),
        11, 12, 19, 20, 24);
    SHOW_EACH(put_with(fd, 6, NULL, 0, int_message(SOL_IPV6, IPV6_DONTFRAG, n)), -1, 0, 1, 2);
    while (SHOW(take(receiver)) >= 0)
        continue;
}
