/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiving calls: arguments, flags and timeouts. */
#include "tests/conformance/conformance.h"

static int loaded(int datagrams, size_t size)
{
    int fd = bound(ip->any, PORT), sender = bound(ip->loopback, OTHER_PORT);

    MUST(api.fcntl(fd, F_SETFL, O_NONBLOCK));
    while (datagrams--)
        MUST(put_to(sender, size, ip->loopback, PORT));
    return fd;
}

CASE(truncation_and_peeking, ALL)
{
    int fd = loaded(9, 3000);

    SHOW_EACH(take_with(fd, MSG_PEEK, n, 0), 0, 1, 2999, 3000, 3001);
    SHOW_EACH(take_with(fd, MSG_PEEK | MSG_TRUNC, n, 0), 0, 2999, 3001);
    SHOW_EACH(take_with(fd, 0, n, 0), 0, 2999, 3000);
    SHOW_EACH(take_with(fd, MSG_TRUNC, n, 0), 0, 2999, 3001);
    SHOW(api.recv(fd, NULL, 0, MSG_TRUNC));
    SHOW(drain(fd));
    SHOW(take_with(fd, MSG_PEEK, 1, 0));
}

CASE(flags, BOTH)
{
    int fd = loaded(8, 10);

    SHOW_EACH(take_with(fd, n, 20, 0), MSG_OOB, MSG_WAITALL, MSG_ERRQUEUE, MSG_NOSIGNAL, MSG_MORE,
              MSG_CMSG_CLOEXEC, MSG_CTRUNC, MSG_EOR);
    SHOW(drain(fd));
    SHOW(api.recv(udp(), scratch, 1, MSG_ERRQUEUE));
}

CASE(empty_datagrams, BOTH)
{
    int fd = loaded(3, 0);

    SHOW(ready(fd));
    SHOW(take_with(fd, MSG_PEEK, 0, 0));
    SHOW(api.read(fd, scratch, 1));
    SHOW(drain(fd));
}

static ssize_t source_in(int fd, socklen_t size, bool by_message)
{
    char from[64];
    struct msghdr message = {.msg_name = memset(from, 0xee, sizeof(from)), .msg_namelen = size};
    ssize_t result = by_message ? api.recvmsg(fd, &message, 0)
                                : api.recvfrom(fd, scratch, 9, 0, message.msg_name, &size);

    note("len=%d", (int)(by_message ? message.msg_namelen : size));
    note_bytes(from, sizeof(from));
    return result;
}

CASE(short_room_for_the_source, ALL)
{
    int fd = loaded(18, 5);
    struct msghdr nameless = {.msg_namelen = 77};

    SHOW_EACH(source_in(fd, n, false), -1, 0, 1, 8, 16, 27, 64);
    SHOW_EACH(source_in(fd, n, true), -1, 0, 1, 8, 16, 27, 64);
    SHOW(api.recvfrom(fd, scratch, 9, 0, NULL, &(socklen_t){16}));
    SHOW(api.recvmsg(fd, &nameless, 0));
    SHOW(nameless.msg_namelen);
    SHOW(drain(fd));
}

CASE(null_buffers, BOTH)
{
    int fd = loaded(4, 5);

    SHOW(api.recv(fd, NULL, 5, MSG_PEEK));
    SHOW(api.recv(fd, NULL, 5, 0));
    SHOW(api.recvmsg(fd, NULL, 0));
    SHOW(api.recvmsg(fd, &(struct msghdr){.msg_iovlen = 1}, 0));
    SHOW(drain(fd));
    SHOW(api.recv(fd, NULL, 5, 0));
}

CASE(vectors, BOTH)
{
    static struct iovec many[IOV_MAX + 1];
    struct iovec parts[] = {{scratch, 3}, {NULL, 0}, {scratch + 3, 2500}, {scratch + 2503, 900}};
    int fd = loaded(12, 3000);

    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = (struct iovec){scratch + i, 1};
    SHOW_EACH(scratched(api.read(fd, scratch, n)), 0, 1, ROOM);
    SHOW_EACH(scratched(api.readv(fd, parts, n)), -1, 0, 3, 4);
    SHOW_EACH(scratched(api.readv(fd, many, n)), 1024, 1025);
    SHOW(api.readv(fd, &parts[1], 1));
    SHOW_EACH(scratched(api.recvmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = n}, 0)), 0,
              3, 4);
    SHOW_EACH(scratched(api.recvmsg(fd, &(struct msghdr){.msg_iov = many, .msg_iovlen = n}, 0)),
              1024, 1025);
    SHOW(drain(fd));
    SHOW(api.read(fd, scratch, 0));
}

CASE(timeout, V4)
{
    int fd = udp();

    SHOW(set_timeout(fd, SO_RCVTIMEO, 0, 20000));
    start_clock();
    SHOW(api.recv(fd, scratch, 1, 0));
    SHOW(has_passed(10)); /* the kernel counts ticks, and may be one short */
    SHOW(api.read(fd, scratch, 1));
    SHOW(set_timeout(fd, SO_RCVTIMEO, -1, 0));
    SHOW(api.recv(fd, scratch, 1, 0));
}

CASE(after_shutdown, BOTH)
{
    int fd = connected(ip->loopback, PORT);

    SHOW(api.shutdown(fd, SHUT_RD));
    SHOW(source_in(fd, 64, false));
    SHOW(source_in(fd, 64, true));
    SHOW(api.read(fd, scratch, 1));
    SHOW(take(fd));
}
