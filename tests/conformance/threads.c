/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocked calls: what wakes them, and what signals and cancellation do to them. */
#include "tests/asleep.h"
#include "tests/conformance/conformance.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>

enum call { RECV, RECVMSG, RECVMMSG, READ, POLL, PPOLL, SELECT, PSELECT, EPOLL, EPOLL_P, KINDS };

static const char *const call_names[KINDS] = {
    "recv",  "recvmsg", "recvmmsg", "read",       "poll",
    "ppoll", "select",  "pselect",  "epoll_wait", "epoll_pwait",
};

/* Holds the call's arguments too: cancellation would leave ASan's marks around any on the stack. */
struct waiter {
    pthread_t thread;
    enum call call;
    int fd, other, epoll, error;
    const sigset_t *mask;
    long result;
    _Atomic pid_t id;
    atomic_bool done;
    char data[16];
    struct iovec part;
    struct mmsghdr message;
    struct pollfd entries[2];
    struct epoll_event event;
    fd_set reading;
};

static atomic_int handled;

/* The calls that wait for several descriptors also wait for `other`, an eventfd. */
static void prepare(struct waiter *w, enum call call, int fd)
{
    *w = (struct waiter){.call = call, .fd = fd, .other = keep(eventfd(0, 0)), .epoll = new_set()};
    w->part = (struct iovec){w->data, sizeof(w->data)};
    w->message.msg_hdr = (struct msghdr){.msg_iov = &w->part, .msg_iovlen = 1};
    for (int i = 0; i < 2; i++) {
        w->entries[i] = (struct pollfd){i ? w->other : fd, POLLIN, 0};
        FD_SET(w->entries[i].fd, &w->reading);
        MUST(watch(w->epoll, EPOLL_CTL_ADD, w->entries[i].fd, EPOLLIN, i));
    }
}

static long make_call(struct waiter *w)
{
    switch (w->call) {
    case RECV:
        return api.recv(w->fd, w->data, sizeof(w->data), 0);
    case RECVMSG:
        return api.recvmsg(w->fd, &w->message.msg_hdr, 0);
    case RECVMMSG:
        return api.recvmmsg(w->fd, &w->message, 1, 0, NULL);
    case READ:
        return api.read(w->fd, w->data, sizeof(w->data));
    case POLL:
        return api.poll(w->entries, 2, -1);
    case PPOLL:
        return api.ppoll(w->entries, 2, NULL, w->mask);
    case SELECT:
        return api.select(FD_SETSIZE, &w->reading, NULL, NULL, NULL);
    case PSELECT:
        return api.pselect(FD_SETSIZE, &w->reading, NULL, NULL, NULL, w->mask);
    case EPOLL:
        return api.epoll_wait(w->epoll, &w->event, 1, -1);
    default:
        return api.epoll_pwait(w->epoll, &w->event, 1, -1, w->mask);
    }
}

static void *run(void *argument)
{
    struct waiter *w = argument;

    w->id = gettid();
    w->result = make_call(w);
    w->error = errno;
    w->done = true;
    return NULL;
}

/* Waits until the call has returned or sleeps. Several looks tell that from a wait for a lock. */
static bool is_blocked(struct waiter *w)
{
    for (int seen = 0; seen < 3 && !w->done;) {
        usleep(400);
        seen = w->id && is_asleep(w->id) ? seen + 1 : 0;
    }
    return !w->done;
}

static void launch(struct waiter *w)
{
    MUST(-pthread_create(&w->thread, NULL, run, w));
    if (!is_blocked(w))
        note("never blocked");
}

static void start(struct waiter *w, enum call call, int fd)
{
    prepare(w, call, fd);
    launch(w);
}

static long finish(struct waiter *w)
{
    void *status;

    pthread_join(w->thread, &status);
    note("%s%s", call_names[w->call], status == PTHREAD_CANCELED ? " cancelled" : "");
    if (w->result > 0 && w->call >= POLL)
        note("events=%#x", w->entries[0].revents | w->event.events);
    errno = w->error;
    return w->result;
}

static void count_signal(int number)
{
    (void)number;
    handled++;
}

static void handle(int number, int flags)
{
    MUST(sigaction(number, &(struct sigaction){.sa_handler = count_signal, .sa_flags = flags},
                   NULL));
}

/* Signals the thread, and then ends its call with a datagram if the signal has not. */
static long interrupt(struct waiter *w)
{
    handled = 0;
    pthread_kill(w->thread, SIGUSR1);
    while (!handled)
        usleep(100);
    if (is_blocked(w))
        MUST(put_to(udp(), 5, ip->loopback, PORT));
    return finish(w);
}

CASE(what_wakes_a_call, V4)
{
    struct waiter w;

    for (enum call call = 0; call < KINDS; call++) {
        int fd = bound(ip->any, PORT);

        start(&w, call, fd);
        MUST(put_to(udp(), 1, ip->loopback, PORT));
        SHOW(finish(&w));
        SHOW(drain(fd));
        start(&w, call, fd);
        MUST(put_to(peer(), 2, ip->own, PORT));
        SHOW(finish(&w));
        SHOW(drain(fd));
        if (call >= POLL) {
            start(&w, call, fd);
            MUST(eventfd_write(w.other, 1));
            SHOW(finish(&w));
        }
        MUST(connect_to(fd, ip->loopback, CLOSED_PORT));
        start(&w, call, fd);
        MUST(put(fd, 3, 0));
        SHOW(finish(&w));
        SHOW(take(fd));
        start(&w, call, fd);
        MUST(api.shutdown(fd, SHUT_RD));
        SHOW(finish(&w));
        release_all();
    }
}

CASE(a_new_member_wakes_a_set, V4)
{
    struct waiter w;

    start(&w, EPOLL, udp());
    SHOW(watch(w.epoll, EPOLL_CTL_ADD, udp(), EPOLLOUT, 9));
    SHOW(finish(&w));
    start(&w, EPOLL, udp());
    SHOW(watch(w.epoll, EPOLL_CTL_MOD, w.fd, EPOLLOUT, 9));
    SHOW(finish(&w));
}

CASE(close_leaves_a_reader_blocked, V4)
{
    int fd = bound(ip->any, PORT), sender = udp(), successor = udp();
    struct waiter w;

    start(&w, RECV, fd);
    SHOW(release(fd));
    SHOW(is_blocked(&w));
    SHOW(take(fd));
    SHOW(bind_to(successor, ip->any, PORT));
    SHOW(put_to(sender, 7, ip->loopback, PORT));
    SHOW(finish(&w));
    SHOW(bind_to(successor, ip->any, PORT));
}

CASE(several_readers, V4)
{
    int fd = bound(ip->any, PORT), sender = connected(ip->loopback, PORT);
    struct waiter readers[3];

    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 3; i++)
            start(&readers[i], RECV, fd);
        if (round == 0)
            SHOW_EACH(put(sender, n, 0), 4, 4, 4);
        else
            SHOW(api.shutdown(fd, SHUT_RDWR));
        SHOW_EACH(finish(&readers[n]), 0, 1, 2);
    }
}

static void interrupt_each_call(int flags, int other_handlers_flags, long timeout)
{
    struct waiter w;

    handle(SIGUSR1, flags);
    handle(SIGUSR2, other_handlers_flags);
    for (enum call call = 0; call < KINDS; call++) {
        int fd = bound(ip->any, PORT);

        MUST(set_timeout(fd, SO_RCVTIMEO, timeout, 0));
        start(&w, call, fd);
        SHOW(interrupt(&w));
        release_all();
    }
    signal(SIGUSR1, SIG_DFL);
    signal(SIGUSR2, SIG_DFL);
}

CASE(a_signal_interrupts, V4)
{
    interrupt_each_call(0, SA_RESTART, 0);
}

/* TSan defers a handler until the call returns, which a restarted call never does. */
#ifndef __SANITIZE_THREAD__
CASE(restart, V4)
{
    interrupt_each_call(SA_RESTART, SA_RESTART, 0);
}

CASE(restart_beside_a_handler_without, V4)
{
    interrupt_each_call(SA_RESTART, 0, 0);
}
#endif

CASE(no_restart_with_a_timeout, V4)
{
    interrupt_each_call(SA_RESTART, SA_RESTART, 60);
}

CASE(signal_masks, V4)
{
    sigset_t none, user, now;
    struct waiter w;

    sigemptyset(&none);
    sigemptyset(&user);
    sigaddset(&user, SIGUSR1);
    handle(SIGUSR1, 0);
    for (enum call call = PPOLL; call < KINDS; call += 2) {
        int fd = bound(ip->any, PORT);

        handled = 0;
        prepare(&w, call, fd);
        w.mask = &user;
        launch(&w);
        pthread_kill(w.thread, SIGUSR1);
        SHOW(is_blocked(&w) && !handled);
        SHOW(put_to(fd, 1, ip->loopback, PORT));
        SHOW(finish(&w));
        SHOW(handled);
        pthread_sigmask(SIG_BLOCK, &user, NULL);
        raise(SIGUSR1);
        for (int i = 0; i < 2; i++) {
            prepare(&w, call, fd);
            w.mask = &none;
            SHOW(make_call(&w));
            SHOW(handled);
            SHOW(drain(fd));
        }
        pthread_sigmask(SIG_UNBLOCK, &user, &now);
        SHOW(sigismember(&now, SIGUSR1));
        release_all();
    }
    signal(SIGUSR1, SIG_DFL);
}

CASE(cancellation_leaves_nothing_behind, V4)
{
    struct waiter w;

    for (enum call call = 0; call < KINDS; call++) {
        int fd = bound(ip->any, PORT);

        start(&w, call, fd);
        pthread_cancel(w.thread);
        SHOW(finish(&w));
        SHOW(put_to(fd, 1, ip->loopback, PORT));
        SHOW(events_of(w.epoll, 2));
        SHOW(take(fd));
        SHOW(release(fd));
        SHOW(bind_to(udp(), ip->any, PORT));
        release_all();
    }
}
