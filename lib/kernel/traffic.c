/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending and receiving through a kernel socket. The system calls are made so that none can be
 * cancelled. */
#include "lib/host/host_policy.h"
#include "lib/kernel/explain.h"
#include "lib/kernel/ksock_monitor.h"
#include "lib/socket/datagram.h"
#include "poller/base/compiler.h"
#include "poller/shm/notify.h"

#include <linux/sock_diag.h>
#include <sys/syscall.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

static _Thread_local unsigned long carried FAST_TLS;

unsigned long udpdk_kernel_datagrams(void)
{
    return carried;
}

/* As in Linux, what the call has caused on this host can be seen when it returns. */
static void notice_effects(struct socket *socket, bool has_sent)
{
    if (!engine_lock(socket->engine))
        return;
    if (has_sent)
        notify_sent(socket->engine, socket->sock);
    ksock_monitor_look(socket->engine);
    engine_unlock(socket->engine);
}

NOINLINE int ksock_send(struct socket *socket, const struct outgoing *message)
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
        return NO_ROOM;
    }
    carried += result == 0;
    if (result == 0)
        store_relaxed(&socket->ksock.has_sent, true);
    explain_sent(socket, result);
    notice_effects(socket, result == 0);
    return result;
}

static bool is_empty(int fd)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};

    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof(memory)});
    return memory[SK_MEMINFO_RMEM_ALLOC] == 0;
}

uint32_t ksock_events(struct ksock *ksock)
{
    uint64_t data_sets = atomic_load(&ksock->has_data.sets);
    uint64_t error_sets = atomic_load(&ksock->has_errors.sets);
    struct pollfd entry = {load_relaxed(&ksock->fd), POLLIN | POLLRDHUP, 0};

    kernel_poll_now(&entry, 1);
    /* One that is shut down is always readable. */
    if ((entry.revents & POLLRDHUP) && is_empty(entry.fd))
        entry.revents &= ~POLLIN;
    if (!(entry.revents & POLLIN))
        store_relaxed(&ksock->has_data.cleared_at, data_sets);
    if (!(entry.revents & POLLERR))
        store_relaxed(&ksock->has_errors.cleared_at, error_sets);
    return entry.revents & (POLLIN | POLLERR);
}

NOINLINE bool ksock_is_next(const struct socket *socket)
{
    const struct sock *sock = socket->sock;

    return sock_rx_length(sock) == 0 || sock_rx_taken(sock) >= load_relaxed(&socket->ksock.turn_at);
}

/* It keeps its turn, but not for so long that a flood could starve the ring. */
static void count_turn(struct socket *socket)
{
    struct ksock *ksock = &socket->ksock;
    const struct sock *sock = socket->sock;

    carried++;
    if (!(ksock_events(ksock) & POLLIN) || sock_rx_length(sock) == 0) {
        store_relaxed(&ksock->in_a_row, 0);
    } else if (atomic_fetch_add(&ksock->in_a_row, 1) >= BURST) {
        store_relaxed(&ksock->in_a_row, 0);
        store_relaxed(&ksock->turn_at,
                      sock_rx_taken(sock) + RTE_MIN(sock_rx_length(sock), (uint64_t)BURST));
    }
}

static void note_sender(struct socket *socket, const void *name, socklen_t size)
{
    struct endpoint local = {
        .port = __atomic_load_n(&socket->sock->binding.local.port, __ATOMIC_RELAXED)};
    union socket_address sender = {0};

    memcpy(&sender, name, RTE_MIN(size, (socklen_t)sizeof(sender)));
    explain_received(socket, endpoint_of(&sender));
    /* It has passed NAT and come to this socket, so the XDP program may take the flow's next. */
    for (unsigned port = 0; host_policy_masquerades() && port < MAX_PORTS; port++)
        host_policy_note_flow(port, local, endpoint_of(&sender), false);
}

NOINLINE ssize_t ksock_receive(struct socket *socket, struct msghdr *message, int flags)
{
    struct ksock *ksock = &socket->ksock;
    uint64_t sets = atomic_load(&ksock->has_data.sets);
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
        notice_effects(socket, false); /* the next error is raised */
    } else if (result == -EAGAIN) {
        store_relaxed(&ksock->has_data.cleared_at, sets);
    } else if (result >= 0 && (flags & MSG_PEEK)) {
        store_relaxed(&ksock->turn_at, 0);
    } else if (result >= 0) {
        count_turn(socket);
        note_sender(socket, named.msg_name, name_size);
    }
    return result >= 0 && is_misnamed ? -EINVAL : result;
}

NOINLINE int ksock_take_error(const struct socket *socket)
{
    int error = 0;

    getsockopt(socket->ksock.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    return -error;
}
