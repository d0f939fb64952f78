/* SPDX-License-Identifier: BSD-3-Clause */
/* connect, its undoing, and shutdown. */
#include "tests/conformance/conformance.h"

static void show_names(int fd)
{
    SHOW(name_of(fd));
    SHOW(peer_of(fd));
}

CASE(arguments, BOTH)
{
    int fd = udp();

    SHOW_EACH(api.connect(fd, NULL, n), 0, 28);
    SHOW_EACH(api.connect(udp(), at(ip->loopback, PORT), n), -1, 0, 1, 2, 15, 16, 23, 24, 128, 129);
    SHOW_EACH(api.connect(udp(), as_family(AF_UNSPEC, at(ip->any, 0)), n), 1, 2, 16);
    SHOW_EACH(api.connect(udp(), as_family(n, at(ip->any, PORT)), 28), AF_UNIX, AF_INET, AF_INET6);
    show_names(fd);
    SHOW(connect_to(fd, ip->unroutable, PORT));
    show_names(fd);
    SHOW(connect_to(fd, ip->loopback, 0));
    show_names(fd);
    SHOW(put(fd, 1, 0));
}

CASE(chooses_a_source, BOTH)
{
    static const char *const targets[] = {
        "0.0.0.0",
        "127.0.0.1",
        "127.9.9.9",
        "192.0.2.1",
        "192.0.2.2",
        "192.0.2.255",
        "255.255.255.255",
        "239.1.1.1",
        "::",
        "::1",
        "2001:db8::1",
        "2001:db8::2",
        "fe80::ff:fe00:2",
        "fe80::ff:fe00:2%eth0",
        "ff15::1",
        "ff02::1",
        "ff02::1%eth0",
        "::ffff:0.0.0.0",
        "::ffff:127.0.0.1",
        "::ffff:192.0.2.2",
        "::ffff:192.0.2.255",
    };

    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        int fd = udp();

        note("%s", targets[i]);
        SHOW(connect_to(fd, targets[i], PORT));
        show_names(fd);
    }
}

CASE(again_and_undone, ALL)
{
    const char *hosts[] = {NULL, ip->any, ip->any, ip->own, ip->own};

    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        int fd = hosts[i] ? bound(hosts[i], i % 2 ? PORT : 0) : udp();

        SHOW(connect_to(fd, ip->peer, PEER_PORT));
        show_names(fd);

        int port = port_of(fd);

        SHOW(connect_to(fd, ip->loopback, OTHER_PORT));
        show_names(fd);
        SHOW(port_of(fd) == port);
        SHOW(connect_to(fd, ip->unroutable, PORT));
        show_names(fd);
        SHOW(disconnect(fd));
        show_names(fd);
        SHOW(bind_to(fd, ip->any, OTHER_PORT));
        SHOW(put(fd, 1, 0));
        release(fd);
    }
}

CASE(a_loopback_source_cannot_leave, V4 | MAPPED)
{
    int fd = connected(ip->loopback, PORT);

    SHOW(put_to(fd, 1, ip->peer, PEER_PORT));
    SHOW(connect_to(fd, ip->peer, PEER_PORT));
    show_names(fd);
    SHOW(disconnect(fd));
    SHOW(connect_to(fd, ip->peer, PEER_PORT));
    show_names(fd);
}

CASE(across_families, V6)
{
    const char *hosts[] = {ipv6.any, ipv6.loopback, mapped.loopback, "::ffff:0.0.0.0"};
    const char *targets[] = {ipv6.loopback, mapped.loopback, ipv4.loopback, ipv6.any};

    for (size_t i = 0; i < 16; i++) {
        int receiver = bound(ip->any, OTHER_PORT), fd = bound(hosts[i / 4], PORT);

        note("%s to %s", hosts[i / 4], targets[i % 4]);
        SHOW(put_to(fd, 1, targets[i % 4], OTHER_PORT));
        SHOW(connect_to(fd, targets[i % 4], OTHER_PORT));
        show_names(fd);
        SHOW(drain(receiver));
        release_all();
    }
}

CASE(filters_what_arrives_later, ALL)
{
    int fd = bound(ip->any, PORT), chosen = bound(ip->loopback, OTHER_PORT), other = udp();

    SHOW(put_to(other, 1, ip->loopback, PORT));
    SHOW(connect_to(fd, ip->loopback, OTHER_PORT));
    SHOW(put_to(other, 2, ip->loopback, PORT));
    SHOW(put_to(chosen, 3, ip->loopback, PORT));
    SHOW(put_to(chosen, 4, ip->own, PORT));
    SHOW(drain(fd));
    SHOW(put_to(fd, 5, ip->loopback, port_of(other)));
    SHOW(take(other));
    SHOW(disconnect(fd));
    SHOW(put_to(other, 6, ip->own, PORT));
    SHOW(drain(fd));
}

CASE(undoing_forgets_the_device, BOTH)
{
    int fd = udp();

    SHOW(bind_device(fd, "eth0"));
    SHOW(connect_to(fd, ip->peer, PEER_PORT));
    SHOW(disconnect(fd));
    SHOW(get_device(fd, 16));
}

static void try_shutdown(int how, bool is_connected)
{
    int fd = bound(ip->any, PORT), other = bound(ip->loopback, OTHER_PORT);

    if (is_connected)
        SHOW(connect_to(fd, ip->loopback, OTHER_PORT));
    SHOW(put_to(other, 1, ip->loopback, PORT));
    note("how=%d", how);
    SHOW(api.shutdown(fd, how));
    SHOW(ready(fd));
    SHOW(put_to(other, 2, ip->loopback, PORT));
    SHOW(drain(fd));
    SHOW(ready(fd));
    SHOW(selected(fd));
    if (how != SHUT_WR)
        SHOW(api.recv(fd, scratch, 1, 0));
    SHOW(put_flags(fd, 3, MSG_NOSIGNAL, ip->loopback, OTHER_PORT));
    SHOW(put_to(fd, 4, ip->loopback, OTHER_PORT));
    SHOW(put_to(fd, 5, ip->unroutable, OTHER_PORT));
    SHOW(api.write(fd, payload(), 6));
    SHOW(drain(other));
    SHOW(disconnect(fd));
    SHOW(ready(fd));
    release_all();
}

/* A SIGPIPE would end the program. UDP raises none. */
CASE(shutting_down, ALL)
{
    SHOW_EACH(api.shutdown(udp(), n), -1, 3);
    for (int how = SHUT_RD; how <= SHUT_RDWR; how++) {
        try_shutdown(how, false);
        try_shutdown(how, true);
    }
}
