/* SPDX-License-Identifier: BSD-3-Clause */
/* Learning what has come to the kernel sockets; see lib/fd/ksock_poll.h. */
#include "lib/event/set.h"
#include "lib/fd/ksock_poll.h"
#include "lib/kernel/kernel.h"

#include <sys/epoll.h>

/* What libc's epoll_wait() calls, and a seccomp filter therefore allows. */
#ifdef SYS_epoll_wait
#define SYS_EPOLL_WAIT SYS_epoll_wait
#else
#define SYS_EPOLL_WAIT SYS_epoll_pwait
#endif

/* Between polls, each of which is a system call: of callers that spin, and of busy ones. */
enum { SPIN_GAP_US = 8, BUSY_GAP_US = 100 };

static struct {
    /* Events leave the set only under it, so whoever has polled has missed none. */
    pthread_mutex_t lock;
    _Atomic bool is_polling; /* events may have left the set, and not reached their sockets */
    unsigned sockets;
    const struct socket *added_again; /* its next event is no news */
    void (*on_hang_up)(void);
    void (*serve_peers)(uint32_t tag, uint32_t events);
} monitor = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int control_set(int operation, int fd, struct socket *socket)
{
    uint32_t events = EPOLLIN | EPOLLET | (ksock_is_full(socket) ? EPOLLOUT : 0);

    return KERNEL_CALL(epoll_ctl, ksock_poller.fd, operation, fd,
                       &(struct epoll_event){events, {.ptr = socket}});
}

void ksock_notify(struct socket *socket, uint32_t events)
{
    struct sock *sock = socket->sock;
    uint32_t bits = socket->leave_sets ? items_notify(socket, events) : 0;

    if (events & ~EVENTS_WRITABLE)
        bits |= sock->rx.wake_bit;
    if (events & (EVENTS_WRITABLE | EPOLLERR))
        bits |= sock->tx.wake_bit;
    if (events & EVENTS_WRITABLE)
        ksock_report_room(socket);
    atomic_thread_fence(memory_order_seq_cst);
    sleepers_wake(&socket->engine->shared->sleepers, bits);
}

/*
 * After a long gap between polls, nobody knows which came first. A flow usually begins in the
 * kernel and goes on in udpdk, so a datagram that `is_late` goes before those in the RX rings.
 */
static void take_event(struct socket *socket, uint32_t events, bool is_late)
{
    struct sock *sock = socket->sock;
    struct ksock *ksock = &socket->ksock;
    /* One that is shut down is readable at every event, with or without a datagram. */
    bool goes_first = is_late && !sock_has(sock, FLAG_SHUT_READ);
    uint32_t news = (events & EPOLLIN ? EVENTS_READABLE : 0) | (events & EPOLLERR);

    if (!ksock_exists(socket))
        return; /* it was closed behind our back, and another process has it still */
    if (events & EPOLLOUT) {
        atomic_store(&ksock->is_full, false);
        control_set(EPOLL_CTL_MOD, ksock->fd, socket);
        ksock_notify(socket, EVENTS_WRITABLE);
    }
    if (!news || !ksock_is_in_step(socket))
        return;
    /* The count comes first: after it, no reader that polled too early can clear the flags. */
    if (!(atomic_fetch_add(&ksock->pending, KSOCK_EVENT_COUNT) & KSOCK_DATA) && (events & EPOLLIN))
        store_relaxed(&ksock->next_at,
                      sock_rx_taken(sock) + (goes_first ? 0 : sock_rx_length(sock)));
    atomic_fetch_or(&ksock->pending, (events & EPOLLIN ? KSOCK_DATA : 0) |
                                         (events & EPOLLERR ? KSOCK_POLLERR | KSOCK_ERROR : 0));
    if (events & EPOLLIN)
        store_relaxed(&sock->kernel.has_backlog, true);
    if (events & EPOLLERR)
        path_outdate(&socket->engine->shared->paths); /* it may be about an MTU */
    ksock_notify(socket, news);
}

/* Returns whether this poll is late. */
static bool schedule_next(void)
{
    uint64_t now = clock_now();
    uint64_t stale_at = now + ticks_from_us(BUSY_GAP_US);
    bool is_late = now > load_relaxed(&ksock_poller.stale_at) + ticks_from_us(BUSY_GAP_US);

    store_release(&ksock_poller.stale_at, stale_at);
    store_release(&ksock_poller.due_at, load_relaxed(&ksock_poller.has_sockets)
                                            ? now + ticks_from_us(SPIN_GAP_US)
                                            : stale_at);
    return is_late;
}

static void poll_locked(bool is_late)
{
    struct epoll_event events[BURST];
    int rounds = 0;
    int count;

    atomic_store(&monitor.is_polling, true);
    do {
        count = (int)syscall(SYS_EPOLL_WAIT, ksock_poller.fd, events, BURST, 0, NULL, 0L);
        for (int i = 0; i < count; i++) {
            if (!events[i].data.ptr)
                monitor.on_hang_up();
            else if (events[i].data.u64 & 1) /* no socket's address is odd */
                monitor.serve_peers((uint32_t)(events[i].data.u64 >> 1), events[i].events);
            else if (events[i].data.ptr == monitor.added_again)
                monitor.added_again = NULL;
            else
                take_event(events[i].data.ptr, events[i].events, is_late);
        }
    } while (count == BURST && ++rounds < MAX_SOCKETS / BURST);
    atomic_store(&monitor.is_polling, false);
}

static void poll_and_unlock(bool is_late)
{
    poll_locked(is_late);
    pthread_mutex_unlock(&monitor.lock);
}

static void try_poll(void)
{
    if (pthread_mutex_trylock(&monitor.lock) == 0)
        poll_and_unlock(schedule_next());
}

/* Most polls find nothing, and those need no lock. */
static bool poll_if(bool is_readable, bool is_late)
{
    if (!is_readable && !atomic_load(&monitor.is_polling))
        return false;
    pthread_mutex_lock(&monitor.lock);
    poll_and_unlock(is_late);
    return true;
}

static bool set_is_readable(void)
{
    return kernel_poll_now(&(struct pollfd){ksock_poller.fd, POLLIN, 0}, 1) > 0;
}

static bool catch_up_if(bool is_readable)
{
    return poll_if(is_readable, schedule_next());
}

static void catch_up(void)
{
    bool is_late = schedule_next();

    poll_if(set_is_readable(), is_late);
}

void ksock_monitor_after_call(void)
{
    schedule_next();
    poll_if(set_is_readable(), false);
}

static int start(void)
{
    if (ksock_poller.fd >= 0)
        return 0;

    int fd = descriptor_move_to_hiding((int)syscall(SYS_epoll_create1, EPOLL_CLOEXEC));

    if (fd < 0)
        return fd;
    ksock_poller.try_poll = try_poll;
    ksock_poller.catch_up = catch_up;
    ksock_poller.catch_up_if = catch_up_if;
    store_release(&ksock_poller.fd, fd);
    schedule_next();
    return 0;
}

int ksock_monitor_watch(int connection, void (*on_hang_up)(void))
{
    monitor.on_hang_up = on_hang_up;
    return start()
               ?: KERNEL_CALL(epoll_ctl, ksock_poller.fd, EPOLL_CTL_ADD, connection,
                              &(struct epoll_event){EPOLLRDHUP | EPOLLONESHOT, {0}});
}

void ksock_monitor_forget(int fd)
{
    KERNEL_CALL(epoll_ctl, ksock_poller.fd, EPOLL_CTL_DEL, fd, NULL);
}

/* They count as a socket, since a call that does not wait must hear of their doorbells. */
int ksock_monitor_serve_peers(void (*serve)(uint32_t tag, uint32_t events))
{
    int result = start();

    monitor.serve_peers = serve;
    store_relaxed(&ksock_poller.has_peers, result == 0);
    if (result == 0)
        store_release(&ksock_poller.has_sockets, ++monitor.sockets > 0);
    return result;
}

int ksock_monitor_add_peers(int fd, uint32_t events, uint32_t tag)
{
    return KERNEL_CALL(epoll_ctl, ksock_poller.fd, EPOLL_CTL_ADD, fd,
                       &(struct epoll_event){events, {.u64 = (uint64_t)tag << 1 | 1}});
}

int ksock_monitor_add(struct socket *socket, int fd)
{
    bool is_first = ksock_poller.fd < 0;
    int result = start();

    pthread_mutex_lock(&monitor.lock);
    if (result == 0 && (result = control_set(EPOLL_CTL_ADD, fd, socket)) == 0) {
        store_relaxed(&socket->ksock.fd, fd);
        store_release(&ksock_poller.has_sockets, ++monitor.sockets > 0);
    }
    pthread_mutex_unlock(&monitor.lock);
    if (is_first)
        sleepers_wake(&socket->engine->shared->sleepers, WAKE_ALL); /* to sleep on the set too */
    return result;
}

void ksock_monitor_move(struct socket *socket, int fd)
{
    pthread_mutex_lock(&monitor.lock);
    if (fd >= 0) {
        /* Adding a ready socket raises an event. A true one shows under both descriptors. */
        control_set(EPOLL_CTL_ADD, fd, socket);
        monitor.added_again = socket;
        poll_locked(false);
        monitor.added_again = NULL;
    } else {
        store_release(&ksock_poller.has_sockets, --monitor.sockets > 0);
    }
    control_set(EPOLL_CTL_DEL, atomic_exchange(&socket->ksock.fd, fd), socket);
    pthread_mutex_unlock(&monitor.lock);
}

void ksock_monitor_await_room(struct socket *socket)
{
    pthread_mutex_lock(&monitor.lock);
    atomic_store(&socket->ksock.is_full, true);
    control_set(EPOLL_CTL_MOD, socket->ksock.fd, socket);
    pthread_mutex_unlock(&monitor.lock);
}

void ksock_monitor_stop(void)
{
    store_relaxed(&ksock_poller.due_at, KSOCK_POLL_NEVER);
    store_relaxed(&ksock_poller.stale_at, KSOCK_POLL_NEVER);
    store_relaxed(&ksock_poller.has_sockets, false);
    store_relaxed(&ksock_poller.has_peers, false);
    descriptor_close_hidden(&(int){atomic_exchange(&ksock_poller.fd, -1)});
    monitor.sockets = 0;
    ksock_pollables_stop();
}

int ksock_after_fork(void)
{
    int result = 0;

    monitor.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    atomic_store(&monitor.is_polling, false);
    ksock_pollables_after_fork();
    ksock_monitor_stop();
    for (struct socket *socket = NULL; result == 0 && (socket = socket_next(socket)) != NULL;)
        if (ksock_exists(socket))
            result = ksock_monitor_add(socket, socket->ksock.fd);
    return result;
}
