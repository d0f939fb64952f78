/* SPDX-License-Identifier: BSD-3-Clause */
/* poll and select. */
#include "tests/conformance/conformance.h"

#include <sys/eventfd.h>

static int poll_all(struct pollfd *entries, nfds_t count, int timeout)
{
    int result = api.poll(entries, count, timeout);

    for (nfds_t i = 0; i < count; i++)
        note("%#x", entries[i].revents);
    return result;
}

CASE(only_what_is_asked_for, BOTH)
{
    int fd = bound(ip->any, PORT);

    SHOW(ready(udp()));
    SHOW_EACH(ready_for(fd, n), 0, POLLIN, POLLOUT, POLLWRBAND);
    SHOW(put_to(fd, 1, ip->loopback, PORT));
    SHOW_EACH(ready_for(fd, n), 0, POLLIN, POLLRDNORM, POLLPRI, POLLOUT, POLLRDHUP, -1);
    SHOW(selected(fd));
    SHOW(take(fd));
    SHOW(selected(fd));
    SHOW(api.shutdown(fd, SHUT_RDWR));
    SHOW_EACH(ready_for(fd, n), 0, POLLIN, POLLRDHUP);
}

CASE(mixed_descriptors, V4)
{
    int fd = bound(ip->any, PORT), counter = keep(eventfd(0, 0)), ends[2];

    MUST(pipe(ends));

    struct pollfd entries[] = {
        {fd, POLLIN, -1}, {counter, POLLIN, -1},       {-1, POLLIN, -1},
        {fd, POLLIN, -1}, {keep(ends[0]), POLLIN, -1}, {999, POLLIN, -1},
    };

    SHOW(poll_all(entries, 5, 0));
    SHOW(poll_all(entries, 6, -1));
    SHOW(eventfd_write(counter, 1));
    SHOW(poll_all(entries, 5, -1));
    SHOW(put_to(fd, 1, ip->loopback, PORT));
    SHOW(poll_all(entries, 5, -1));
    SHOW(close(ends[1]));
    SHOW(poll_all(entries, 6, -1));
}

CASE(select_counts_bits, V4)
{
    int fd = bound(ip->any, PORT), idle = udp(), counter = keep(eventfd(1, 0));
    fd_set reading, writing;

    FD_ZERO(&reading);
    FD_SET(fd, &reading);
    FD_SET(idle, &reading);
    FD_SET(counter, &reading);
    writing = reading;
    SHOW(put_to(fd, 1, ip->loopback, PORT));
    SHOW(api.select(FD_SETSIZE, &reading, &writing, NULL, NULL));
    SHOW(FD_ISSET(fd, &reading) * 100 + FD_ISSET(idle, &reading) * 10 +
         FD_ISSET(counter, &reading));
    FD_CLR(counter, &reading);
    SHOW(api.select(fd, &reading, NULL, NULL, &(struct timeval){0}));
    SHOW(release(idle));
    SHOW(api.select(FD_SETSIZE, NULL, &writing, NULL, NULL));
    SHOW(FD_ISSET(idle, &writing));
}

CASE(arguments, V4)
{
    struct pollfd entry = {udp(), POLLOUT, 0};

    SHOW(api.poll(NULL, 0, 0));
    SHOW_EACH(api.ppoll(&entry, 1, &(struct timespec){0, n}, NULL), -1, 0, 1000000000);
    SHOW(api.ppoll(&entry, 1, &(struct timespec){-1, 0}, NULL));
    SHOW(api.ppoll(&entry, 1, &(struct timespec){LONG_MAX, 0}, NULL));
    SHOW(api.ppoll(&entry, 1, NULL, NULL));
    SHOW_EACH(api.select(n, NULL, NULL, NULL, &(struct timeval){0}), -1, 0, 10);
    SHOW(api.select(0, NULL, NULL, NULL, &(struct timeval){-1, 0}));
    SHOW(api.select(0, NULL, NULL, NULL, &(struct timeval){0, -1}));
    SHOW_EACH(api.pselect(0, NULL, NULL, NULL, &(struct timespec){0, n}, NULL), -1, 0, 1000000000);
}

CASE(timeouts, V4)
{
    int fd = udp(), epoll = new_set();
    struct pollfd entry = {fd, POLLIN, 0};
    struct timespec fine = {0, 5000000};
    struct timeval coarse = {0, 5000};
    struct epoll_event event;
    fd_set sockets;

    FD_ZERO(&sockets);
    FD_SET(fd, &sockets);
    SHOW(watch(epoll, EPOLL_CTL_ADD, fd, EPOLLIN, 1));
    start_clock();
    SHOW(api.poll(&entry, 1, 5) || !has_passed(5));
    start_clock();
    SHOW(api.ppoll(&entry, 1, &fine, NULL) || !has_passed(5));
    start_clock();
    SHOW(api.epoll_wait(epoll, &event, 1, 5) || !has_passed(5));
    start_clock();
    SHOW(api.select(fd + 1, &sockets, NULL, NULL, &coarse) || !has_passed(5));
    SHOW(FD_ISSET(fd, &sockets));
    SHOW(coarse.tv_usec);
    FD_SET(fd, &sockets);
    coarse = (struct timeval){0, 9900000};
    SHOW(api.select(fd + 1, NULL, &sockets, NULL, &coarse));
    SHOW(coarse.tv_sec);
    start_clock();
    SHOW(api.pselect(fd + 1, &sockets, NULL, NULL, &fine, NULL) || !has_passed(5));
    SHOW(fine.tv_nsec);
}
