/* SPDX-License-Identifier: BSD-3-Clause */
/* bind: its arguments, and who may share a port. */
#include "tests/conformance/conformance.h"

static const char *const hosts[] = {
    "0.0.0.0", "127.0.0.1", "192.0.2.1", "::", "::1", "::ffff:0.0.0.0", "::ffff:127.0.0.1",
};

static int socket_for(const char *host)
{
    return keep(MUST(api.socket(at(host, 0)->sa_family, SOCK_DGRAM, 0)));
}

CASE(arguments, BOTH)
{
    int fd = udp(), size = (int)size_at(ip->any);

    SHOW(name_of(fd));
    SHOW_EACH(api.bind(fd, NULL, n), 0, size);
    SHOW_EACH(api.bind(udp(), at(ip->any, 0), n), -1, 0, 1, 2, 15, 16, 23, 24, 28, 128, 129);
    SHOW_EACH(api.bind(udp(), as_family(n, at(ip->any, 0)), 28), AF_UNSPEC, AF_UNIX, AF_INET,
              AF_INET6);
    SHOW(api.bind(fd, as_family(AF_UNSPEC, at(ip->loopback, PORT)), size));
    SHOW(api.bind(fd, as_family(AF_UNIX, at(ip->any, PORT)), 8));
    SHOW(bind_to(fd, ip->loopback, PORT));
    SHOW(bind_to(fd, ip->loopback, PORT));
    SHOW(bind_to(fd, ip->unroutable, OTHER_PORT));
    SHOW(name_of(fd));
}

CASE(addresses, V4)
{
    static const char *const candidates[] = {
        "127.9.9.9",          "127.255.255.255", "192.0.2.1",        "192.0.2.2",
        "192.0.2.255",        "192.0.2.0",       "255.255.255.255",  "239.1.1.1",
        "2001:db8::1",        "2001:db8::2",     "fe80::ff:fe00:1",  "fe80::ff:fe00:1%eth0",
        "fe80::ff:fe00:1%lo", "fe80::9%eth0",    "ff15::1",          "ff02::1",
        "ff02::1%eth0",       "::1%eth0",        "::ffff:192.0.2.1", "::ffff:192.0.2.2",
        "::ffff:239.1.1.1",   "::ffff:0.0.0.0",
    };

    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        int fd = socket_for(candidates[i]);

        note("%s", candidates[i]);
        SHOW(bind_to(fd, candidates[i], PORT));
        SHOW(name_of(fd));
        SHOW(get_device(fd, 16));
        release(fd);
    }
}

CASE(ephemeral_ports, ALL)
{
    int fd = bound(ip->loopback, 0), sender = udp(), failing = udp(), reader = udp();

    SHOW(name_of(fd));
    SHOW(bind_to(fd, ip->loopback, PORT));
    SHOW(bind_to(udp(), ip->any, port_of(fd)));
    SHOW(put_to(sender, 1, ip->loopback, port_of(fd)));
    SHOW(name_of(sender));
    SHOW(bind_to(sender, ip->any, PORT));
    SHOW(put(failing, 1, 0));
    SHOW(name_of(failing));
    SHOW(take(reader));
    SHOW(name_of(reader));
    SHOW_EACH(bind_to(udp(), ip->any, n), 1, 65535);
}

/* For each pair of hosts: binds one socket to each, with the option set on those in `which`. */
static void try_pairs(int level, int option, int which)
{
    for (size_t i = 0; i < COUNT_OF(hosts) * COUNT_OF(hosts); i++) {
        const char *first = hosts[i / COUNT_OF(hosts)], *second = hosts[i % COUNT_OF(hosts)];
        int a = socket_for(first), b = socket_for(second);

        set(a, level, option, which & 1);
        set(b, level, option, which >> 1);
        note("%s then %s, option on %d, first=%d", first, second, which, bind_to(a, first, PORT));
        SHOW(bind_to(b, second, PORT));
        release_all();
    }
}

CASE(conflicts_with_reuseaddr, V4)
{
    for (int which = 0; which < 4; which++)
        try_pairs(SOL_SOCKET, SO_REUSEADDR, which);
}

CASE(conflicts_with_reuseport, V4)
{
    for (int which = 1; which < 4; which++)
        try_pairs(SOL_SOCKET, SO_REUSEPORT, which);
}

CASE(conflicts_with_v6only, V4)
{
    for (int which = 1; which < 4; which++)
        try_pairs(SOL_IPV6, IPV6_V6ONLY, which);
}

CASE(the_two_reuses_do_not_mix, BOTH)
{
    int first = bound_with(SO_REUSEADDR, ip->any, PORT), second = udp();

    SHOW(set(second, SOL_SOCKET, SO_REUSEPORT, 1));
    SHOW(bind_to(second, ip->any, PORT));
    SHOW(set(second, SOL_SOCKET, SO_REUSEADDR, 1));
    SHOW(set(first, SOL_SOCKET, SO_REUSEADDR, 0));
    SHOW(bind_to(second, ip->any, PORT));
    SHOW(set(first, SOL_SOCKET, SO_REUSEADDR, 1));
    SHOW(bind_to(second, ip->any, PORT));
}

CASE(conflicts_between_devices, BOTH)
{
    static const char *const devices[] = {"eth0", "lo", "eth0", ""};

    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        int fd = udp();

        SHOW(bind_device(fd, devices[i]));
        SHOW(bind_to(fd, ip->any, PORT));
    }
}

CASE(v6only, V6)
{
    int fd = udp();

    SHOW(set(fd, SOL_IPV6, IPV6_V6ONLY, 1));
    SHOW(bind_to(fd, mapped.loopback, PORT));
    SHOW(set(fd, SOL_IPV6, IPV6_V6ONLY, 1));
    SHOW(bind_to(fd, ip->any, PORT));
    SHOW(set(fd, SOL_IPV6, IPV6_V6ONLY, 0));
    SHOW(put_to(fd, 1, mapped.loopback, PORT));
    SHOW(put_to(fd, 1, ipv4.loopback, PORT));
    SHOW(connect_to(fd, mapped.loopback, PORT));
    SHOW(connect_to(fd, ipv4.loopback, PORT));
    SHOW(get(bound(ip->loopback, OTHER_PORT), SOL_IPV6, IPV6_V6ONLY));
}

static int name_in(int fd, __typeof__(api.getsockname) call, socklen_t size)
{
    int result = call(fd, memset(scratch, 0xee, 64), &size);

    note("len=%d", (int)size);
    note_bytes(scratch, 64);
    return result;
}

CASE(short_room_for_a_name, BOTH)
{
    int fd = bound(ip->loopback, PORT);

    SHOW(connect_to(fd, ip->loopback, OTHER_PORT));
    SHOW_EACH(name_in(fd, api.getsockname, n), -1, 0, 1, 4, 15, 16, 27, 28, 64);
    SHOW_EACH(name_in(fd, api.getpeername, n), -1, 0, 1, 4, 15, 16, 27, 28, 64);
    SHOW(api.getsockname(fd, NULL, &(socklen_t){16}));
    SHOW(api.getpeername(fd, NULL, &(socklen_t){16}));
    SHOW(api.getpeername(fd, (struct sockaddr *)scratch, NULL));
}
