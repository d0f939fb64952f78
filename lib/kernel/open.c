/* SPDX-License-Identifier: BSD-3-Clause */
/* Giving a socket a kernel socket, and taking it away. */
#include "lib/event/set.h"
#include "lib/host/fallback.h"
#include "lib/kernel/explain.h"
#include "lib/socket/leftovers.h"
#include "poller/base/unix_socket.h"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <sys/eventfd.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

/*
 * On an interface with addresses of udpdk's own, both sockets would get each broadcast and
 * multicast. A filter drops the kernel's copy. If the kernel has one of the addresses too, udpdk
 * drops its own copy instead, since the datagram must pass the firewall.
 */
static void filter_multicast(struct socket *socket)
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
    KERNEL_CALL(setsockopt, socket->ksock.fd, SOL_SOCKET, SO_ATTACH_FILTER,
                &(struct sock_fprog){length, code}, sizeof(struct sock_fprog));
    __atomic_store_n(&socket->sock->binding.groups_by_ksock, by_ksock, __ATOMIC_RELAXED);
}

void kernel_follow_interfaces(struct socket *socket)
{
    const struct interface_table *interfaces = &socket->engine->shared->interfaces;
    uint32_t digest = 0;

    for (unsigned i = 0; i < interfaces->count; i++)
        if (!interfaces->entries[i].is_shared)
            digest = digest * 31 + (uint32_t)interfaces->entries[i].index;
    if (digest != load_relaxed(&socket->ksock.filtered) && !ksock_is_released(socket)) {
        store_relaxed(&socket->ksock.filtered, digest);
        filter_multicast(socket);
    }
}

/* Finds the kernel socket another descriptor: one of the application's, or else a hidden one. */
static void vacate(struct object *object, int fd)
{
    struct socket *socket = container_of(object, struct socket, object);

    if (fd != socket->ksock.fd)
        return;

    int other = object->descriptors > 0 ? descriptor_next(0) : -1;

    while (other >= 0 && (other == fd || descriptor_find(other) != object))
        other = descriptor_next(other + 1);
    /* The application may have given it to plain close(), and the number be a file's by now. */
    if (other < 0 && descriptor_inode(fd) == socket->ksock.inode)
        other = RTE_MAX(descriptor_hide(fd), -1);
    ksock_monitor_move(socket, other);
    object_await_calls(object);
}

/* Makes each of the application's descriptors an eventfd. */
static int kernel_hide(struct socket *socket)
{
    if (socket->ksock.is_adopted || descriptor_is_hidden(socket->ksock.fd))
        return 0;

    int readiness = descriptor_move_to_hiding(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    int hidden = readiness < 0 ? readiness : descriptor_hide(socket->ksock.fd);

    if (hidden >= 0) {
        ksock_monitor_move(socket, hidden);
        object_await_calls(&socket->object);
    }
    for (int fd = descriptor_next(0); hidden >= 0 && fd >= 0; fd = descriptor_next(fd + 1))
        if (descriptor_find(fd) == &socket->object)
            dup3(readiness, fd, KERNEL_CALL(fcntl, fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
    descriptor_close_hidden(&readiness);
    return RTE_MIN(hidden, 0);
}

static int attach(struct socket *socket, int fd)
{
    socket->ksock.inode = descriptor_inode(fd);
    store_relaxed(&socket->sock->kernel.is_in_step, true);

    int result = ksock_monitor_add(socket, fd);

    if (result < 0)
        return result;
    kernel_follow_interfaces(socket);
    store_release(&socket->ksock.ops, &kernel_ops);
    socket->sock->binding.has_ksock = true;
    socket->object.vacate = vacate;
    return 0;
}

static int kernel_make(const struct socket_params *params)
{
    bool is_alone = owner_is_gone && peer_ops() && !host_has_own();

    if (params->raw_protocol || !(is_alone || host_needs_ksocks()))
        return -ENOENT;

    int fd = KERNEL_CALL(socket, params->domain, params->type, 0);

    if (fd < 0 || host_has_socket(fd))
        return fd;
    close_fd(&fd);
    return -EXDEV;
}

static int kernel_open(struct socket *socket, int fd)
{
    socket->ksock.takes_loopback = true;
    return attach(socket, fd);
}

/* From now on the kernel gets all of the socket's datagrams, and first those that are queued. */
static void hand_over(struct socket *socket, const char *reason)
{
    pthread_mutex_lock(&socket->lock);
    socket_command(socket, (struct socket_command){SOCKET_RELEASE, .data = reason,
                                                   reason ? (socklen_t)strlen(reason) : 0});
    store_relaxed(&socket->sock->kernel.is_released, true); /* even if the owner has gone */
    if (owner_is_gone)
        socket_mark_released(socket);
    socket_invalidate_dsts(socket);
    pthread_mutex_unlock(&socket->lock);
}

static void kernel_close(struct socket *socket)
{
    int fd = socket->ksock.fd;

    if (fd >= 0)
        ksock_monitor_move(socket, -1);
    if (descriptor_is_hidden(fd))
        descriptor_close_hidden(&fd);
}

void kernel_release(struct socket *socket, const char *reason)
{
    struct shared *shared = socket->engine->shared;

    if (leftovers_exist(socket))
        log_warning("a socket that goes to the kernel loses what was queued in the last instance");
    hand_over(socket, reason);
    /* Those cannot be given to the kernel, so the descriptor stays udpdk's until a later call. */
    if (peer_ops() && !peer_ops()->release(socket))
        return;
    sets_release_socket(socket);
    descriptors_remove(&socket->object);
    sleepers_wake(&shared->sleepers, WAKE_ALL); /* those in poll() must ask the kernel now */
}

void kernel_release_later(struct socket *socket, const char *reason)
{
    socket->ksock.release_reason = fallback_log(reason, "a UDP socket goes");
}

const struct ksock_ops kernel_ops = {
    .make = kernel_make,
    .open = kernel_open,
    .close = kernel_close,
    .release = kernel_release,
    .hide = kernel_hide,
    .watch = kernel_watch,
    .settle = kernel_settle,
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

    int result = socket_create(shared, &params, &socket);

    if (result < 0)
        return result;
    socket->ksock.is_adopted = true;
    socket->ksock.takes_loopback = flags & UDPDK_ADOPT_LOOPBACK;
    result = attach(socket, fd);
    if (result < 0)
        socket_discard(socket);
    return result < 0 ? result : descriptor_add(fd, &socket->object);
}

static int adopt(int fd, int flags)
{
    struct shared *shared = calls_instance();
    int result =
        KERNEL_CALL(getsockopt, fd, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)});
    int domain = kernel_udp_domain(fd);

    if (!domain)
        return result < 0 ? result : -EPROTONOSUPPORT;
    if ((flags & ~UDPDK_ADOPT_LOOPBACK) || kernel_socket_name(fd, false).port != 0)
        return -EINVAL;
    if (!shared)
        return -ENETDOWN;
    do
        result = host_has_socket(fd) ? adopt_as(calls_instance(), fd, domain, flags) : -EXDEV;
    while (result == -ENETDOWN && calls_move_if_due());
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

int udpdk_release_for(int fd, const char *reason)
{
    struct call call;

    if (!socket_control_begin(&call, fd))
        return !call.is_foreign ? -1 : descriptor_find(fd) ? (int)public_result(-EINVAL) : 0;

    struct ksock *ksock = &call.socket->ksock;

    if (!ksock->is_adopted)
        return socket_control_end(&call, -EINVAL);
    if (reason)
        kernel_release_later(call.socket, reason);
    else
        ksock->release_reason = "the program has released it";
    return socket_control_end(&call, 0);
}

int udpdk_release(int fd)
{
    return udpdk_release_for(fd, NULL);
}
