/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Learning what has come to the kernel sockets, which are all in one epoll set. A caller that spins
 * polls the set now and then, and a thread sleeps on it for those that do not.
 */
#include "lib/base/thread.h"
#include "lib/fd/ksock_poll.h"
#include "lib/kernel/kernel.h"
#include "poller/base/unix_socket.h"
#include "poller/engine/datapath.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What libc's epoll_wait() calls, and a seccomp filter therefore allows. */
#ifdef SYS_epoll_wait
#define SYS_EPOLL_WAIT SYS_epoll_wait
#else
#define SYS_EPOLL_WAIT SYS_epoll_pwait
#endif

/* Between the polls of callers that spin, each of which is a system call. */
enum { POLL_GAP_US = 8 };

static struct {
    int set;
    int stop;
    pthread_t thread;
    _Atomic bool is_polling; /* events may have left the set, and not reached their sockets */
} monitor = {.set = -1, .stop = -1};

static int control_set(int operation, struct socket *socket, uint32_t more)
{
    struct epoll_event event = {EPOLLIN | EPOLLET | more, {.ptr = socket}};

    return kernel_result(epoll_ctl(monitor.set, operation, socket->ksock.fd, &event));
}

static void take_event(struct engine *engine, struct socket *socket, uint32_t events)
{
    struct sock *sock = socket->sock;
    struct ksock *ksock = &socket->ksock;
    uint32_t news = (events & EPOLLIN ? EVENTS_READABLE : 0) | (events & EPOLLERR);

    if (events & EPOLLOUT) {
        control_set(EPOLL_CTL_MOD, socket, 0);
        atomic_store(&ksock->is_full, false);
        notify_sent(engine, sock);
        engine->wake_bits |= sock->tx.wake_bit;
    }
    if (!news || !ksock_is_in_step(socket))
        return;
    notify_before(engine, sock, news);
    /* The count comes first: after it, no reader that polled too early can clear the flags. */
    if (!(atomic_fetch_add(&ksock->pending, KSOCK_EVENT_COUNT) & KSOCK_DATA) && (events & EPOLLIN))
        store_relaxed(&ksock->next_at, sock_rx_taken(sock) + sock_rx_length(sock));
    atomic_fetch_or(&ksock->pending, (events & EPOLLIN ? KSOCK_DATA : 0) |
                                         (events & EPOLLERR ? KSOCK_POLLERR | KSOCK_ERROR : 0));
    if (events & EPOLLERR) {
        path_outdate(&engine->shared->paths); /* it may be about an MTU */
        engine->wake_bits |= sock->tx.wake_bit;
    }
    notify_after(engine, sock, news);
    engine->wake_bits |= sock->rx.wake_bit;
}

/* Events leave the set only under the first engine's lock, so whoever has polled has missed none.
 */
static void poll_and_unlock(struct engine *engine)
{
    struct epoll_event events[BURST];
    int rounds = 0;
    int count;

    store_release(&ksock_poller.due_at, engine->now + ticks_from_us(POLL_GAP_US));
    atomic_store(&monitor.is_polling, true);
    do {
        count = (int)syscall(SYS_EPOLL_WAIT, monitor.set, events, BURST, 0, NULL, 0L);
        for (int i = 0; i < count; i++)
            take_event(engine, events[i].data.ptr, events[i].events);
    } while (count == BURST && ++rounds < MAX_SOCKETS / BURST);
    atomic_store(&monitor.is_polling, false);
    engine_unlock(engine);
}

static void try_poll(struct engine *engine, uint64_t now)
{
    if (engine_try_lock(engine->shared->engines[0], now))
        poll_and_unlock(engine->shared->engines[0]);
}

static void catch_up(struct engine *engine)
{
    bool has_events = kernel_poll_now(&(struct pollfd){monitor.set, POLLIN, 0}, 1) > 0;

    engine = engine->shared->engines[0];
    store_release(&ksock_poller.due_at, clock_now() + ticks_from_us(POLL_GAP_US));
    if ((has_events || atomic_load(&monitor.is_polling)) && engine_lock_one(engine) == 0)
        poll_and_unlock(engine);
}

static void *poll_for_sleepers(void *engine)
{
    struct pollfd fds[] = {{monitor.stop, POLLIN, 0}, {monitor.set, POLLIN, 0}};

    pthread_setname_np(pthread_self(), "udpdk-ksocks");
    for (poll(fds, 2, -1); !fds[0].revents && engine_lock_one(engine) == 0; poll(fds, 2, -1))
        poll_and_unlock(engine);
    return NULL;
}

static void close_descriptors(void)
{
    descriptor_close_hidden(&monitor.set);
    descriptor_close_hidden(&monitor.stop);
}

static int start(const struct shared *shared)
{
    monitor.set = descriptor_move_to_hiding(epoll_create1(EPOLL_CLOEXEC));
    monitor.stop = descriptor_move_to_hiding(eventfd(0, EFD_CLOEXEC));
    ksock_poller.try_poll = try_poll;
    ksock_poller.catch_up = catch_up;

    int result = RTE_MIN(monitor.set, monitor.stop);

    if (result >= 0)
        result = thread_start(&monitor.thread, poll_for_sleepers, shared->engines[0]);
    if (result < 0)
        close_descriptors();
    return result;
}

int ksock_monitor_add(struct socket *socket)
{
    int result = monitor.set < 0 ? start(socket->engine->shared) : 0;

    if (result < 0)
        return result;
    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;
    result = control_set(EPOLL_CTL_ADD, socket, 0);
    store_release(&ksock_poller.due_at, 0);
    engine_unlock(socket->engine);
    return result;
}

void ksock_monitor_remove(struct socket *socket)
{
    bool locked = engine_lock(socket->engine) == 0;

    control_set(EPOLL_CTL_DEL, socket, 0);
    if (locked)
        poll_and_unlock(socket->engine);
}

void ksock_monitor_await_room(struct socket *socket)
{
    struct engine *first = socket->engine->shared->engines[0];

    if (engine_lock_one(first) == 0) {
        atomic_store(&socket->ksock.is_full, true);
        control_set(EPOLL_CTL_MOD, socket, EPOLLOUT);
        engine_unlock(first);
    }
}

void ksock_monitor_stop(void)
{
    if (monitor.set < 0)
        return;
    doorbell_ring(monitor.stop);
    pthread_join(monitor.thread, NULL);
    store_relaxed(&ksock_poller.due_at, KSOCK_POLL_NEVER);
    close_descriptors();
}
