/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and destroying sockets. */
#include "lib/client/request.h"
#include "lib/event/set.h"
#include "lib/host/fallback.h"
#include "lib/kernel/forks.h"
#include "lib/socket/cork.h"
#include "lib/socket/kernel_limits.h"
#include "lib/socket/raw.h"
#include "poller/base/heap.h"
#include "poller/net/errors.h"
#include "poller/qos/classifier.h"

#include <sys/eventfd.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

enum { SOCKET_TYPE_MASK = 0xf };

enum slot_state {
    SLOT_FREE,
    SLOT_OPEN,
    SLOT_PROXY,     /* a client has it */
    SLOT_LINGERING, /* closed, with datagrams still to send */
};

static struct socket sockets[MAX_SOCKETS];
static uint8_t states[MAX_SOCKETS];

unsigned socket_slot(const struct socket *socket)
{
    return (unsigned)(socket - sockets);
}

struct socket *socket_in_slot(unsigned slot)
{
    return &sockets[slot];
}

/* Frees a closed socket's slot if all that it sent has left its ring. */
static void reclaim(struct socket *socket)
{
    struct rte_ring *ring = socket->sock->tx.ring;

    if (queue_length(&socket->sock->tx) > 0 || !engine_lock(socket->engine))
        return;
    engine_forget_sock(socket->engine, socket->sock);
    sock_reset(socket->sock);
    engine_unlock(socket->engine);
    heap_free(ring);
    states[socket_slot(socket)] = SLOT_FREE;
}

/* The part that the engine sees. */
static void close_sock(struct socket *socket)
{
    struct sock *sock = socket->sock;

    socket_leave_groups(socket);
    states[socket_slot(socket)] = SLOT_LINGERING;
    if (!engine_lock(socket->engine))
        return;

    struct rte_ring *rings[MAX_ENGINES] = {0};

    if (sock->client)
        client_vacate(socket->engine, sock);
    classifiers_forget_sock(socket->engine->shared, sock);
    socket_unbind(socket);
    for (unsigned i = 0; i < sock->rx_count; i++) {
        struct queue *queue = sock_rx(sock, i);

        queue_purge(queue, &socket->engine->drops);
        rings[i] = queue->ring;
        queue->ring = NULL;
    }
    errors_purge(socket->engine, sock);
    engine_transmit(socket->engine);
    engine_unlock(socket->engine);
    for (unsigned i = 0; i < sock->rx_count; i++)
        heap_free(rings[i]);
    reclaim(socket);
}

static void destroy(struct object *object)
{
    struct socket *socket = container_of(object, struct socket, object);

    sets_forget_socket(socket);
    socket_set_pollable(socket, -1, false);
    ksock_close(socket);
    cork_discard(socket);
    if (is_client()) {
        client_request_only(&(struct client_request){REQUEST_CLOSE, .slot = socket_slot(socket)});
        states[socket_slot(socket)] = SLOT_FREE;
    } else {
        close_sock(socket);
    }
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
static void furnish(struct socket *socket, struct shared *shared, struct socket_kind kind,
                    int flags)
{
    socket->engine = shared->engines[socket_slot(socket) % shared->engine_count];
    socket->sock = &shared->socks[socket_slot(socket)];
    socket->is_ipv6 = kind.domain == AF_INET6;
    socket->raw_protocol = kind.raw_protocol;
    socket->keeps_address = false;
    socket->keeps_port = kind.raw_protocol != 0;
    store_relaxed(&socket->status_flags, flags & SOCK_NONBLOCK ? O_NONBLOCK : 0);
    store_relaxed(&socket->rx.timeout_ns, WAIT_FOREVER);
    store_relaxed(&socket->tx.timeout_ns, WAIT_FOREVER);
}

/* These two return the slot. */

static int open_slot(struct shared *shared, struct socket_kind kind, int flags, unsigned client)
{
    struct socket *socket = find_free_slot();

    if (!socket)
        return -EMFILE;
    furnish(socket, shared, kind, flags);

    int result = socket_change_begin(socket);

    if (result < 0)
        return result;
    sock_reset(socket->sock);
    for (unsigned i = 0; i < socket->sock->rx_count; i++)
        store_relaxed(&sock_rx(socket->sock, i)->limit, kernel_default_receive_buffer());
    socket->sock->client = (uint8_t)client;
    socket->sock->binding.is_ipv6 = socket->is_ipv6;
    socket_forget_address(socket);
    if (socket->is_ipv6)
        atomic_fetch_and(&socket->sock->flags, ~(uint32_t)FLAG_IP_MULTICAST_ALL);
    socket_change_end(socket);
    if (kind.raw_protocol && (result = raw_open(socket)) < 0) {
        close_sock(socket);
        return result;
    }
    return (int)socket_slot(socket);
}

static int rent_slot(struct shared *shared, struct socket_kind kind, int flags, int fd)
{
    struct client_answer answer;
    struct client_request request = {REQUEST_OPEN, .first = kind.domain, .second = fd,
                                     .bytes = {(char)kind.raw_protocol}};
    int slot = client_request(&request, &answer, NULL);

    if (slot >= 0) {
        furnish(&sockets[slot], shared, kind, flags);
        memcpy(sockets[slot].sources, answer.sources, sizeof(answer.sources));
        socket_invalidate_dsts(&sockets[slot]);
    }
    return slot;
}

int proxy_open(struct shared *shared, struct socket_kind kind, unsigned client,
               struct socket_owner owner)
{
    table_lock();

    int slot = open_slot(shared, kind, 0, client);

    if (slot >= 0) {
        ksock_open(&sockets[slot], -1, -1);
        sockets[slot].owner = owner;
        states[slot] = SLOT_PROXY;
    }
    table_unlock();
    return slot;
}

void proxy_close(struct socket *socket)
{
    table_lock();
    close_sock(socket);
    table_unlock();
}

/* Makes `fd` a socket's descriptor. `adoption` is udpdk_adopt()'s flags, or -1. */
static int open_as(int fd, struct shared *shared, struct socket_kind kind, int flags, int adoption)
{
    descriptor_remove(fd); /* the application has given one of ours to plain close() */

    int slot = is_client() ? rent_slot(shared, kind, flags, fd) : open_slot(shared, kind, flags, 0);

    if (slot < 0)
        return slot;

    struct socket *socket = &sockets[slot];
    int result = ksock_open(socket, adoption < 0 ? -1 : fd, adoption);

    if (result < 0)
        return result;
    object_open(&socket->object, OBJECT_SOCKET, destroy);
    socket->object.inherit = adoption < 0 ? NULL : forks_inherit_socket;
    states[socket_slot(socket)] = SLOT_OPEN;
    return descriptor_add(fd, &socket->object);
}

static int open_socket(struct socket_kind kind, int flags)
{
    struct shared *shared = calls_instance();

    if (!shared)
        return -ENETDOWN;

    /* The descriptor reserves the number, and is the readiness descriptor if the socket ever needs
     * one. */
    int fd = eventfd(0, EFD_NONBLOCK | (flags & SOCK_CLOEXEC ? EFD_CLOEXEC : 0));

    if (fd < 0)
        return -errno;

    int result = open_as(fd, shared, kind, flags, -1);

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
    struct socket_kind kind = {domain,
                               (type & SOCKET_TYPE_MASK) == SOCK_RAW ? (uint8_t)protocol : 0};
    int result = check_socket_arguments(domain, type, protocol);

    if (result < 0)
        return (int)public_result(result);
    return call_lock_table() ? call_unlock_table(open_socket(kind, type)) : -1;
}

static int number_of(int fd, int name)
{
    int value = 0;

    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)}) < 0 ? -errno
                                                                                     : value;
}

static int leave_unadopted(int error)
{
    fallback_say(error == -EXDEV    ? "it lies in another network namespace"
                 : error == -EMFILE ? "udpdk has 4,096 sockets already, or no descriptor is free"
                                    : strerror(-error),
                 "a UDP socket goes");
    return error;
}

static int adopt(int fd, int flags)
{
    struct shared *shared = calls_instance();
    union socket_address name = {0};
    int protocol = number_of(fd, SO_PROTOCOL);

    if (protocol < 0)
        return protocol;
    getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof(name)});
    if ((name.family != AF_INET && name.family != AF_INET6) || protocol != IPPROTO_UDP ||
        number_of(fd, SO_TYPE) != SOCK_DGRAM)
        return -EPROTONOSUPPORT;
    if ((flags & ~UDPDK_ADOPT_LOOPBACK) || endpoint_of(&name).port != 0)
        return -EINVAL;
    if (descriptors_are_disowned())
        forks_warn();
    if (shared && is_client())
        return -EOPNOTSUPP;
    if (!shared || !host_has_socket(fd))
        return shared ? leave_unadopted(-EXDEV) : -ENETDOWN;
    store_relaxed(&shared->has_adopted, true);

    int result = open_as(fd, shared, (struct socket_kind){name.family, 0},
                         fcntl(fd, F_GETFL) & O_NONBLOCK, flags);

    return result < 0 ? leave_unadopted(result) : 0;
}

int udpdk_adopt(int fd, int flags)
{
    return call_lock_table() ? call_unlock_table(adopt(fd, flags)) : -1;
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
