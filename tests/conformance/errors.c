/* SPDX-License-Identifier: BSD-3-Clause */
/* ICMP errors, the error queue and the path MTU. */
#include "tests/conformance/conformance.h"

static void queue_errors(int fd, int on)
{
    MUST(set(fd, ip->level, ip->recverr, on));
    if (ip == &mapped)
        MUST(set(fd, SOL_IPV6, IPV6_RECVERR, on));
}

static int refused(int recverr)
{
    int fd = connected(ip->loopback, CLOSED_PORT);

    queue_errors(fd, recverr);
    MUST(put(fd, 10, 0));
    return fd;
}

CASE(each_call_reports_a_refusal_once, ALL)
{
    for (int recverr = 0; recverr < 2; recverr++) {
        int fd = refused(recverr);

        SHOW(ready(fd));
        SHOW(selected(fd));
        SHOW(queued(fd));
        SHOW_EACH(get(fd, SOL_SOCKET, n), SO_ERROR, SO_ERROR);
        SHOW(ready(fd));
        fd = refused(recverr);
        SHOW_EACH(take_with(fd, n, 1, 0), MSG_PEEK, 0);
        fd = refused(recverr);
        SHOW_EACH(put(fd, n, 0), ROOM, 1, 2, 3);
        fd = refused(recverr);
        SHOW(api.read(fd, scratch, 1));
        fd = refused(recverr);
        SHOW(disconnect(fd));
        SHOW(take_error(fd));
        SHOW(take(fd));
    }
}

CASE(an_error_overtakes_data, ALL)
{
    int fd = bound(ip->any, PORT), other = bound(ip->loopback, OTHER_PORT);

    SHOW(connect_to(fd, ip->loopback, OTHER_PORT));
    SHOW(put_to(other, 5, ip->loopback, PORT));
    SHOW(put_to(fd, 1, ip->loopback, CLOSED_PORT));
    SHOW(ready(fd));
    release(other);
    SHOW(put(fd, 1, 0));
    SHOW(ready(fd));
    SHOW(take(fd));
    SHOW(take(fd));
}

CASE(the_queue, ALL)
{
    int fd = bound(ip->any, PORT);

    SHOW(put_to(fd, 1, ip->loopback, CLOSED_PORT));
    SHOW(ready(fd));
    queue_errors(fd, 1);
    for (size_t size = 0; size < 4000; size += 700) {
        SHOW(put_to(fd, size, size ? ip->loopback : ip->own, CLOSED_PORT));
        SHOW(get(fd, SOL_SOCKET, SO_ERROR));
    }
    SHOW(take_error(fd));
    SHOW(get(fd, SOL_SOCKET, SO_ERROR));
    SHOW_EACH(take_with(fd, MSG_ERRQUEUE | n, 5, CONTROL_ROOM), MSG_PEEK, MSG_TRUNC);
    SHOW(take_error(fd));
    queue_errors(fd, 0);
    SHOW(ready(fd));
    SHOW(take_error(fd));
    SHOW(take(fd));
    SHOW_EACH(take_with(refused(1), MSG_ERRQUEUE, 99, n), 0, 15, 16, 24, 32, 47, 48, 59, 60);
}

CASE(other_messages_come_with_an_error, ALL)
{
    int fd = connected(ip->loopback, CLOSED_PORT);

    queue_errors(fd, 1);
    SHOW_EACH(set(fd, ip->level, n, 1), ip->recv_ttl, ip->recv_tos, ip->recv_pktinfo);
    SHOW(set(fd, SOL_SOCKET, SO_TIMESTAMP, 1));
    SHOW(put(fd, 1, 0));
    SHOW(take_error(fd));
}

CASE(which_level_a_dual_stack_socket_obeys, V6 | MAPPED)
{
    for (int i = 0; i < 2; i++) {
        int fd = udp();

        SHOW(i ? set(fd, SOL_IPV6, IPV6_RECVERR, 1) : set(fd, SOL_IP, IP_RECVERR, 1));
        SHOW(put_to(fd, 1, ip->loopback, CLOSED_PORT));
        SHOW(take_error(fd));
    }
}

CASE(refusals_over_the_wire, ALL)
{
    int fd = connected(ip->peer, CLOSED_PORT);

    SHOW(put(fd, 10, 0));
    SHOW(api.recv(fd, scratch, 1, 0));
    queue_errors(fd, 1);
    SHOW(put(fd, 3000, 0));
    SHOW(await_error(fd));
    SHOW(take_error(fd));
    SHOW(take(fd));
}

/* The whole suite draws no more of these than the six that Linux sends to one host in a burst. */
CASE(refusing_the_peer, BOTH)
{
    int remote = peer();

    SHOW(set(remote, ip->level, ip->recverr, 1));
    for (size_t size = 10; size < 2000; size += 1390) {
        SHOW(put_to(remote, size, ip->wire->own, CLOSED_PORT));
        SHOW(await_error(remote));
        SHOW(take_error(remote));
    }
}

static void store16(uint8_t *place, unsigned value)
{
    place[0] = value >> 8;
    place[1] = value;
}

static void store_host(uint8_t *place, const char *host)
{
    MUST(inet_pton(ip->wire->domain, host, place) - 1);
}

/* Has the peer complain of a datagram from our PORT to `host`'s PEER_PORT, and waits for that. */
static void complain(int type, int code, unsigned info, const char *host)
{
    enum { QUOTED = 12 };
    bool is_v6 = ip == &ipv6;
    uint8_t message[8 + 48 + QUOTED] = {type, code}, *header = message + 8;
    uint8_t *ports = header + ip->headers - 8;
    int raw = peer_socket(ip->wire->domain, SOCK_RAW, is_v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
    size_t size = 8 + ip->headers + QUOTED;
    unsigned sum = 0;

    store16(message + 4, info >> 16);
    store16(message + 6, info);
    header[0] = is_v6 ? 0x60 : 0x45;
    store16(header + (is_v6 ? 4 : 2), is_v6 ? 1460 : 1500);
    header[is_v6 ? 6 : 9] = IPPROTO_UDP;
    header[is_v6 ? 7 : 8] = 1;
    store_host(header + (is_v6 ? 8 : 12), ip->wire->own);
    store_host(header + (is_v6 ? 24 : 16), host);
    store16(ports, PORT);
    store16(ports + 2, PEER_PORT);
    store16(ports + 4, 1508 - ip->headers);
    memcpy(ports + 8, payload(), QUOTED);
    for (size_t i = 0; i < size; i += 2)
        sum += message[i] << 8 | message[i + 1];
    if (!is_v6) /* the kernel sums ICMPv6 */
        store16(message + 2, 0xffff - sum % 0xffff);
    MUST(bind_to(raw, ip->wire->peer, 0));
    MUST(kernel.sendto(raw, message, size, 0, AT(ip->wire->own, 0)));
    release(raw);
    settle();
}

static void try_complaint(int type, int code, unsigned info)
{
    for (int i = 0; i < 3; i++) {
        int fd = bound(ip->any, PORT);

        if (i != 0)
            MUST(connect_to(fd, ip->peer, PEER_PORT));
        queue_errors(fd, i == 2);
        complain(type, code, info, ip->wire->peer);
        note("icmp=%d/%d %s", type, code, (const char *[]){"plain", "connected", "recverr"}[i]);
        SHOW(get(fd, SOL_SOCKET, SO_ERROR));
        if (i == 2)
            SHOW(take_error(fd));
        release(fd);
    }
}

CASE(kinds_of_icmp, V4 | MAPPED)
{
    for (int code = 0; code <= 16; code++)
        if (code != 4)
            try_complaint(3, code, 0);
    try_complaint(4, 0, 0);
    try_complaint(11, 0, 0);
    try_complaint(11, 1, 0);
    try_complaint(12, 0, 9 << 24);
}

CASE(kinds_of_icmpv6, V6)
{
    for (int code = 0; code <= 7; code++)
        try_complaint(1, code, 0);
    try_complaint(3, 0, 0);
    try_complaint(3, 1, 0);
    try_complaint(4, 1, 6);
    try_complaint(100, 0, 0);
}

CASE(a_complaint_of_another_flow, ALL)
{
    int fd = bound(ip->any, PORT);

    queue_errors(fd, 1);
    SHOW(connect_to(fd, ip->peer, OTHER_PORT));
    complain(ip == &ipv6 ? 1 : 3, ip == &ipv6 ? 4 : 3, 0, ip->wire->peer);
    SHOW(ready(fd));
}

static void report_mtu(unsigned mtu, const char *host)
{
    complain(ip == &ipv6 ? 2 : 3, ip == &ipv6 ? 0 : 4, mtu, host);
}

/* The modes have the same numbers in both versions. */
CASE(path_mtu_in_each_mode, ALL)
{
    for (int mode = IP_PMTUDISC_DONT; mode <= IP_PMTUDISC_OMIT; mode++) {
        const char *far, *host = fresh_peer(&far);
        int fd = bound(ip->any, PORT), remote = peer_at(far, PEER_PORT);

        note("mode=%d", mode);
        SHOW(set(fd, ip->level, ip->mtu_discover, mode));
        SHOW(connect_to(fd, host, PEER_PORT));
        SHOW(get(fd, ip->level, ip->mtu));
        report_mtu(1300, far);
        SHOW(get(fd, SOL_SOCKET, SO_ERROR));
        /* Kernels differ on whether the host learns the MTU from a socket that ignores it. */
        if (mode < IP_PMTUDISC_INTERFACE)
            SHOW(get(connected(host, PEER_PORT), ip->level, ip->mtu));
        SHOW_EACH(put(fd, n - ip->headers, 0) < 0 ? -1 : await(remote), 1300, 1301, 1500, 1501);
        if (mode < IP_PMTUDISC_INTERFACE)
            SHOW(get(fd, ip->level, ip->mtu));
        release_all();
    }
}

CASE(path_mtu_only_falls, ALL)
{
    static const unsigned reported[] = {9000, 1400, 1450, 1280, 600, 100};
    const char *far, *host = fresh_peer(&far);
    int fd = bound(ip->any, PORT);

    queue_errors(fd, 1);
    SHOW(connect_to(fd, host, PEER_PORT));
    for (size_t i = 0; i < COUNT_OF(reported); i++) {
        report_mtu(reported[i], far);
        SHOW(take_error(fd));
        SHOW(get(connected(host, PEER_PORT), ip->level, ip->mtu));
    }
    SHOW(get(connected(ip->peer, PEER_PORT), ip->level, ip->mtu));
    SHOW(get(connected(ip->loopback, PORT), ip->level, ip->mtu));
    SHOW(get(connected(ip->own, PORT), ip->level, ip->mtu));
}

CASE(too_large_is_a_local_error, ALL)
{
    int remote = peer(), fd = connected(ip->peer, PEER_PORT);

    queue_errors(fd, 1);
    SHOW(set(fd, ip->level, ip->mtu_discover, IP_PMTUDISC_DO));
    SHOW_EACH(put(fd, n, 0), 1501 - ip->headers, ip->largest + 1, 1);
    SHOW(await(remote));
    SHOW(ready(fd));
    SHOW(get(fd, SOL_SOCKET, SO_ERROR));
    SHOW(take_error(fd));
    SHOW(get(fd, SOL_SOCKET, SO_ERROR));
    SHOW(take_error(fd));
    SHOW(ready(fd));
}

CASE(dontfrag_and_a_chosen_mtu, V6)
{
    int remote = peer(), fd = connected(ip->peer, PEER_PORT);

    SHOW(put_with(fd, 1453, NULL, 0, int_message(SOL_IPV6, IPV6_DONTFRAG, 1)));
    SHOW(set(fd, SOL_IPV6, IPV6_DONTFRAG, 1));
    SHOW_EACH(put(fd, n, 0), 1452, 1453);
    SHOW(put_with(fd, 1454, NULL, 0, int_message(SOL_IPV6, IPV6_DONTFRAG, 0)));
    SHOW(set(fd, SOL_IPV6, IPV6_MTU, 1300));
    SHOW(get(fd, SOL_IPV6, IPV6_MTU));
    SHOW_EACH(put(fd, n, 0), 1252, 1253);
    settle();
    SHOW(drain(remote));
}

CASE(an_error_can_be_urgent, ALL)
{
    for (int recverr = 0; recverr < 2; recverr++) {
        int fd = refused(recverr), epoll = new_set();

        SHOW(watch(epoll, EPOLL_CTL_ADD, fd, EPOLLPRI, 1));
        for (int on = 0; on < 2; on++) {
            SHOW(set(fd, SOL_SOCKET, SO_SELECT_ERR_QUEUE, 7 * on));
            SHOW(get(fd, SOL_SOCKET, SO_SELECT_ERR_QUEUE));
            SHOW(ready(fd));
            SHOW(selected(fd));
            SHOW(events_of(epoll, 1));
        }
        SHOW(get(fd, SOL_SOCKET, SO_ERROR));
        SHOW(ready(fd));
        SHOW(take_error(fd));
        SHOW(ready(fd));
        SHOW(put(fd, 1, 0));
        SHOW(ready_for(fd, POLLPRI));
        SHOW(events_of(epoll, 1));
    }
}
