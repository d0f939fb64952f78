/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and destroying sockets. */
#include "lib/socket/control.h"
#include "lib/socket/cork.h"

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

static struct socket sockets[MAX_SOCKETS];
static uint8_t states[MAX_SOCKETS];
static const struct ksock_ops *ksock_provider;

unsigned socket_slot(const struct socket *socket)
{
    return (unsigned)(socket - sockets);
}

struct socket *socket_in_slot(unsigned slot)
{
    return &sockets[slot];
}

static void reclaim(struct socket *socket)
{
    if (sock_reclaim(socket->engine, socket->sock) == 0)
        states[socket_slot(socket)] = SLOT_FREE;
}

void socket_close_slot(struct socket *socket)
{
    socket_leave_groups(socket);
    sock_close(socket->engine, socket->sock);
    states[socket_slot(socket)] = SLOT_LINGERING;
    reclaim(socket);
}

static void destroy(struct object *object)
{
    struct socket *socket = container_of(object, struct socket, object);

    if (socket->leave_sets)
        socket->leave_sets(socket);
    socket_set_pollable(socket, -1, false);
    ksock_ops(socket)->close(socket);
    cork_discard(socket);
    states[socket_slot(socket)] = SLOT_FREE; /* the local instance may let it linger */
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

/* Member by member, since a call that races with a close may still read the atomic ones. */
static void init_socket(struct socket *socket, struct shared *shared,
                        const struct socket_params *params)
{
    const size_t zeroed_from = offsetof(struct ksock, next_at);

    socket->engine = shared->engines[socket_slot(socket) % shared->engine_count];
    socket->sock = &shared->socks[socket_slot(socket)];
    socket->is_ipv6 = params->domain == AF_INET6;
    socket->raw_protocol = params->raw_protocol;
    socket->owner = params->owner;
    socket->leave_sets = NULL;
    socket->keeps_address = false;
    socket->keeps_port = params->raw_protocol != 0;
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        socket->sources[family] = ip_any(family);
    store_relaxed(&socket->status_flags, params->type & SOCK_NONBLOCK ? O_NONBLOCK : 0);
    store_relaxed(&socket->rx.timeout_ns, WAIT_FOREVER);
    store_relaxed(&socket->tx.timeout_ns, WAIT_FOREVER);
    store_relaxed(&socket->ksock.ops, &standalone_ops);
    store_relaxed(&socket->ksock.fd, -1);
    store_relaxed(&socket->ksock.pending, 0);
    store_relaxed(&socket->ksock.is_full, false);
    memset((char *)&socket->ksock + zeroed_from, 0, sizeof(socket->ksock) - zeroed_from);
    socket_invalidate_dsts(socket);
}

int socket_open_slot(struct shared *shared, const struct socket_params *params)
{
    struct socket *socket = find_free_slot();

    if (!socket)
        return -EMFILE;
    init_socket(socket, shared, params);
    if (engine_lock(socket->engine) < 0)
        return -ENETDOWN;

    struct sock *sock = socket->sock;

    sock_reset(sock);
    for (unsigned i = 0; i < sock->rx_count; i++)
        store_relaxed(&sock_rx(sock, i)->limit, kernel_default_receive_buffer());
    sock->client = (uint8_t)params->client;
    sock->binding.is_ipv6 = socket->is_ipv6;
    socket_forget_address(socket);
    if (socket->is_ipv6)
        atomic_fetch_and(&sock->flags, ~(uint32_t)FLAG_IP_MULTICAST_ALL);
    engine_unlock(socket->engine);

    int result = params->raw_protocol ? socket_open_raw(socket) : 0;

    if (result < 0) {
        socket_close_slot(socket);
        return result;
    }
    if (params->client)
        states[socket_slot(socket)] = SLOT_PROXY;
    return (int)socket_slot(socket);
}

int socket_create(struct shared *shared, const struct socket_params *params, struct socket **made)
{
    descriptor_remove(params->owner.fd); /* the application has given one of ours to close() */

    int slot = instance_ops->open_socket(shared, params);

    if (slot < 0)
        return slot;
    *made = &sockets[slot];
    init_socket(*made, shared, params);
    object_open(&(*made)->object, OBJECT_SOCKET, destroy);
    states[slot] = SLOT_OPEN;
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

    /* The descriptor reserves the number, and shows readiness if the socket is made pollable. */
    int fd = eventfd(0, EFD_NONBLOCK | (params->type & SOCK_CLOEXEC ? EFD_CLOEXEC : 0));

    if (fd < 0)
        return -errno;
    params->owner.fd = fd;

    int result = socket_create(shared, params, &socket);

    if (result == 0 && (result = ksock_provider->open(socket)) < 0)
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
    return call_lock_table() ? call_unlock_table(open_socket(&params)) : -1;
}

void sockets_start(const struct ksock_ops *ksocks)
{
    ksock_provider = ksocks;
}

/* The application may have given it to plain close(), and the number be a file's by now. */
static bool is_still_an_eventfd(int fd)
{
    char path[32];
    char target[32] = "";

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return readlink(path, target, sizeof(target) - 1) > 0 &&
           strcmp(target, "anon_inode:[eventfd]") == 0;
}

void sockets_stop(void)
{
    for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1)) {
        if (descriptor_kind(fd) != OBJECT_SOCKET)
            continue;
        if (is_still_an_eventfd(fd))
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
