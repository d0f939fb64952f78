/* SPDX-License-Identifier: BSD-3-Clause */
/* Giving a socket a kernel socket, and taking it away. */
#include "lib/event/set.h"
#include "lib/host/fallback.h"
#include "lib/host/host_policy.h"
#include "lib/kernel/explain.h"
#include "lib/kernel/forks.h"
#include "lib/socket/receive.h"
#include "poller/engine/devices.h"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

/*
 * On an interface with addresses of udpdk's own, both sockets would get each broadcast and
 * multicast. A filter drops the kernel's copy. If the kernel has one of the addresses too, udpdk
 * drops its own copy instead, since the datagram must pass the firewall.
 */
static void filter_multicast(const struct socket *socket, int fd)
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
    if (ksock_exists(socket) && !socket->ksock.is_released)
        filter_multicast(socket, socket->ksock.fd);
}

/* Takes over `fd`, a hidden descriptor or a negative errno. */
static int attach(struct socket *socket, int fd)
{
    if (fd < 0)
        return fd;
    host_policy_on_change(explain_all);
    if (host_has_own())
        filter_multicast(socket, fd);
    socket->ksock.forks_before = fork_count();
    store_relaxed(&socket->ksock.is_in_step, true);
    store_relaxed(&socket->ksock.fd, fd);

    int result = ksock_monitor_add(socket);

    if (result < 0) {
        descriptor_close_hidden(&(int){atomic_exchange(&socket->ksock.fd, -1)});
        return result;
    }
    store_relaxed(&socket->ksock.ops, &kernel_ops);
    socket->sock->binding.has_ksock = true;
    return 0;
}

static int kernel_open(struct socket *opened)
{
    if (opened->raw_protocol || !host_needs_ksocks())
        return 0;

    int fd = descriptor_move_to_hiding(
        socket(opened->is_ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));

    if (fd >= 0 && !host_has_socket(fd)) {
        descriptor_close_hidden(&fd);
        return -EXDEV;
    }
    opened->ksock.takes_loopback = true;
    return attach(opened, fd);
}

/* From now on the kernel gets all of the socket's datagrams, and first those that are queued. */
static void hand_over(struct socket *socket)
{
    struct sock *sock = socket->sock;

    pthread_mutex_lock(&socket->lock);
    biased_lock(&socket->rx.lock);
    if (engine_lock(socket->engine) == 0) {
        for (unsigned i = 0; i < sock->rx_count; i++)
            engine_step(socket->engine->shared->engines[i], STEP_ONCE);
        for (struct rte_mbuf *mbuf; (mbuf = socket_dequeue(socket)) != NULL;) {
            reinject(socket->engine, mbuf, sock->binding.local.port);
            /* A long backlog takes seconds. Waiters for any lock must see progress meanwhile. */
            for (unsigned i = 0; i < sock->rx_count; i++)
                store_relaxed(&socket->engine->shared->engines[i]->polled_at, clock_now());
        }
        sock_unbind(socket->engine->shared, sock);
        engine_unlock(socket->engine);
    }
    socket->ksock.is_released = true;
    socket_invalidate_dsts(socket);
    biased_unlock(&socket->rx.lock);
    pthread_mutex_unlock(&socket->lock);
}

static void kernel_close(struct socket *socket)
{
    /* A child may have the socket still. */
    if (socket->ksock.is_adopted && socket->ksock.forks_before != fork_count())
        hand_over(socket);
    ksock_monitor_remove(socket);
    descriptor_close_hidden(&(int){atomic_exchange(&socket->ksock.fd, -1)});
}

void kernel_release(struct socket *socket, const char *reason)
{
    struct shared *shared = socket->engine->shared;

    if (descriptors_are_disowned()) {
        forks_claim(socket); /* only the parent can do it */
        return;
    }
    explain_release(socket, reason);
    hand_over(socket);
    sets_release_socket(socket);
    descriptors_remove(&socket->object);
    sleepers_wake(&shared->sleepers, WAKE_ALL); /* those in poll() must ask the kernel now */
}

void kernel_release_later(struct socket *socket, const char *reason)
{
    socket->ksock.release_reason = fallback_log(reason, "a UDP socket goes");
}

const struct ksock_ops kernel_ops = {
    .open = kernel_open,
    .close = kernel_close,
    .release = kernel_release,
    .bind = kernel_bind,
    .connect = kernel_connect,
    .shutdown = kernel_shutdown,
    .getname = kernel_getname,
    .getsockopt = kernel_getsockopt,
    .setsockopt = kernel_setsockopt,
    .set_status_flags = kernel_set_status_flags,
    .ioctl = kernel_ioctl,
    .reserve_port = kernel_reserve_port,
    .route = kernel_route,
    .send = kernel_send,
    .receive = kernel_receive,
    .poll = kernel_poll,
    .take_error = kernel_take_error,
};

static int adopt_as(struct shared *shared, int fd, int domain, int flags)
{
    struct socket_params params = {domain, fcntl(fd, F_GETFL) & O_NONBLOCK ? SOCK_NONBLOCK : 0,
                                   .owner.fd = fd};
    struct socket *socket;

    store_relaxed(&shared->has_adopted, true);

    int result = socket_create(shared, &params, &socket);

    if (result < 0)
        return result;
    socket->object.inherit = forks_inherit_socket;
    socket->ksock.is_adopted = true;
    socket->ksock.takes_loopback = flags & UDPDK_ADOPT_LOOPBACK;
    result = attach(socket, descriptor_hide(fd));
    if (result < 0)
        socket_discard(socket);
    return result < 0 ? result : descriptor_add(fd, &socket->object);
}

static int adopt(int fd, int flags)
{
    struct shared *shared = calls_instance();
    int protocol = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)}) < 0)
        return -errno;

    int domain = kernel_option(fd, SOL_SOCKET, SO_DOMAIN);

    if ((domain != AF_INET && domain != AF_INET6) || protocol != IPPROTO_UDP ||
        kernel_option(fd, SOL_SOCKET, SO_TYPE) != SOCK_DGRAM)
        return -EPROTONOSUPPORT;
    if ((flags & ~UDPDK_ADOPT_LOOPBACK) || kernel_socket_name(fd, false).port != 0)
        return -EINVAL;
    if (descriptors_are_disowned())
        forks_warn();
    if (!shared)
        return -ENETDOWN;
    /* This folder changes the engine's tables itself, and knows the host's routes only then. */
    if (instance_ops != &local_instance_ops)
        return -EOPNOTSUPP;

    int result = host_has_socket(fd) ? adopt_as(shared, fd, domain, flags) : -EXDEV;

    if (result >= 0)
        return 0;
    fallback_log(result == -EXDEV    ? "it lies in another network namespace"
                 : result == -EMFILE ? "udpdk has 4,096 sockets already, or no descriptor is free"
                                     : strerror(-result),
                 "a UDP socket goes");
    return result;
}

int udpdk_adopt(int fd, int flags)
{
    return call_lock_table() ? call_unlock_table(adopt(fd, flags)) : -1;
}

/* Whether the process has a child that has not ended. libc's call is a cancellation point. */
static bool has_living_child(void)
{
    siginfo_t ended = {0};

    return syscall(SYS_waitid, P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT, NULL) == 0 &&
           !ended.si_pid;
}

int udpdk_release_for(int fd, const char *reason)
{
    struct call call;

    if (!socket_control_begin(&call, fd))
        return !call.is_foreign ? -1 : descriptor_find(fd) ? (int)public_result(-EINVAL) : 0;

    struct ksock *ksock = &call.socket->ksock;

    if (!ksock->is_adopted)
        return socket_control_end(&call, -EINVAL);
    if (reason) {
        kernel_release_later(call.socket, reason);
    } else {
        /* The parent of a daemon says so as it ends, since the child has closed standard error. */
        if (ksock->forks_before != fork_count() && has_living_child())
            forks_warn();
        ksock->release_reason = "the program has released it";
    }
    return socket_control_end(&call, 0);
}

int udpdk_release(int fd)
{
    return udpdk_release_for(fd, NULL);
}
