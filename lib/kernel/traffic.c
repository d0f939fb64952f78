/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending and receiving through a kernel socket. The system calls are made so that none can be
 * cancelled. */
#include "lib/fd/ksock_poll.h"
#include "lib/host/host_policy.h"
#include "lib/kernel/explain.h"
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

/* Edge-triggered watchers get an event for each datagram that has left. */
static void report_sent(struct socket *socket)
{
    struct sock *sock = socket->sock;

    if ((socket->leave_sets || load_relaxed(&sock->readyfds)) &&
        engine_lock_one(socket->engine) == 0) {
        notify_sent(socket->engine, sock);
        engine_unlock(socket->engine);
    }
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
            store_relaxed(&socket->ksock.is_corked, false);
        report_sent(socket);
    }
    /* As in Linux, what the call has caused on this host can be seen when it returns. */
    ksock_catch_up(socket->engine);
    return result;
}

/* Clears flags in `pending`, unless an event has come since it was read as `before`. */
static void clear_pending(struct ksock *ksock, uint32_t before, uint32_t flags)
{
    if (before & flags)
        atomic_compare_exchange_strong(&ksock->pending, &before, before & ~flags);
}

static bool is_empty(int fd)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};

    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof(memory)});
    return memory[SK_MEMINFO_RMEM_ALLOC] == 0;
}

uint32_t kernel_poll(struct socket *socket)
{
    uint32_t pending = atomic_load(&socket->ksock.pending);
    struct pollfd entry = {load_relaxed(&socket->ksock.fd), POLLIN | POLLRDHUP, 0};

    kernel_poll_now(&entry, 1);
    /* One that is shut down is always readable. */
    if ((entry.revents & POLLRDHUP) && is_empty(entry.fd))
        entry.revents &= ~POLLIN;
    clear_pending(&socket->ksock, pending,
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
    /* It has passed NAT and come to this socket, so the XDP program may take the flow's next. */
    for (unsigned port = 0; host_policy_masquerades() && port < MAX_PORTS; port++)
        host_policy_add_flow(port, local, endpoint_of(&sender), false);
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
        ksock_catch_up(socket->engine); /* the next error is raised */
    } else if (result == -EAGAIN) {
        clear_pending(ksock, pending, KSOCK_DATA);
    } else if (result >= 0 && (flags & MSG_PEEK)) {
        store_relaxed(&ksock->next_at, 0);
    } else if (result >= 0) {
        count_received(socket);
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
