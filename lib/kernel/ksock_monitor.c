/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/kernel/ksock_monitor.h"

#include "lib/base/thread.h"
#include "lib/socket/socket.h"
#include "poller/base/compiler.h"
#include "poller/base/unix_socket.h"
#include "poller/shm/notify.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Between the looks of callers that spin, each of which is a system call. */
enum { LOOK_GAP_US = 8 };

_Atomic uint64_t ksock_monitor_due_at = UINT64_MAX;

static struct ksock_monitor {
    int set;
    int stop;
    pthread_t thread;
    _Atomic bool is_looking; /* events may have left the set, and not reached their sockets */
} ksock_monitor = {.set = -1, .stop = -1};

static int epitem(int operation, struct socket *socket, uint32_t more)
{
    struct epoll_event event = {EPOLLIN | EPOLLET | more, {.ptr = socket}};

    return epoll_ctl(ksock_monitor.set, operation, socket->ksock.fd, &event) < 0 ? -errno : 0;
}

static void take_event(struct engine *engine, struct socket *socket, uint32_t events)
{
    struct sock *sock = socket->sock;
    struct ksock *ksock = &socket->ksock;
    uint32_t news = (events & EPOLLIN ? EVENTS_READABLE : 0) | (events & EPOLLERR);

    if (events & EPOLLOUT) {
        epitem(EPOLL_CTL_MOD, socket, 0);
        atomic_store(&ksock->is_full, false);
        notify_sent(engine, sock);
        engine->wake_bits |= sock->tx.wake_bit;
    }
    if (!news || load_relaxed(&ksock->is_apart))
        return;
    notify_before(engine, sock, news);
    if ((events & EPOLLIN) && !latch_is_set(&ksock->has_data))
        store_relaxed(&ksock->turn_at, sock_rx_taken(sock) + sock_rx_length(sock));
    if (events & EPOLLIN)
        atomic_fetch_add(&ksock->has_data.sets, 1);
    if (events & EPOLLERR) {
        atomic_fetch_add(&ksock->has_errors.sets, 1);
        atomic_compare_exchange_strong(&sock->error, &(int){0}, ERROR_IN_KSOCK);
        path_outdate(&engine->shared->paths); /* it may be about an MTU */
        engine->wake_bits |= sock->tx.wake_bit;
    }
    notify_after(engine, sock, news);
    engine->wake_bits |= sock->rx.wake_bit;
}

void ksock_monitor_look(struct engine *engine)
{
    struct epoll_event events[BURST];
    int rounds = 0;
    int count;

    store_release(&ksock_monitor_due_at, engine->now + ticks_from_us(LOOK_GAP_US));
    atomic_store(&ksock_monitor.is_looking, true);
    do {
        count = (int)syscall(SYS_epoll_pwait, ksock_monitor.set, events, BURST, 0, NULL, 0L);
        for (int i = 0; i < count; i++)
            take_event(engine, events[i].data.ptr, events[i].events);
    } while (count == BURST && ++rounds < MAX_SOCKETS / BURST);
    atomic_store(&ksock_monitor.is_looking, false);
}

NOINLINE void ksock_monitor_look_if_needed(struct engine *engine)
{
    bool has_events = kernel_poll_now(&(struct pollfd){ksock_monitor.set, POLLIN, 0}, 1) > 0;

    store_release(&ksock_monitor_due_at, clock_now() + ticks_from_us(LOOK_GAP_US));
    if ((has_events || atomic_load(&ksock_monitor.is_looking)) && engine_lock(engine)) {
        ksock_monitor_look(engine);
        engine_unlock(engine);
    }
}

NOINLINE void ksock_monitor_try_to_look(struct engine *engine, uint64_t now)
{
    engine = engine->shared->engines[0];
    if (engine_try_lock(engine, now)) {
        ksock_monitor_look(engine);
        engine_unlock(engine);
    }
}

/* It takes events only under the engine's lock, so whoever has looked has missed none. */
static void *look_for_sleepers(void *engine)
{
    struct pollfd fds[] = {{ksock_monitor.stop, POLLIN, 0}, {ksock_monitor.set, POLLIN, 0}};

    pthread_setname_np(pthread_self(), "udpdk-twins");
    for (poll(fds, 2, -1); !fds[0].revents && engine_lock(engine); poll(fds, 2, -1)) {
        ksock_monitor_look(engine);
        engine_unlock(engine);
    }
    return NULL;
}

static void close_descriptors(void)
{
    descriptor_close_hidden(&ksock_monitor.set);
    descriptor_close_hidden(&ksock_monitor.stop);
}

static int start(struct engine *engine)
{
    ksock_monitor.set = descriptor_move_to_hiding(epoll_create1(EPOLL_CLOEXEC));
    ksock_monitor.stop = descriptor_move_to_hiding(eventfd(0, EFD_CLOEXEC));

    int result = RTE_MIN(ksock_monitor.set, ksock_monitor.stop);

    if (result >= 0)
        result = thread_start(&ksock_monitor.thread, look_for_sleepers, engine);
    if (result < 0)
        close_descriptors();
    return result;
}

int ksock_monitor_add(struct socket *socket)
{
    int result = ksock_monitor.set < 0 ? start(socket->engine) : 0;

    if (result == 0 && !engine_lock(socket->engine))
        result = -ENETDOWN;
    if (result < 0)
        return result;
    result = epitem(EPOLL_CTL_ADD, socket, 0);
    store_release(&ksock_monitor_due_at, 0);
    engine_unlock(socket->engine);
    return result;
}

void ksock_monitor_remove(struct socket *socket)
{
    bool locked = engine_lock(socket->engine);

    epitem(EPOLL_CTL_DEL, socket, 0);
    if (locked) {
        ksock_monitor_look(socket->engine);
        engine_unlock(socket->engine);
    }
}

void ksock_monitor_await_room(struct socket *socket)
{
    if (engine_lock(socket->engine)) {
        atomic_store(&socket->ksock.is_full, true);
        epitem(EPOLL_CTL_MOD, socket, EPOLLOUT);
        engine_unlock(socket->engine);
    }
}

void ksock_monitor_stop(void)
{
    if (ksock_monitor.set < 0)
        return;
    doorbell_ring(ksock_monitor.stop);
    pthread_join(ksock_monitor.thread, NULL);
    store_relaxed(&ksock_monitor_due_at, UINT64_MAX);
    close_descriptors();
}
