/* SPDX-License-Identifier: BSD-3-Clause */
/* Short forms of poll, select and epoll. None of them waits. */
#include "tests/conformance/conformance.h"

static struct timespec started;

int ready_for(int fd, int events)
{
    struct pollfd entry = {fd, (short)events, -1};
    int result = api.poll(&entry, 1, 0);

    note("revents=%#x", entry.revents);
    return result;
}

int ready(int fd)
{
    return ready_for(fd, POLLIN | POLLPRI | POLLOUT | POLLRDHUP | POLLRDNORM | POLLRDBAND |
                             POLLWRNORM | POLLWRBAND);
}

int selected(int fd)
{
    fd_set sets[3];

    for (int i = 0; i < 3; i++) {
        FD_ZERO(&sets[i]);
        FD_SET(fd, &sets[i]);
    }

    int result = api.select(fd + 1, &sets[0], &sets[1], &sets[2], &(struct timeval){0});

    note("read=%d write=%d except=%d", FD_ISSET(fd, &sets[0]), FD_ISSET(fd, &sets[1]),
         FD_ISSET(fd, &sets[2]));
    return result;
}

int new_set(void)
{
    return keep(MUST(api.epoll_create1(0)));
}

int watch(int epoll, int operation, int fd, uint32_t events, uint64_t tag)
{
    return api.epoll_ctl(epoll, operation, fd, &(struct epoll_event){events, {.u64 = tag}});
}

static int by_tag(const void *left, const void *right)
{
    const struct epoll_event *a = left, *b = right;

    return (a->data.u64 > b->data.u64) - (a->data.u64 < b->data.u64);
}

int events_of(int epoll, int room)
{
    static struct epoll_event events[256];
    int count = api.epoll_wait(epoll, events, room, 0);

    if (count > 0)
        qsort(events, count, sizeof(*events), by_tag);
    for (int i = 0; i < count; i++)
        note("%llu:%#x", (unsigned long long)events[i].data.u64, events[i].events);
    return count;
}

void start_clock(void)
{
    clock_gettime(CLOCK_MONOTONIC, &started);
}

bool has_passed(int milliseconds)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec - started.tv_sec) * 1000000000 + now.tv_nsec - started.tv_nsec >=
           milliseconds * 1000000L;
}
