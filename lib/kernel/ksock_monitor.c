/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/kernel/ksock_monitor.h"

#include "lib/base/thread.h"
#include "lib/socket/socket.h"
#include "poller/base/compiler.h"
#include "poller/base/unix_socket.h"
#include "poller/shm/notify.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

/* Between the looks of callers that spin, each of which is a system call. */
enum { LOOK_GAP_US = 8 };

_Atomic uint64_t noticer_due_at = UINT64_MAX;

static struct noticer {
    int set;
    int stop;
    pthread_t thread;
    _Atomic bool is_looking; /* events may have left the set, and not reached their sockets */
} noticer = {.set = -1, .stop = -1};

static int watch(int operation, struct socket *socket, uint32_t more)
{
    struct epoll_event event = {EPOLLIN | EPOLLET | more, {.ptr = socket}};

    return epoll_ctl(noticer.set, operation, socket->twin.fd, &event) < 0 ? -errno : 0;
}

static void take_event(struct engine *engine, struct socket *socket, uint32_t events)
{
    struct channel *channel = socket->channel;
    struct twin *twin = &socket->twin;
    uint32_t news = (events & EPOLLIN ? EVENTS_READABLE : 0) | (events & EPOLLERR);

    if (events & EPOLLOUT) {
        watch(EPOLL_CTL_MOD, socket, 0);
        atomic_store(&twin->is_full, false);
        notify_sent(engine, channel);
        engine->wake_bits |= channel->tx.wake_bit;
    }
    if (!news || load_relaxed(&twin->is_apart))
        return;
    notify_before(engine, channel, news);
    if ((events & EPOLLIN) && !latch_is_set(&twin->has_data))
        store_relaxed(&twin->turn_at, channel_rx_taken(channel) + channel_rx_length(channel));
    if (events & EPOLLIN)
        atomic_fetch_add(&twin->has_data.sets, 1);
    if (events & EPOLLERR) {
        atomic_fetch_add(&twin->has_errors.sets, 1);
        atomic_compare_exchange_strong(&channel->error, &(int){0}, ERROR_IS_THE_TWINS);
        path_outdate(&engine->shared->paths); /* it may be about an MTU */
        engine->wake_bits |= channel->tx.wake_bit;
    }
    notify_after(engine, channel, news);
    engine->wake_bits |= channel->rx.wake_bit;
}

void noticer_look(struct engine *engine)
{
    struct epoll_event events[BURST];
    int rounds = 0;
    int count;

    store_release(&noticer_due_at, engine->now + ticks_from_us(LOOK_GAP_US));
    atomic_store(&noticer.is_looking, true);
    do {
        count = epoll_wait(noticer.set, events, BURST, 0);
        for (int i = 0; i < count; i++)
            take_event(engine, events[i].data.ptr, events[i].events);
    } while (count == BURST && ++rounds < MAX_SOCKETS / BURST);
    atomic_store(&noticer.is_looking, false);
}

SLOW_PATH void noticer_look_if_needed(struct engine *engine)
{
    bool has_events = kernel_poll_now(&(struct pollfd){noticer.set, POLLIN, 0}, 1) > 0;

    store_release(&noticer_due_at, clock_now() + ticks_from_us(LOOK_GAP_US));
    if ((has_events || atomic_load(&noticer.is_looking)) && engine_lock(engine)) {
        noticer_look(engine);
        engine_unlock(engine);
    }
}

SLOW_PATH void noticer_try_to_look(struct engine *engine, uint64_t now)
{
    engine = engine->shared->engines[0];
    if (engine_try_lock(engine, now)) {
        noticer_look(engine);
        engine_unlock(engine);
    }
}

/* It takes events only under the engine's lock, so whoever has looked has missed none. */
static void *look_for_sleepers(void *engine)
{
    struct pollfd fds[] = {{noticer.stop, POLLIN, 0}, {noticer.set, POLLIN, 0}};

    pthread_setname_np(pthread_self(), "udpdk-twins");
    for (poll(fds, 2, -1); !fds[0].revents && engine_lock(engine); poll(fds, 2, -1)) {
        noticer_look(engine);
        engine_unlock(engine);
    }
    return NULL;
}

static void close_descriptors(void)
{
    descriptor_close_hidden(&noticer.set);
    descriptor_close_hidden(&noticer.stop);
}

static int start(struct engine *engine)
{
    noticer.set = descriptor_move_to_hiding(epoll_create1(EPOLL_CLOEXEC));
    noticer.stop = descriptor_move_to_hiding(eventfd(0, EFD_CLOEXEC));

    int result = RTE_MIN(noticer.set, noticer.stop);

    if (result >= 0)
        result = thread_start(&noticer.thread, look_for_sleepers, engine);
    if (result < 0)
        close_descriptors();
    return result;
}

int noticer_add(struct socket *socket)
{
    int result = noticer.set < 0 ? start(socket->engine) : 0;

    if (result == 0 && !engine_lock(socket->engine))
        result = -ENETDOWN;
    if (result < 0)
        return result;
    result = watch(EPOLL_CTL_ADD, socket, 0);
    store_release(&noticer_due_at, 0);
    engine_unlock(socket->engine);
    return result;
}

void noticer_remove(struct socket *socket)
{
    bool locked = engine_lock(socket->engine);

    watch(EPOLL_CTL_DEL, socket, 0);
    if (locked) {
        noticer_look(socket->engine);
        engine_unlock(socket->engine);
    }
}

void noticer_await_room(struct socket *socket)
{
    if (engine_lock(socket->engine)) {
        atomic_store(&socket->twin.is_full, true);
        watch(EPOLL_CTL_MOD, socket, EPOLLOUT);
        engine_unlock(socket->engine);
    }
}

void noticer_stop(void)
{
    if (noticer.set < 0)
        return;
    bell_ring(noticer.stop);
    pthread_join(noticer.thread, NULL);
    store_relaxed(&noticer_due_at, UINT64_MAX);
    close_descriptors();
}
