/* SPDX-License-Identifier: BSD-3-Clause */
/* socket, close, dup, fcntl and ioctl, and calls on what is not a socket. */
#include "tests/conformance/conformance.h"

CASE(socket_arguments, BOTH)
{
    SHOW_EACH(opened(api.socket(n, SOCK_DGRAM, 0)), AF_UNSPEC, -1, UNKNOWN);
    SHOW_EACH(opened(api.socket(ip->domain, SOCK_DGRAM | n, 0)), 0, 0x100, 0x40000000);
    SHOW_EACH(opened(api.socket(ip->domain, SOCK_DGRAM, n)), IPPROTO_UDP, IPPROTO_TCP, -1, UNKNOWN);
    for (int i = 0; i < 4; i++) {
        int flags = (i & 1 ? SOCK_NONBLOCK : 0) | (i & 2 ? SOCK_CLOEXEC : 0);
        int fd = keep(api.socket(ip->domain, SOCK_DGRAM | flags, 0));

        SHOW_EACH(api.fcntl(fd, n), F_GETFD, F_GETFL);
    }
}

static void try_everything(int fd)
{
    struct mmsghdr batch = {0};

    SHOW(bind_to(fd, ip->any, PORT));
    SHOW(connect_to(fd, ip->loopback, PORT));
    SHOW(api.shutdown(fd, SHUT_RD));
    SHOW(name_of(fd));
    SHOW(peer_of(fd));
    SHOW(get(fd, SOL_SOCKET, SO_TYPE));
    SHOW(set(fd, SOL_SOCKET, SO_BROADCAST, 1));
    SHOW(put(fd, 1, 0));
    SHOW(put_to(fd, 1, ip->loopback, PORT));
    SHOW(put_with(fd, 1, ip->loopback, PORT, no_control()));
    SHOW(api.sendmmsg(fd, &batch, 1, 0));
    SHOW(api.recv(fd, scratch, 1, 0));
    SHOW(take(fd));
    SHOW(api.recvmmsg(fd, &batch, 1, 0, NULL));
    SHOW(api.write(fd, payload(), 1));
    SHOW(api.writev(fd, &(struct iovec){payload(), 1}, 1));
    SHOW(api.read(fd, scratch, 1));
    SHOW(api.readv(fd, &(struct iovec){scratch, 1}, 1));
    SHOW(api.fcntl(fd, F_GETFD));
    SHOW(opened(api.dup(fd)));
    SHOW(ready(fd));
}

CASE(not_a_socket, V4)
{
    int file = keep(open("/dev/null", O_RDWR)), epoll = new_set(), closed = udp();

    SHOW(release(closed));
    SHOW(api.close(closed));
    try_everything(closed);
    try_everything(-1);
    try_everything(INT_MAX);
    try_everything(file);
    try_everything(epoll);
}

CASE(reuse_forgets_the_last_owner, BOTH)
{
    int sender = udp(), fd = bound(ip->any, PORT);

    SHOW(set(fd, ip->level, ip->ttl, 9));
    SHOW(put_to(sender, 10, ip->loopback, PORT));
    SHOW(api.shutdown(fd, SHUT_RDWR));
    SHOW(release(fd));
    fd = bound(ip->any, PORT);
    SHOW(take(fd));
    SHOW(ready(fd));
    SHOW(get(fd, ip->level, ip->ttl));
}

CASE(status_flags, V4)
{
    int fd = bound(ip->any, PORT);

    SHOW(api.fcntl(fd, F_SETFL, O_NONBLOCK | O_APPEND | O_WRONLY));
    SHOW(api.fcntl(fd, F_GETFL));
    SHOW(api.recv(fd, scratch, 1, 0));
    SHOW(api.read(fd, scratch, 1));
    SHOW(api.ioctl(fd, FIONBIO, &(int){0}));
    SHOW(api.fcntl(fd, F_GETFL));
    SHOW(api.ioctl(fd, FIONBIO, &(int){7}));
    SHOW(api.fcntl(fd, F_GETFL));
    SHOW(api.recv(fd, scratch, 1, 0));
    SHOW(api.fcntl(fd, F_SETFL, 0));
    SHOW(api.fcntl(fd, F_GETFL));
    SHOW(api.fcntl(fd, F_SETFD, FD_CLOEXEC));
    SHOW(api.fcntl(fd, F_GETFD));
    SHOW(api.ioctl(fd, FIONCLEX));
    SHOW(api.fcntl(fd, F_GETFD));
    SHOW(api.ioctl(fd, FIOCLEX));
    SHOW(api.fcntl(fd, F_GETFD));
    SHOW(api.fcntl(fd, UNKNOWN));
    SHOW_EACH(api.ioctl(fd, n, NULL), FIONBIO, FIONREAD, TIOCOUTQ);
    SHOW(api.ioctl(fd, TCGETS, scratch));
}

CASE(fionread_tells_the_next_size, ALL)
{
    int fd = bound(ip->any, PORT), sender = connected(ip->loopback, PORT), unsent = -1;

    SHOW(queued(fd));
    SHOW_EACH(put(sender, n, 0), 7, 0, 9000);
    for (int i = 0; i < 4; i++) {
        SHOW(queued(fd));
        SHOW(take(fd));
    }
    SHOW(api.ioctl(sender, TIOCOUTQ, &unsent));
    SHOW(unsent);
}

CASE(duplicates_share_the_socket, V4)
{
    int fd = keep(api.socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)), copy = keep(api.dup(fd));
    int sender = connected(ip->loopback, PORT);

    SHOW(api.fcntl(copy, F_GETFD));
    SHOW(bind_to(copy, ip->any, PORT));
    SHOW(name_of(fd));
    SHOW(api.fcntl(fd, F_SETFL, O_NONBLOCK));
    SHOW(api.fcntl(copy, F_GETFL));
    SHOW_EACH(put(sender, n, 0), 1, 2);
    SHOW(take(fd));
    SHOW(release(fd));
    SHOW(take(copy));
    SHOW(bind_to(udp(), ip->any, PORT));
    SHOW(release(copy));
    SHOW(bind_to(udp(), ip->any, PORT));
}

CASE(duplicates_through_fcntl, V4)
{
    int fd = bound(ip->any, PORT);

    SHOW(keep(api.fcntl(fd, F_DUPFD, 900)));
    SHOW(keep(api.fcntl(fd, F_DUPFD_CLOEXEC, 900)));
    SHOW_EACH(api.fcntl(n, F_GETFD), 900, 901);
    SHOW_EACH(name_of(n), 900, 901);
    SHOW_EACH(api.fcntl(fd, F_DUPFD, n), -1, INT_MAX);
}

CASE(dup2_replaces_either_kind, V4)
{
    int a = bound(ip->any, PORT), b = bound(ip->any, OTHER_PORT);
    int file = keep(open("/dev/null", O_RDWR)), other_file = keep(open("/dev/null", O_RDWR));

    SHOW(api.dup2(a, a) == a);
    SHOW(api.dup3(a, a, 0));
    SHOW(api.dup3(a, b, O_NONBLOCK));
    SHOW(api.dup2(-1, b));
    SHOW_EACH(api.dup2(a, n), -1, INT_MAX);
    SHOW(name_of(b));
    SHOW(api.dup3(a, b, O_CLOEXEC) == b);
    SHOW(name_of(b));
    SHOW(api.fcntl(b, F_GETFD));
    SHOW(bind_to(udp(), ip->any, OTHER_PORT));
    SHOW(api.dup2(b, file) == file);
    SHOW(name_of(file));
    SHOW(api.fcntl(file, F_GETFD));
    SHOW(api.dup2(other_file, a) == a);
    SHOW(name_of(a));
    SHOW(api.write(a, payload(), 3));
    SHOW(keep(api.dup2(b, 910)));
    SHOW(name_of(910));
}

CASE(interface_names, V4)
{
    SHOW(lo());
    SHOW(api.if_nametoindex("nothing"));
    SHOW(api.if_indextoname(UNKNOWN, scratch) ? 0 : -1);
    SHOW(api.if_indextoname(eth0(), scratch) && strcmp(scratch, link_name()) == 0);
}
