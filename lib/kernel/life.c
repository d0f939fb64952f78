/* SPDX-License-Identifier: BSD-3-Clause */
/* Giving a socket a kernel socket, and parting the two. */
#include "lib/event/set.h"
#include "lib/host/fallback.h"
#include "lib/host/host_policy.h"
#include "lib/kernel/explain.h"
#include "lib/kernel/forks.h"
#include "lib/kernel/ksock_monitor.h"
#include "lib/socket/receive.h"
#include "poller/net/reinject.h"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

/*
 * On an interface where udpdk has its own addresses, both get what is sent to many. udpdk delivers
 * it, unless the kernel has one of them too: then it must pass the firewall.
 */
static void divide_groups(const struct socket *socket, int fd)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    uint16_t by_ksock = 0;
    struct sock_filter code[2 * MAX_INTERFACES + 5] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_HOST, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_IFINDEX),
    };
    unsigned short length = 4;

    for (unsigned i = 0; i < interfaces->count; i++) {
        uint32_t index = (uint32_t)interfaces->entries[i].index;

        if (interfaces->entries[i].is_shared || host_shares_address_on(i)) {
            by_ksock |= 1U << i;
            continue;
        }
        code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, index, 0, 1);
        code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
    }
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, UINT32_MAX);
    setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){length, code},
               sizeof(struct sock_fprog));
    __atomic_store_n(&socket->sock->binding.groups_by_ksock, by_ksock, __ATOMIC_RELAXED);
}

void ksock_follow_interfaces(const struct socket *socket)
{
    if (socket_has_ksock(socket) && !socket->ksock.is_released)
        divide_groups(socket, socket->ksock.fd);
}

static int make_ksock(const struct socket *owner)
{
    int fd = descriptor_move_to_hiding(
        socket(owner->is_ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));

    if (fd < 0 || host_has_socket(fd))
        return fd;
    descriptor_close_hidden(&fd);
    return -EXDEV;
}

int ksock_open(struct socket *socket, int adopted, int flags)
{
    struct ksock *ksock = &socket->ksock;

    store_relaxed(&ksock->fd, -1);
    store_relaxed(&ksock->is_adopted, adopted >= 0);
    store_relaxed(&ksock->is_full, false);
    store_relaxed(&ksock->is_apart, false);
    ksock->takes_loopback = adopted < 0 || (flags & UDPDK_ADOPT_LOOPBACK);
    store_relaxed(&ksock->is_corked, false);
    ksock->is_released = false;
    store_relaxed(&ksock->has_sent, false);
    store_relaxed(&ksock->next_reason, NULL);
    store_relaxed(&ksock->last_reason, NULL);
    store_relaxed(&ksock->explained_at, 0);
    ksock->forks_before = forks_count();
    if (adopted < 0 && (socket->raw_protocol || !host_needs_ksocks()))
        return 0;

    host_policy_on_change(explain_all);

    int fd = adopted >= 0 ? descriptor_hide(adopted) : make_ksock(socket);

    if (fd < 0)
        return fd;
    if (host_has_own())
        divide_groups(socket, fd);
    store_relaxed(&ksock->fd, fd);

    int result = ksock_monitor_add(socket);

    if (result < 0)
        descriptor_close_hidden(&(int){atomic_exchange(&ksock->fd, -1)});
    socket->sock->binding.has_ksock = result == 0;
    return result;
}

/* From now on the kernel gets all of the socket's datagrams, and first those that are queued. */
static void step_aside(struct socket *socket)
{
    struct sock *sock = socket->sock;

    pthread_mutex_lock(&socket->lock);
    biased_lock(&socket->rx.lock);
    if (engine_lock(socket->engine)) {
        for (unsigned i = 0; i < sock->rx_count; i++)
            engine_step(socket->engine->shared->engines[i], STEP_ONCE);
        for (struct rte_mbuf *mbuf; (mbuf = socket_dequeue(socket)) != NULL;) {
            reinject(socket->engine, mbuf, sock->binding.local.port);
            /* A long backlog takes seconds, and those who wait must not think that we are gone. */
            store_relaxed(&socket->engine->shared->engines[0]->polled_at, clock_now());
        }
        socket_unbind(socket);
        engine_unlock(socket->engine);
    }
    socket->ksock.is_released = true;
    socket_invalidate_dsts(socket);
    biased_unlock(&socket->rx.lock);
    pthread_mutex_unlock(&socket->lock);
}

void ksock_close(struct socket *socket)
{
    struct ksock *ksock = &socket->ksock;

    if (!socket_has_ksock(socket))
        return;
    /* A child may have the socket still. */
    if (load_relaxed(&ksock->is_adopted) && ksock->forks_before != forks_count())
        step_aside(socket);
    ksock_monitor_remove(socket);
    descriptor_close_hidden(&(int){atomic_exchange(&ksock->fd, -1)});
    store_relaxed(&ksock->has_data.cleared_at, load_relaxed(&ksock->has_data.sets));
    store_relaxed(&ksock->has_errors.cleared_at, load_relaxed(&ksock->has_errors.sets));
}

void ksock_release(struct socket *socket, const char *reason)
{
    struct shared *shared = socket->engine->shared;

    explain_release(socket, reason);
    step_aside(socket);
    sets_release_socket(socket);
    descriptors_remove(&socket->object);
    sleepers_wake(&shared->sleepers, WAKE_ALL); /* those in poll() must ask the kernel now */
}

int ksock_must_release(struct socket *socket, const char *reason)
{
    siginfo_t ended = {0};

    /* The parent of a daemon says so as it ends, since the child has closed standard error. */
    if (!reason && socket->ksock.forks_before != forks_count() &&
        syscall(SYS_waitid, P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT, NULL) == 0 &&
        !ended.si_pid)
        forks_warn();
    store_relaxed(&socket->ksock.release_reason, reason ? fallback_say(reason, "a UDP socket goes")
                                                        : "the program has released it");
    return RELEASE_THE_SOCKET;
}

int ksock_call_end(const struct call *call, int result)
{
    struct socket *socket = call->socket;
    uint64_t serial = load_relaxed(&socket->object.serial);

    if (result != RELEASE_THE_SOCKET)
        return (int)socket_call_end(call, result);
    call_end(call, 0);
    if (!call_lock_table())
        return -1;
    if (serial != 0 && load_relaxed(&socket->object.serial) == serial)
        ksock_release(socket, load_relaxed(&socket->ksock.release_reason));
    return call_unlock_table(0);
}

int udpdk_release_for(int fd, const char *reason)
{
    struct call call;

    if (!socket_call_begin(&call, fd))
        return !call.is_foreign ? -1 : descriptor_find(fd) ? (int)public_result(-EINVAL) : 0;
    return ksock_call_end(&call, load_relaxed(&call.socket->ksock.is_adopted)
                                     ? ksock_must_release(call.socket, reason)
                                     : -EINVAL);
}

int udpdk_release(int fd)
{
    return udpdk_release_for(fd, NULL);
}
