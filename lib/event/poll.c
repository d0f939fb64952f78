/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_poll() and udpdk_ppoll(). */
#include "lib/event/poll.h"

#include "lib/event/set.h"
#include "lib/fd/ksock_poll.h"

#include <sys/resource.h>
#include <udpdk/udpdk.h>

/* Marks an entry that is waiting for the kernel's answer. */
enum { ASK_THE_KERNEL = -1 };

int list_include(struct list_wait *list, int fd)
{
    struct object *object = descriptor_find(fd);

    if (!object)
        return 0;
    if (load_relaxed(&object->kind) == OBJECT_SOCKET) {
        list->has_sockets = true;
        return 0;
    }
    list->has_sets = true;
    if (load_relaxed(&container_of(object, struct set, object)->is_pollable))
        return 0;
    return set_enable_readyfd(fd);
}

/* NULL unless it is a socket's. Its memory stays, even if it is being closed. */
static struct socket *socket_of(int fd)
{
    struct object *object = descriptor_find(fd);

    if (!object || load_relaxed(&object->kind) != OBJECT_SOCKET)
        return NULL;
    return container_of(object, struct socket, object);
}

static short wanted_of(const struct list_wait *list, const struct pollfd *entry, uint32_t events)
{
    return (short)(events & (unsigned short)(entry->events | list->always));
}

static short socket_answer(const struct list_wait *list, const struct pollfd *entry,
                           struct socket *socket)
{
    return (short)socket_events(list->wait.call->shared, socket,
                                (unsigned short)wanted_of(list, entry, UINT32_MAX));
}

/* Also when one has been left to the kernel, which must then be asked. */
static bool any_socket_is_ready(const struct wait *wait)
{
    const struct list_wait *list = container_of(wait, const struct list_wait, wait);
    nfds_t others = 0;

    for (nfds_t i = 0; i < list->count; i++) {
        struct socket *socket = wait->call->shared ? socket_of(list->fds[i].fd) : NULL;

        if (socket && socket_answer(list, &list->fds[i], socket))
            return true;
        others += !socket && list->fds[i].fd >= 0;
    }
    return others > wait->kernel_count;
}

static void arm_peers(const struct wait *wait)
{
    const struct list_wait *list = container_of(wait, const struct list_wait, wait);

    for (nfds_t i = 0; i < list->count; i++) {
        struct socket *socket = socket_of(list->fds[i].fd);

        if (socket && (list->fds[i].events & EVENTS_READABLE))
            peer_ops()->arm(socket);
    }
}

/* Answers for the sockets, and gathers the rest for the kernel. */
static void poll_sockets(struct list_wait *list)
{
    struct wait *wait = &list->wait;
    struct shared *shared = wait->call->shared;

    wait->kernel_count = 0;
    wait->bits = list->has_sets ? wake_bit_for_set(0) : 0; /* any: a sleeper needs one */
    for (struct pollfd *entry = list->fds; entry < list->fds + list->count; entry++) {
        struct socket *socket = shared ? socket_of(entry->fd) : NULL;

        if (socket) {
            struct sock *sock = &shared->socks[socket_slot(socket)];

            if (entry->events & POLLIN)
                sock_mark_finished(sock);
            entry->revents = socket_answer(list, entry, socket);
            wait->bits |= sock->rx.wake_bit;
            wait->bits |= entry->events & EVENTS_WRITABLE ? sock->tx.wake_bit : 0;
        } else if (entry->fd < 0) {
            entry->revents = 0;
        } else if (descriptors_are_disowned() && descriptor_kind(entry->fd) == OBJECT_SOCKET) {
            entry->revents = wanted_of(list, entry, POLLERR);
        } else {
            entry->revents = ASK_THE_KERNEL;
            wait->kernel[wait->kernel_count++] = *entry;
        }
    }
    wait->bits = wait->bits ? wait->bits : WAKE_BIT_SENDERS;
}

/* Returns as ppoll() does, or a negative errno. */
static int poll_others(struct list_wait *list)
{
    if (list->has_sets)
        sets_settle();
    return list->wait.kernel_count > 0 ? kernel_poll_now(list->wait.kernel, list->wait.kernel_count)
                                       : 0;
}

/* A call's first look takes in the ports and the kernel sockets too, with one system call. */
static int poll_everything(struct list_wait *list)
{
    struct wait *wait = &list->wait;

    if (wait->kernel_count > 0 && !any_socket_is_ready(wait)) {
        wait_poll_once(wait);
        poll_sockets(list);
    }
    if (!load_acquire(&ksock_poller.has_sockets))
        return poll_others(list);

    struct pollfd *ksocks = &wait->kernel[wait->kernel_count++];

    *ksocks = (struct pollfd){.fd = ksock_poller.fd, .events = POLLIN};

    int result = poll_others(list);

    wait->kernel_count--;
    if (!ksock_poller.catch_up_if(result < 0 || ksocks->revents) && result >= 0)
        return result;
    poll_sockets(list);
    return poll_others(list);
}

/* Returns how many are ready, or a negative errno. */
static int poll_list(struct list_wait *list, bool is_first)
{
    struct pollfd *answer = list->wait.kernel;
    int ready = 0;

    poll_sockets(list);

    int result = is_first && list->wait.engine ? poll_everything(list) : poll_others(list);

    for (struct pollfd *entry = list->fds; entry < list->fds + list->count; entry++) {
        if (entry->revents == ASK_THE_KERNEL) {
            entry->revents =
                wanted_of(list, entry, result > 0 ? (unsigned short)answer->revents : 0);
            /* A hang-up that select() was not asked about must not end every sleep. */
            if (result > 0 && answer->revents)
                answer->fd = -1;
            answer++;
        }
        ready += entry->revents != 0;
    }
    return result < 0 ? result : ready;
}

/* Linux lets a pending signal in even if the call need not wait. */
static int timed_out(const struct wait *wait)
{
    if (!wait->signal_mask || wait->timeout_ns != 0)
        return 0;

    struct wait last = {.call = wait->call, .signal_mask = wait->signal_mask};

    return sleep_in_kernel(&last, 0) == -EINTR ? -EINTR : 0;
}

int list_wait(struct call *call, struct list_wait *list, int64_t timeout_ns, const sigset_t *mask)
{
    struct wait *wait = &list->wait;
    int result = 0;

    *wait = (struct wait){.call = call,
                          .is_over = any_socket_is_ready,
                          .arm_peers = arm_peers,
                          .timeout_ns = timeout_ns,
                          .signal_mask = mask};
    for (bool has_waited = false; result == 0; has_waited = true) {
        struct pollfd *room = caller_scratch(call->self, 2 * list->count + SLEEP_FDS);

        if (!room)
            return -ENOMEM;
        if (list->fill)
            list->fill(list, room);
        wait->kernel = room + list->count;
        wait->engine = call_engine(call);
        result = poll_list(list, !has_waited);
        if (result > 0 && !has_waited && wait->engine)
            wait_keep_port_polled(wait, clock_now());
        if (result != 0 || (has_waited && wait->timeout_ns == 0))
            return result;
        call->self->sends_in_a_row = 0;
        result = wait->engine ? wait_until(wait, clock_now()) : wait_in_kernel(wait);
        /* Sockets now report an error. Without any, the wait is the kernel's business alone. */
        if (result == -ENETDOWN) {
            wait->is_passive = true;
            result = 0;
        }
    }
    return result == -EAGAIN ? timed_out(wait) : result == -EBADF ? -EINTR : result;
}

static bool is_too_many(nfds_t count)
{
    struct rlimit limit;

    return count > FD_SETSIZE && getrlimit(RLIMIT_NOFILE, &limit) == 0 && count > limit.rlim_cur;
}

int udpdk_ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *tmo_p,
                const sigset_t *sigmask)
{
    struct list_wait list = {.fds = fds, .count = nfds, .always = POLLERR | POLLHUP | POLLNVAL};
    int64_t timeout_ns = timeout_from_timespec(tmo_p);
    int result = timeout_ns < 0 || is_too_many(nfds) ? -EINVAL : 0;
    struct call call;

    for (nfds_t i = 0; fds && i < nfds && result == 0; i++)
        result = list_include(&list, fds[i].fd);
    if (result < 0)
        return (int)public_result(result);
    if (!list.has_sockets && !list.has_sets)
        return ppoll(fds, nfds, tmo_p, sigmask);
    pthread_testcancel();
    if (!call_begin_on_instance(&call))
        return -1;
    return (int)call_end(&call, list_wait(&call, &list, timeout_ns, sigmask));
}

int udpdk_poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    struct timespec time = timespec_from_ns((uint64_t)timeout_from_ms(timeout));

    return udpdk_ppoll(fds, nfds, timeout < 0 ? NULL : &time, NULL);
}
