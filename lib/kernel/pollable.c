/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * UDPDK_POLLABLE for a socket that has a kernel socket. The application then polls an eventfd, and
 * no thread of ours is there to ring it for what comes to the kernel socket. So the kernel does,
 * on completing an AIO poll request. That request is on an epoll set around the kernel socket,
 * since it would keep the socket itself open, and its port taken, for a while after a close.
 */
#include "lib/fd/doorbells.h"
#include "lib/fd/ksock_poll.h"
#include "lib/kernel/kernel.h"

#include <linux/aio_abi.h>
#include <stdlib.h>
#include <sys/epoll.h>

/* The kernel makes room for twice as many. All processes together may have fs.aio-max-nr. */
enum { AIO_REQUESTS = 512 };

/* It is freed when it has neither a socket nor a request under way. */
struct ksock_watch {
    struct iocb request;
    struct socket *socket;
    int set;
    bool is_armed;
    bool has_rung;
    bool awaits_room;
    LIST_ENTRY(ksock_watch) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, ksock_watch) watches;
static aio_context_t context;

/* A context is the address of its ring of completions, which begins with these. */
struct completions {
    unsigned id;
    unsigned size;
    _Atomic unsigned head;
    _Atomic unsigned tail;
};

static void free_watch(struct ksock_watch *watch)
{
    descriptor_close_hidden(&watch->set);
    LIST_REMOVE(watch, link);
    free(watch);
}

/* Counts the rings that the kernel has made; see struct readyfd. */
static void reap(void)
{
    const struct completions *ring = (const void *)context; /* NOLINT(*-int-to-ptr) */
    struct io_event event;

    while (load_acquire(&ring->head) != load_acquire(&ring->tail) &&
           KERNEL_CALL(io_getevents, context, 0L, 1L, &event, &(struct timespec){0}) == 1) {
        struct ksock_watch *watch = (void *)event.data; /* NOLINT(*-int-to-ptr) */

        watch->is_armed = false;
        watch->has_rung = true;
        if (watch->socket)
            atomic_fetch_add(&watch->socket->sock->readyfd.rings, 1);
        else
            free_watch(watch);
    }
}

static bool take_ring(struct ksock_watch *watch)
{
    pthread_mutex_lock(&lock);
    reap();

    bool has_rung = watch->has_rung;

    watch->has_rung = false;
    pthread_mutex_unlock(&lock);
    return has_rung;
}

static int arm(struct ksock_watch *watch)
{
    const struct socket *socket = watch->socket;
    int result = 0;

    pthread_mutex_lock(&lock);
    if (!watch->is_armed && !watch->has_rung) {
        watch->request = (struct iocb){
            .aio_data = (uintptr_t)watch,
            .aio_lio_opcode = IOCB_CMD_POLL,
            .aio_fildes = (uint32_t)watch->set,
            .aio_buf = POLLIN,
            .aio_flags = IOCB_FLAG_RESFD,
            .aio_resfd = (uint32_t)doorbells.numbered[socket->sock->readyfd.doorbell],
        };
        result = KERNEL_CALL(io_submit, context, 1L, &(struct iocb *){&watch->request});
        watch->is_armed = result == 1;
    }
    pthread_mutex_unlock(&lock);
    return RTE_MIN(result, 0);
}

static int control_set(const struct ksock_watch *watch, int operation)
{
    return KERNEL_CALL(epoll_ctl, watch->set, operation, watch->socket->ksock.fd,
                       &(struct epoll_event){EPOLLIN | (watch->awaits_room ? EPOLLOUT : 0), {0}});
}

static void cancel(struct ksock_watch *watch)
{
    if (watch->is_armed)
        KERNEL_CALL(io_cancel, context, &watch->request, &(struct io_event){0});
}

/* Those of closed sockets. Their eventfds have gone by now, so nobody hears them ring. */
static void cancel_orphans(void)
{
    struct ksock_watch *watch;

    pthread_mutex_lock(&lock);
    LIST_FOREACH (watch, &watches, link)
        if (!watch->socket)
            cancel(watch);
    if (context)
        reap();
    pthread_mutex_unlock(&lock);
}

static int start_watch(struct socket *socket)
{
    cancel_orphans();
    struct ksock_watch *watch = calloc(1, sizeof(*watch));

    if (!watch)
        return -ENOMEM;
    watch->socket = socket;
    watch->set = descriptor_move_to_hiding((int)syscall(SYS_epoll_create1, EPOLL_CLOEXEC));
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&watches, watch, link);

    int result = watch->set < 0 ? watch->set : control_set(watch, EPOLL_CTL_ADD);

    if (result == 0 && !context)
        result = KERNEL_CALL(io_setup, AIO_REQUESTS, &context);
    if (result < 0)
        free_watch(watch);
    else
        socket->ksock.watch = watch;
    pthread_mutex_unlock(&lock);
    return result;
}

/*
 * A cancelled request rings too. That must be counted while the eventfd is still the socket's, and
 * must not wake a thread that polls a socket which is being closed.
 */
static void stop_watch(struct socket *socket)
{
    enum { CANCEL_POLL_US = 20, CANCEL_PATIENCE_US = 100000 };
    struct ksock_watch *watch = socket->ksock.watch;

    bool is_closed = load_relaxed(&socket->object.serial) == 0;

    control_set(watch, EPOLL_CTL_DEL);
    descriptor_close_hidden(&watch->set);
    pthread_mutex_lock(&lock);
    if (!is_closed)
        cancel(watch);
    for (int us = 0; reap(), watch->is_armed && !is_closed && us < CANCEL_PATIENCE_US;
         us += CANCEL_POLL_US)
        sleep_us(CANCEL_POLL_US);
    watch->socket = NULL;
    if (!watch->is_armed)
        free_watch(watch);
    socket->ksock.watch = NULL;
    pthread_mutex_unlock(&lock);
}

int kernel_watch(struct socket *socket, bool on)
{
    if (!on && socket->ksock.watch)
        stop_watch(socket);
    if (!on || socket->ksock.watch)
        return 0;

    int result = start_watch(socket);

    if (result == 0 && (result = arm(socket->ksock.watch)) < 0)
        stop_watch(socket);
    return result == -EAGAIN ? -ENOBUFS : result;
}

void kernel_settle(struct socket *socket)
{
    if (load_relaxed(&socket->is_pollable))
        kernel_watch(socket, true); /* after a fork */

    struct ksock_watch *watch = socket->ksock.watch;
    bool has_rung = watch && take_ring(watch);
    bool is_ready;

    do {
        if (has_rung)
            ksock_catch_up();
        is_ready = socket_settle_own_readyfd(socket);
    } while (watch && (has_rung = take_ring(watch)));
    if (!watch)
        return;
    if (watch->awaits_room != ksock_is_full(socket)) {
        watch->awaits_room = !watch->awaits_room;
        control_set(watch, EPOLL_CTL_MOD);
    }
    if (!is_ready && ksock_is_in_step(socket))
        arm(watch);
}

void ksock_report_room(struct socket *socket)
{
    struct sock *sock = socket->sock;

    if (load_relaxed(&socket->is_pollable) && atomic_exchange(&sock->owes_room, false))
        doorbell_touch(doorbells.numbered[sock->readyfd.doorbell]);
}

/* The context stays for the next start, since destroying it takes tens of milliseconds. */
void ksock_pollables_stop(void)
{
    cancel_orphans();
}

void ksock_pollables_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    context = 0;
    for (struct ksock_watch *watch = LIST_FIRST(&watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        if (watch->socket)
            watch->socket->ksock.watch = NULL;
        free_watch(watch);
    }
}
