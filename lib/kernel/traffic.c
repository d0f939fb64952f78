/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending and receiving through a kernel socket. The system calls are made so that none can be
 * cancelled. */
#include "lib/fd/ksock_poll.h"
#include "lib/host/host.h"
#include "lib/kernel/explain.h"
#include "lib/socket/leftovers.h"
#include "poller/base/compiler.h"
#include "poller/engine/datapath.h"

#include <linux/sock_diag.h>
#include <sys/syscall.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

static _Thread_local unsigned long kernel_datagrams FAST_TLS;

unsigned long udpdk_kernel_datagrams(void)
{
    return kernel_datagrams;
}

int kernel_send(struct socket *socket, const struct tx_message *message, const char *reason)
{
    struct msghdr header = {(void *)message->address,
                            message->address_size,
                            (struct iovec *)message->parts,
                            message->part_count,
                            (void *)message->control,
                            message->control_size,
                            0};
    int flags = message->flags | MSG_DONTWAIT;
    /* The two differ in what they make of an address of no length. */
    long sent = message->part_count == 1 && message->control_size == 0
                    ? syscall(SYS_sendto, socket->ksock.fd, message->parts->iov_base,
                              message->parts->iov_len, flags, header.msg_name, header.msg_namelen)
                    : syscall(SYS_sendmsg, socket->ksock.fd, &header, flags);
    int result = sent < 0 ? -errno : 0;

    if (result == -EAGAIN) {
        ksock_monitor_await_room(socket);
        return result;
    }
    if (ksock_is_corked(socket))
        reason = "it is put together with MSG_MORE or UDP_CORK";
    explain_sent(socket, result, reason);
    if (result == 0) {
        kernel_datagrams++;
        store_relaxed(&socket->ksock.has_sent, true);
        if (!(message->flags & MSG_MORE) && !sock_has(socket->sock, FLAG_CORK))
            store_relaxed(&socket->sock->kernel.is_corked, false);
        /* Edge-triggered watchers get an event for each datagram that has left. */
        if (socket->leave_sets || load_relaxed(&socket->is_pollable))
            ksock_notify(socket, EVENTS_WRITABLE);
    }
    ksock_monitor_after_call();
    return result;
}

/* Clears flags in `pending`, unless an event has come since it was read as `before`. */
static void clear_pending(struct socket *socket, uint32_t before, uint32_t flags)
{
    if ((before & flags) &&
        atomic_compare_exchange_strong(&socket->ksock.pending, &before, before & ~flags) &&
        (flags & KSOCK_DATA))
        store_relaxed(&__atomic_load_n(&socket->sock, __ATOMIC_RELAXED)->kernel.has_backlog, false);
}

static bool is_empty(int fd)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};

    KERNEL_CALL(getsockopt, fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof(memory)});
    return memory[SK_MEMINFO_RMEM_ALLOC] == 0;
}

uint32_t kernel_poll(struct socket *socket)
{
    uint32_t pending = atomic_load(&socket->ksock.pending);
    struct pollfd entry = {load_relaxed(&socket->ksock.fd), POLLIN | POLLRDHUP, 0};

    kernel_poll_now(&entry, 1);
    if (leftovers_exist(socket))
        entry.revents |= POLLIN;
    /* One that is shut down is always readable. */
    else if ((entry.revents & POLLRDHUP) && is_empty(entry.fd))
        entry.revents &= ~POLLIN;
    clear_pending(socket, pending,
                  (entry.revents & POLLIN ? 0 : KSOCK_DATA) |
                      (entry.revents & POLLERR ? 0 : KSOCK_POLLERR));
    return entry.revents & (POLLIN | POLLERR);
}

/* The kernel socket stays first, but after a burst the RX rings get one, so a flood starves none.
 */
static void count_received(struct socket *socket)
{
    struct ksock *ksock = &socket->ksock;
    const struct sock *sock = socket->sock;

    kernel_datagrams++;
    if (!(kernel_poll(socket) & POLLIN) || sock_rx_length(sock) == 0) {
        store_relaxed(&ksock->in_a_row, 0);
    } else if (atomic_fetch_add(&ksock->in_a_row, 1) >= BURST) {
        store_relaxed(&ksock->in_a_row, 0);
        store_relaxed(&ksock->next_at,
                      sock_rx_taken(sock) + RTE_MIN(sock_rx_length(sock), (uint64_t)BURST));
    }
}

static void record_sender(struct socket *socket, const void *name, socklen_t size)
{
    struct endpoint local = {
        .port = __atomic_load_n(&socket->sock->binding.local.port, __ATOMIC_RELAXED)};
    union socket_address sender = {0};

    memcpy(&sender, name, RTE_MIN(size, (socklen_t)sizeof(sender)));
    explain_received(socket, endpoint_of(&sender));
    host_record_received(local, endpoint_of(&sender));
}

ssize_t kernel_receive(struct socket *socket, struct msghdr *message, int flags)
{
    struct ksock *ksock = &socket->ksock;
    uint32_t pending = atomic_load(&ksock->pending);
    /* recvfrom() finds this fault only after it has taken the datagram. */
    bool is_misnamed = message->msg_name && (int)message->msg_namelen < 0;
    union socket_address sender;
    struct msghdr named = *message;
    bool is_named = message->msg_name && !is_misnamed;

    if (leftovers_exist(socket) && !(flags & MSG_ERRQUEUE))
        return leftovers_receive(socket, message, flags);
    if (!is_named) {
        named.msg_name = &sender;
        named.msg_namelen = sizeof(sender);
    }

    long length = syscall(SYS_recvmsg, ksock->fd, &named, flags | MSG_DONTWAIT);
    ssize_t result = length < 0 ? -errno : length;
    socklen_t name_size = RTE_MIN(named.msg_namelen, is_named ? message->msg_namelen : UINT32_MAX);

    message->msg_namelen = is_named ? named.msg_namelen : message->msg_namelen;
    message->msg_controllen = named.msg_controllen;
    message->msg_flags = named.msg_flags;

    if (flags & MSG_ERRQUEUE) {
        ksock_catch_up(); /* the next error is raised */
    } else if (result == -EAGAIN) {
        clear_pending(socket, pending, KSOCK_DATA);
    } else if (result >= 0 && (flags & MSG_PEEK)) {
        store_relaxed(&ksock->next_at, 0);
    } else if (result >= 0) {
        count_received(socket);
        kernel_follow_interfaces(socket);
        if (!owner_is_gone)
            record_sender(socket, named.msg_name, name_size);
    }
    if (result >= 0 && is_misnamed)
        return -EINVAL;
    /* As in Linux, SIOCGSTAMP is not told what a control message is. */
    if (result >= 0 && !sock_has(socket->sock, FLAG_TIMESTAMP | FLAG_TIMESTAMP_NS))
        store_relaxed(&socket->sock->stamp_ns, STAMP_NOT_OURS);
    return result;
}

int kernel_take_error(struct socket *socket)
{
    return -kernel_option(socket->ksock.fd, SOL_SOCKET, SO_ERROR);
}
