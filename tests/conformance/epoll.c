/* SPDX-License-Identifier: BSD-3-Clause */
/* epoll. */
#include "tests/conformance/conformance.h"

#include <sys/eventfd.h>

enum { ADD = EPOLL_CTL_ADD, MOD = EPOLL_CTL_MOD, DEL = EPOLL_CTL_DEL, ENOUGH = 16 };

static int watched(int epoll, int port, uint32_t events)
{
    int fd = bound(ip->any, port);

    MUST(watch(epoll, ADD, fd, events, port));
    return fd;
}

static void feed(int port)
{
    int fd = udp();

    MUST(put_to(fd, 1, ip->loopback, port));
    release(fd);
}

/* The second look shows whether an event stays. */
static int two_looks(int epoll)
{
    events_of(epoll, ENOUGH);
    note("then");
    return events_of(epoll, ENOUGH);
}

CASE(arguments, V4)
{
    int epoll = new_set(), fd = udp(), file = keep(open("/dev/null", O_RDONLY));

    SHOW_EACH(opened(api.epoll_create(n)), -1, 0, 1);
    SHOW(opened(api.epoll_create1(1)));
    SHOW_EACH(api.fcntl(keep(api.epoll_create1(n)), F_GETFD), 0, EPOLL_CLOEXEC);
    SHOW_EACH(watch(epoll, n, fd, EPOLLOUT, 1), MOD, DEL, 0, ADD, ADD, MOD, UNKNOWN);
    SHOW_EACH(api.epoll_ctl(epoll, n, fd, NULL), ADD, MOD, DEL, DEL);
    SHOW(watch(epoll, ADD, -1, EPOLLIN, 1));
    SHOW(watch(epoll, ADD, epoll, EPOLLIN, 1));
    SHOW(watch(epoll, ADD, file, EPOLLIN, 1));
    SHOW(watch(-1, ADD, fd, EPOLLIN, 1));
    SHOW(watch(file, ADD, fd, EPOLLIN, 1));
    SHOW(watch(udp(), ADD, fd, EPOLLIN, 1));
    SHOW_EACH(events_of(epoll, n), -1, 0, INT_MAX);
    SHOW(events_of(fd, 1));
    SHOW(events_of(-1, 1));
    SHOW(watch(epoll, ADD, fd, EPOLLEXCLUSIVE | EPOLLONESHOT, 1));
    SHOW_EACH(watch(epoll, n, fd, EPOLLEXCLUSIVE | EPOLLOUT, UINT64_MAX), ADD, MOD);
    SHOW(watch(epoll, MOD, fd, EPOLLOUT, 1));
    SHOW(api.epoll_wait(epoll, NULL, 1, 0));
    SHOW(events_of(epoll, 1));
}

CASE(level_edge_and_one_shot, V4)
{
    static const uint32_t modes[] = {0, EPOLLET, EPOLLONESHOT, EPOLLET | EPOLLONESHOT};

    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        int epoll = new_set(), fd = watched(epoll, PORT, EPOLLIN | modes[i]);

        note("mode=%#x", modes[i]);
        SHOW(two_looks(epoll));
        feed(PORT);
        SHOW(two_looks(epoll));
        feed(PORT);
        SHOW(two_looks(epoll));
        SHOW(take(fd));
        SHOW(two_looks(epoll));
        SHOW_EACH(watch(epoll, n, fd, EPOLLIN | modes[i], 7), ADD, MOD);
        SHOW(two_looks(epoll));
        feed(PORT);
        SHOW(drain(fd));
        SHOW(two_looks(epoll));
        SHOW(watch(epoll, MOD, fd, EPOLLIN | EPOLLOUT | modes[i], 8));
        SHOW(two_looks(epoll));
        feed(PORT);
        SHOW(two_looks(epoll));
        SHOW(watch(epoll, DEL, fd, 0, 0));
        SHOW(two_looks(epoll));
        release_all();
    }
}

CASE(errors_and_hangups, BOTH)
{
    static const uint32_t masks[] = {0, EPOLLET, EPOLLONESHOT, EPOLLIN | EPOLLRDHUP | EPOLLET};

    for (size_t i = 0; i < COUNT_OF(masks); i++) {
        int epoll = new_set(), fd = watched(epoll, PORT, masks[i]);

        SHOW(connect_to(fd, ip->loopback, CLOSED_PORT));
        SHOW(put(fd, 1, 0));
        SHOW(two_looks(epoll));
        SHOW(take(fd));
        SHOW(two_looks(epoll));
        SHOW_EACH(api.shutdown(fd, n) ?: two_looks(epoll), SHUT_RD, SHUT_WR);
        release_all();
    }
}

/* Linux wakes a socket's writers whenever it frees a datagram that the socket has sent. */
CASE(a_send_is_an_edge_for_writing, V4)
{
    int epoll = new_set(), fd = watched(epoll, PORT, EPOLLOUT | EPOLLET);

    bound(ip->any, OTHER_PORT);
    SHOW(two_looks(epoll));
    SHOW(put_to(fd, 1, ip->loopback, OTHER_PORT));
    SHOW(two_looks(epoll));
}

CASE(members_are_reported_round_robin, V4)
{
    int epoll = new_set();

    for (int i = 0; i < 5; i++)
        watched(epoll, PORT + i, EPOLLIN);
    for (int i = 0; i < 5; i++)
        feed(PORT + i * 2 % 5);
    SHOW_EACH(events_of(epoll, n), 2, 2, 2, 1, 3, 5);
}

CASE(neither_kind_starves, V4)
{
    int epoll = new_set(), seen = 0;
    struct epoll_event event = {0};

    for (int i = 0; i < 6; i += 2) {
        MUST(watch(epoll, ADD, udp(), EPOLLOUT, i));
        MUST(watch(epoll, ADD, keep(eventfd(1, 0)), EPOLLIN, i + 1));
    }
    SHOW(events_of(epoll, ENOUGH));
    for (int i = 0; i < 200 && api.epoll_wait(epoll, &event, 1, 0) == 1; i++)
        seen |= 1 << event.data.u64;
    SHOW(seen);
}

CASE(with_the_kernels_descriptors, V4)
{
    int epoll = new_set(), counter = keep(eventfd(0, 0)), ends[2];

    MUST(pipe(ends));
    watched(epoll, PORT, EPOLLIN);
    SHOW_EACH(watch(epoll, n, counter, EPOLLIN | EPOLLET, 1), MOD, ADD, ADD);
    SHOW(watch(epoll, ADD, keep(ends[0]), EPOLLIN, 2));
    SHOW(eventfd_write(counter, 1));
    SHOW(two_looks(epoll));
    feed(PORT);
    SHOW(api.write(keep(ends[1]), "x", 1));
    SHOW(two_looks(epoll));
    SHOW(release(ends[1]));
    SHOW(two_looks(epoll));
    SHOW(release(ends[0]));
    SHOW(two_looks(epoll));
}

CASE(closed_and_duplicated_members, V4)
{
    int epoll = new_set(), fd = watched(epoll, PORT, EPOLLIN), copy = keep(api.dup(fd));

    feed(PORT);
    SHOW_EACH(watch(epoll, n, copy, EPOLLIN, 1), DEL, ADD);
    SHOW(two_looks(epoll));
    SHOW(watch(epoll, DEL, copy, 0, 0));
    SHOW(release(fd));
    SHOW(watch(epoll, DEL, fd, 0, 0));
    SHOW(two_looks(epoll));
    SHOW(keep(api.dup2(udp(), fd)) == fd);
    SHOW_EACH(watch(epoll, n, fd, EPOLLOUT, 2), MOD, ADD);
    SHOW(two_looks(epoll));
    SHOW(release(copy));
    SHOW(two_looks(epoll));
}

CASE(several_and_duplicated_sets, V4)
{
    int first = new_set(), second = new_set(), copy = keep(api.dup(first));
    int fd = watched(first, PORT, EPOLLIN | EPOLLET);

    SHOW(watch(second, ADD, fd, EPOLLIN | EPOLLET, 2));
    feed(PORT);
    SHOW(two_looks(copy));
    SHOW(two_looks(first));
    SHOW(two_looks(second));
    SHOW(release(first));
    SHOW(release(second));
    feed(PORT);
    SHOW(two_looks(copy));
}

CASE(nested_sets, V4)
{
    int outer = new_set(), on_edge = new_set(), inner = new_set(), counter = keep(eventfd(0, 0));
    int fd = watched(inner, PORT, EPOLLIN);

    SHOW(watch(inner, ADD, counter, EPOLLIN, 3));
    SHOW(watch(outer, ADD, inner, EPOLLIN | EPOLLOUT, 1));
    SHOW(watch(on_edge, ADD, inner, EPOLLIN | EPOLLET, 2));
    SHOW(watch(inner, ADD, outer, EPOLLIN, 4));
    for (int step = 0; step < 4; step++) {
        if (step < 2)
            feed(PORT);
        else
            SHOW(step == 2 ? drain(fd) : eventfd_write(counter, 1));
        SHOW(ready(inner));
        SHOW(selected(outer));
        SHOW(two_looks(outer));
        SHOW(two_looks(on_edge));
        SHOW(two_looks(inner));
    }
}
