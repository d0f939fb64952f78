/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and destroying sockets. */
#include "lib/fd/doorbells.h"
#include "lib/socket/control.h"
#include "lib/socket/cork.h"
#include "lib/socket/kernel_calls.h"
#include "lib/socket/leftovers.h"
#include "poller/engine/instance.h"

#include <sys/eventfd.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

enum { SOCKET_TYPE_MASK = 0xf };

enum slot_state {
    SLOT_FREE,
    SLOT_OPEN,
    SLOT_PROXY,     /* it stands for a client's socket */
    SLOT_LINGERING, /* closed, with datagrams still to send */
};

/* In the owner, each one's index is its slot. */
static struct socket sockets[MAX_SOCKETS];
static uint8_t states[MAX_SOCKETS];
static uint16_t holders[MAX_SOCKETS]; /* the processes that have it */
static const struct ksock_ops *ksock_provider;

static uint8_t *state_of(const struct socket *socket)
{
    return &states[socket - sockets];
}

struct socket *socket_in_slot(unsigned slot)
{
    return &sockets[slot];
}

struct socket *socket_next(const struct socket *previous)
{
    for (size_t i = previous ? (size_t)(previous - sockets) + 1 : 0; i < MAX_SOCKETS; i++)
        if (states[i] == SLOT_OPEN)
            return &sockets[i];
    return NULL;
}

static void reclaim(struct socket *socket)
{
    if (sock_reclaim(socket->engine, socket->sock) == 0)
        *state_of(socket) = SLOT_FREE;
}

void socket_hold_slot(struct socket *socket)
{
    holders[socket_slot(socket)]++;
    socket->sock->is_clients = true;
    atomic_store(&socket->sock->has_one_reader, false);
    sock_share(socket->sock);
}

void socket_close_slot(struct socket *socket)
{
    unsigned left = --holders[socket_slot(socket)];

    /* One that was opened by its identity may yet be opened again. */
    atomic_store(&socket->sock->has_one_reader,
                 left == 1 && !(*state_of(socket) == SLOT_PROXY && socket->identity));
    if (left > 0) {
        *state_of(socket) = *state_of(socket) == SLOT_OPEN ? SLOT_OPEN : SLOT_PROXY;
        return;
    }
    readyfd_stop(socket->engine, &socket->sock->readyfd);
    socket_leave_groups(socket);
    sock_close(socket->engine, socket->sock);
    *state_of(socket) = SLOT_LINGERING;
    reclaim(socket);
}

static void destroy(struct object *object)
{
    struct socket *socket = container_of(object, struct socket, object);

    if (peer_ops())
        peer_ops()->close(socket);
    if (socket->leave_sets)
        socket->leave_sets(socket);
    if (socket->sock->readyfd.is_shared && atomic_exchange(&socket->is_pollable, false))
        ksock_ops(socket)->watch(socket, false); /* the others keep the readiness descriptor */
    socket_set_pollable(socket, -1, false);
    descriptor_close_hidden(&socket->kept_eventfd);
    ksock_ops(socket)->close(socket);
    cork_discard(socket);
    leftovers_discard(socket);
    socket->identity = 0;
    *state_of(socket) = SLOT_FREE; /* the local instance may keep it */
    socket_command(socket, (struct socket_command){.op = SOCKET_CLOSE});
}

static struct socket *find_free_slot(void)
{
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++) {
        if (states[slot] == SLOT_LINGERING)
            reclaim(&sockets[slot]);
        if (states[slot] == SLOT_FREE)
            return &sockets[slot];
    }
    return NULL;
}

static void place(struct socket *socket, struct shared *shared, unsigned slot)
{
    store_relaxed(&socket->slot, slot);
    __atomic_store_n(&socket->sock, &shared->socks[slot], __ATOMIC_RELAXED); /* for kernel_poll() */
    socket->engine = engine_of_sock(shared, socket->sock);
}

/* Member by member, since a call that races with a close may still read the atomic ones. */
static void init_socket(struct socket *socket, struct shared *shared, unsigned slot,
                        const struct socket_params *params)
{
    const size_t zeroed_from = offsetof(struct ksock, next_at);

    place(socket, shared, slot);
    socket->identity = params->identity;
    socket->kept_eventfd = -1;
    socket->is_lost = false;
    socket->is_ipv6 = params->domain == AF_INET6;
    socket->raw_protocol = params->raw_protocol;
    socket->owner = params->owner;
    socket->leave_sets = NULL;
    LIST_INIT(&socket->items);
    store_relaxed(&socket->set_bits, 0);
    store_relaxed(&socket->ksock.ops, &standalone_ops);
    store_relaxed(&socket->ksock.fd, -1);
    store_relaxed(&socket->ksock.pending, 0);
    store_relaxed(&socket->ksock.is_full, false);
    store_relaxed(&socket->ksock.leftovers, NULL);
    memset((char *)&socket->ksock + zeroed_from, 0, sizeof(socket->ksock) - zeroed_from);
}

static int open_sock(struct socket *socket, const struct socket_params *params)
{
    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;

    struct sock *sock = socket->sock;

    holders[socket_slot(socket)] = 1;
    sock_reset(socket->engine->shared, sock);
    for (unsigned i = 0; i < sock->rx_count; i++)
        store_relaxed(&sock_rx(sock, i)->limit, kernel_default_receive_buffer());
    sock->is_clients = params->is_proxy;
    atomic_store(&sock->has_one_reader, false);
    if (params->is_proxy && params->identity)
        sock_share(sock);
    sock->binding.is_ipv6 = socket->is_ipv6;
    sock->keeps_address = false;
    sock->keeps_port = params->raw_protocol != 0;
    store_relaxed(&sock->status_flags, params->type & SOCK_NONBLOCK ? O_NONBLOCK : 0);
    store_relaxed(&sock->rx_timeout_ns, WAIT_FOREVER);
    store_relaxed(&sock->tx_timeout_ns, WAIT_FOREVER);
    socket_invalidate_dsts(socket);
    socket_forget_address(socket);
    if (socket->is_ipv6)
        atomic_fetch_and(&sock->flags, ~(uint32_t)FLAG_IP_MULTICAST_ALL);
    engine_unlock(socket->engine);

    int result = params->raw_protocol ? socket_open_raw(socket) : 0;

    if (result < 0)
        socket_close_slot(socket);
    return result;
}

int socket_open_slot(struct shared *shared, const struct socket_params *params)
{
    for (unsigned slot = 0; params->identity && slot < MAX_SOCKETS; slot++) {
        if (states[slot] == SLOT_PROXY && sockets[slot].identity == params->identity) {
            holders[slot]++;
            return (int)slot;
        }
    }

    struct socket *socket = find_free_slot();

    if (!socket)
        return -EMFILE;
    init_socket(socket, shared, (unsigned)(socket - sockets), params);

    int result = open_sock(socket, params);

    if (result == 0 && params->is_proxy)
        *state_of(socket) = SLOT_PROXY;
    return result < 0 ? result : (int)socket_slot(socket);
}

int socket_reopen(struct socket *socket, struct shared *shared)
{
    struct socket_params params = {socket->is_ipv6 ? AF_INET6 : AF_INET, 0, socket->raw_protocol,
                                   .owner = socket->owner, .identity = socket->identity};
    bool is_local = instance_ops->open_socket == socket_open_slot;
    int slot = is_local ? (int)(socket - sockets) : instance_ops->open_socket(shared, &params);

    if (slot < 0)
        return slot;
    place(socket, shared, (unsigned)slot);
    return is_local ? open_sock(socket, &params) : 0;
}

int socket_create(struct shared *shared, const struct socket_params *params, struct socket **made)
{
    descriptor_remove(params->owner.fd); /* the application has given one of ours to close() */

    int slot = instance_ops->open_socket(shared, params);

    if (slot < 0)
        return slot;
    /* A client's sockets keep their places here when they move to other slots. */
    *made = states[slot] == SLOT_FREE ? &sockets[slot] : find_free_slot();
    init_socket(*made, shared, (unsigned)slot, params);
    object_open(&(*made)->object, OBJECT_SOCKET, destroy);
    *state_of(*made) = SLOT_OPEN;
    if (peer_ops())
        peer_ops()->open(*made);
    return 0;
}

void socket_discard(struct socket *socket)
{
    store_relaxed(&socket->object.serial, 0);
    destroy(&socket->object);
}

static int open_socket(struct socket_params *params)
{
    struct shared *shared = calls_instance();
    struct socket *socket;

    if (!shared)
        return -ENETDOWN;

    int fd = ksock_provider->make(params);
    bool is_ksock = fd >= 0;

    if (fd == -ENOENT && owner_is_gone)
        return -ENETDOWN;
    /* Or an eventfd reserves the number, and shows readiness if the socket is made pollable. */
    if (fd == -ENOENT)
        fd = KERNEL_CALL(eventfd2, 0,
                         EFD_NONBLOCK | (params->type & SOCK_CLOEXEC ? EFD_CLOEXEC : 0));
    if (fd < 0)
        return fd;
    params->owner.fd = fd;

    int result = socket_create(shared, params, &socket);

    if (result == 0 && is_ksock && (result = ksock_provider->open(socket, fd)) < 0)
        socket_discard(socket);
    if (result == 0)
        result = descriptor_add(fd, &socket->object);
    if (result < 0)
        close(fd);
    return result;
}

static int check_socket_arguments(int domain, int type, int protocol)
{
    if (type & ~(SOCKET_TYPE_MASK | SOCK_NONBLOCK | SOCK_CLOEXEC))
        return -EINVAL;
    if (domain != AF_INET && domain != AF_INET6)
        return -EAFNOSUPPORT;
    if (protocol < 0 || protocol >= IPPROTO_MAX)
        return -EINVAL;
    if ((type & SOCKET_TYPE_MASK) == SOCK_RAW)
        return protocol > 0 && protocol <= IPPROTO_RAW ? 0 : -EPROTONOSUPPORT;
    if ((type & SOCKET_TYPE_MASK) != SOCK_DGRAM)
        return -ESOCKTNOSUPPORT;
    return protocol == 0 || protocol == IPPROTO_UDP ? 0 : -EPROTONOSUPPORT;
}

int udpdk_socket(int domain, int type, int protocol)
{
    struct socket_params params = {
        domain, type,
        .raw_protocol = (type & SOCKET_TYPE_MASK) == SOCK_RAW ? (uint8_t)protocol : 0};
    int result = check_socket_arguments(domain, type, protocol);

    if (result < 0)
        return (int)public_result(result);
    if (!call_lock_table())
        return -1;
    do
        result = open_socket(&params);
    while (result == -ENETDOWN && calls_move_if_due());
    return call_unlock_table(result);
}

void sockets_start(const struct ksock_ops *ksocks)
{
    ksock_provider = ksocks;
}

/* The application may have given it to plain close(), and the number be a file's by now. */
static bool is_ours_to_close(int fd)
{
    const struct ksock *ksock = &container_of(descriptor_find(fd), struct socket, object)->ksock;
    char path[32];
    char target[32] = "";

    if (ksock->inode && descriptor_inode(fd) == ksock->inode)
        return !ksock->is_adopted;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return readlink(path, target, sizeof(target) - 1) > 0 &&
           strcmp(target, "anon_inode:[eventfd]") == 0;
}

void sockets_stop(void)
{
    for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1)) {
        if (descriptor_kind(fd) != OBJECT_SOCKET)
            continue;
        if (is_ours_to_close(fd))
            descriptor_close(fd);
        else
            descriptor_remove(fd);
    }
    /* Orphans, and those that a call names which is about to find udpdk stopped. */
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++) {
        if (states[slot] == SLOT_OPEN) {
            store_relaxed(&sockets[slot].object.is_orphan, false);
            destroy(&sockets[slot].object);
        }
    }
    memset(states, SLOT_FREE, sizeof(states));
}

void sockets_after_fork(void)
{
    for (struct socket *socket = sockets; socket < sockets + MAX_SOCKETS; socket++) {
        if (*state_of(socket) == SLOT_FREE)
            continue;
        socket->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        memset(&socket->rx, 0, sizeof(socket->rx));
        memset(&socket->tx, 0, sizeof(socket->tx));
        cork_discard(socket);
        leftovers_discard(socket);
        if (*state_of(socket) != SLOT_OPEN)
            *state_of(socket) = SLOT_FREE;
    }
}

void sockets_disown(void)
{
    for (struct socket *socket = NULL; (socket = socket_next(socket)) != NULL;) {
        int fd = atomic_exchange(&socket->ksock.fd, -1);

        if (descriptor_is_hidden(fd))
            descriptor_close_hidden(&fd);
        else if (fd >= 0)
            descriptors_remove(&socket->object);
    }
}

static void visit_locked(struct socket *socket, struct socket_owner owner, socket_visitor *visit,
                         void *context)
{
    pthread_mutex_lock(&socket->lock);
    visit(socket, owner, context);
    pthread_mutex_unlock(&socket->lock);
}

void sockets_visit(socket_visitor *visit, void *context)
{
    bool is_visited[MAX_SOCKETS] = {false};
    pid_t self = getpid();

    table_lock();
    for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1)) {
        if (descriptor_kind(fd) != OBJECT_SOCKET)
            continue;

        struct socket *socket = container_of(descriptor_find(fd), struct socket, object);

        if (!is_visited[socket_slot(socket)])
            visit_locked(socket, (struct socket_owner){self, fd}, visit, context);
        is_visited[socket_slot(socket)] = true;
    }
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++)
        if (states[slot] == SLOT_PROXY)
            visit_locked(&sockets[slot], sockets[slot].owner, visit, context);
    table_unlock();
}
