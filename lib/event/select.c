/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_select() and udpdk_pselect(). */
#include "lib/event/poll.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <udpdk/udpdk.h>

enum { SET_COUNT = 3, WORD_BITS = sizeof(long) * CHAR_BIT };

/* What puts a descriptor in each of the three sets. */
static const short events_for[SET_COUNT] = {
    POLLIN | POLLRDNORM | POLLRDBAND | POLLHUP | POLLERR,
    POLLOUT | POLLWRNORM | POLLWRBAND | POLLERR,
    POLLPRI,
};

/* The sets are read as words, since they may be longer than FD_SETSIZE. */
struct selection {
    struct list_wait list;
    int end;
    unsigned long *sets[SET_COUNT];
};

static bool is_in(const unsigned long *set, int fd)
{
    return set && (set[fd / WORD_BITS] >> (fd % WORD_BITS)) & 1;
}

static short events_asked(const struct selection *selection, int fd)
{
    int events = 0;

    for (int i = 0; i < SET_COUNT; i++)
        events |= is_in(selection->sets[i], fd) ? events_for[i] : 0;
    return (short)events;
}

static void fill(struct list_wait *list, struct pollfd *room)
{
    const struct selection *selection = container_of(list, struct selection, list);

    list->fds = room;
    for (int fd = 0; fd < selection->end && room < list->fds + list->count; fd++)
        if (events_asked(selection, fd))
            *room++ = (struct pollfd){fd, events_asked(selection, fd), 0};
}

/* Returns how many bits are set, or -EBADF and leaves the sets as they are. */
static int write_back(const struct selection *selection)
{
    const struct list_wait *list = &selection->list;
    int count = 0;

    for (nfds_t n = 0; n < list->count; n++)
        if (list->fds[n].revents & POLLNVAL)
            return -EBADF;
    for (int i = 0; i < SET_COUNT; i++) {
        unsigned long *set = selection->sets[i];

        for (nfds_t n = 0; n < list->count; n++) {
            int fd = list->fds[n].fd;

            if (is_in(set, fd) && (list->fds[n].revents & events_for[i]))
                count++;
            else if (set)
                set[fd / WORD_BITS] &= ~(1UL << (fd % WORD_BITS));
        }
        if (set && selection->end % WORD_BITS)
            set[selection->end / WORD_BITS] &= (1UL << (selection->end % WORD_BITS)) - 1;
    }
    return count;
}

/* Programs pass their limit of descriptors with a plain fd_set, since Linux stops at its table. */
static int clamp_to_fd_table(int end)
{
    FILE *status = end > FD_SETSIZE ? fopen("/proc/thread-self/status", "rce") : NULL;
    char line[128];

    if (!status)
        return end;
    while (fgets(line, sizeof(line), status))
        if (strncmp(line, "FDSize:", strlen("FDSize:")) == 0)
            end = RTE_MIN(end, (int)strtol(line + strlen("FDSize:"), NULL, 10));
    fclose(status);
    return end;
}

/* Returns whether any descriptor is ours, or a negative errno. */
static int scan_sets(struct selection *selection, int end, fd_set *reading, fd_set *writing,
                     fd_set *excepting)
{
    *selection = (struct selection){
        .list = {.fill = fill, .always = POLLNVAL},
        .end = clamp_to_fd_table(end),
        .sets = {(unsigned long *)reading, (unsigned long *)writing, (unsigned long *)excepting},
    };
    for (int fd = 0; fd < selection->end; fd++) {
        int result = events_asked(selection, fd) ? list_include(&selection->list, fd) : 1;

        if (result < 0)
            return result;
        selection->list.count += result == 0;
    }
    return selection->list.has_sockets || selection->list.has_sets;
}

static int wait_for(struct selection *selection, int64_t timeout_ns, const sigset_t *mask)
{
    struct call call;

    if (timeout_ns < 0)
        return (int)public_result(timeout_ns);
    pthread_testcancel();
    if (!call_begin_on_instance(&call))
        return -1;

    int result = list_wait(&call, &selection->list, timeout_ns, mask);

    /* Within the call: a signal handler that runs at its end may reuse the entries' room. */
    return (int)call_end(&call, result < 0 ? result : write_back(selection));
}

int udpdk_pselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds,
                  const struct timespec *timeout, const sigset_t *sigmask)
{
    struct selection selection;
    int ours = scan_sets(&selection, nfds, readfds, writefds, exceptfds);

    if (ours == 0)
        return pselect(nfds, readfds, writefds, exceptfds, timeout, sigmask);
    return wait_for(&selection, ours < 0 ? ours : timeout_from_timespec(timeout), sigmask);
}

static int64_t timeout_from_timeval(const struct timeval *time)
{
    if (time->tv_sec < 0 || time->tv_usec < 0)
        return -EINVAL;
    return timeout_from_timespec(
        &(struct timespec){RTE_MIN(time->tv_sec, (time_t)UINT32_MAX) + time->tv_usec / US_PER_S,
                           time->tv_usec % US_PER_S * NS_PER_US});
}

int udpdk_select(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds,
                 struct timeval *timeout)
{
    struct selection selection;
    int ours = scan_sets(&selection, nfds, readfds, writefds, exceptfds);

    if (ours == 0)
        return select(nfds, readfds, writefds, exceptfds, timeout);

    int64_t timeout_ns = ours < 0 ? ours : timeout ? timeout_from_timeval(timeout) : WAIT_FOREVER;
    bool counts_down = timeout && timeout_ns > 0 && timeout_ns != WAIT_FOREVER;
    uint64_t deadline_ns = counts_down ? clock_monotonic_ns() + (uint64_t)timeout_ns : 0;
    int result = wait_for(&selection, timeout_ns, NULL);

    if (counts_down) {
        uint64_t now_ns = RTE_MIN(clock_monotonic_ns(), deadline_ns);
        struct timespec left = timespec_from_ns(deadline_ns - now_ns);

        *timeout = (struct timeval){left.tv_sec, left.tv_nsec / NS_PER_US};
    }
    return result;
}
