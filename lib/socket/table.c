/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing sockets, and finding one by its descriptor. */
#include "lib/socket/socket.h"

#include <fcntl.h>
#include <rte_malloc.h>
#include <sys/eventfd.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 1 << 20, /* Linux's default fs.nr_open */
    SOCKET_TYPE_MASK = 0xf,
    CLOSE_POLL_US = 50,
};

enum slot_state {
    SLOT_FREE,
    SLOT_OPEN,
    SLOT_LINGERING, /* closed, with datagrams still to send */
};

/*
 * Calls read these two without a lock. They are static so that a call racing with a close, or with
 * udpdk_cleanup(), reads valid memory. Only the pages in use are ever touched.
 */
static struct socket sockets[MAX_SOCKETS];
static _Atomic uint16_t slot_of_fd[MAX_DESCRIPTORS]; /* the index plus one, or zero */

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shared *instance;
static uint8_t states[MAX_SOCKETS];
static uint64_t sockets_opened;
static bool disowned;

static unsigned slot_number(int fd)
{
    return (unsigned)fd < MAX_DESCRIPTORS && !disowned ? atomic_load(&slot_of_fd[fd]) : 0;
}

static SLOW_PATH int not_a_socket(int fd)
{
    return fcntl(fd, F_GETFD) < 0 ? -EBADF : -ENOTSOCK;
}

int call_begin(struct call *call, int fd)
{
    unsigned number = slot_number(fd);

    if (unlikely(number == 0))
        return not_a_socket(fd);
    call->self = caller_self();
    call->socket = &sockets[number - 1];
    if (unlikely(!call->self))
        return -ENOMEM;
    if (unlikely(load_relaxed(&call->self->using)))
        return -EDEADLK;

    /* A hazard pointer: either close_slot() sees this store, or we see that it has begun. */
    atomic_store(&call->self->using, call->socket);

    int result = slot_number(fd) != number                     ? -EBADF
                 : load_relaxed(&call->socket->shared->failed) ? -ENETDOWN
                                                               : 0;

    if (unlikely(result < 0))
        store_release(&call->self->using, NULL);
    return result;
}

/* Frees a closed socket's slot if all that it sent has left its ring. */
static void reclaim(unsigned slot)
{
    struct socket *socket = &sockets[slot];
    struct rte_ring *ring = socket->channel->tx.ring;

    if (queue_length(&socket->channel->tx) > 0 || !engine_lock(socket->engine))
        return;
    engine_forget_channel(socket->engine, socket->channel);
    channel_reset(socket->shared, socket->channel);
    engine_unlock(socket->engine);
    rte_free(ring);
    states[slot] = SLOT_FREE;
}

/* Does all of a close but for the descriptor itself. */
static void close_slot(unsigned slot)
{
    struct socket *socket = &sockets[slot];
    struct channel *channel = socket->channel;

    atomic_store(&slot_of_fd[socket->fd], 0);
    atomic_store(&socket->closing, true);
    while (callers_use(socket)) {
        sleepers_wake(&socket->shared->sleepers, channel->rx.wake_bit | channel->tx.wake_bit);
        sleep_us(CLOSE_POLL_US);
    }
    pthread_mutex_destroy(&socket->rx.lock);
    pthread_mutex_destroy(&socket->tx.lock);
    states[slot] = SLOT_LINGERING;
    if (!engine_lock(socket->engine))
        return;

    struct rte_ring *ring = channel->rx.ring;

    switch_unbind(&socket->shared->l4_switch, &channel->binding);
    queue_purge(&channel->rx, &socket->engine->drops);
    channel->rx.ring = NULL;
    engine_transmit(socket->engine);
    engine_unlock(socket->engine);
    rte_free(ring);
    reclaim(slot);
}

static int find_free_slot(void)
{
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++) {
        if (states[slot] == SLOT_LINGERING)
            reclaim(slot);
        if (states[slot] == SLOT_FREE)
            return (int)slot;
    }
    return -EMFILE;
}

static int open_slot(unsigned slot, int fd, bool nonblocking)
{
    struct socket *socket = &sockets[slot];

    *socket = (struct socket){
        .rx.lock = PTHREAD_MUTEX_INITIALIZER,
        .tx.lock = PTHREAD_MUTEX_INITIALIZER,
        .shared = instance,
        .engine = instance->engines[0],
        .channel = &instance->channels[slot],
        .serial = ++sockets_opened,
        .fd = fd,
        .nonblocking = nonblocking,
    };
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    channel_reset(instance, socket->channel);
    engine_unlock(socket->engine);
    states[slot] = SLOT_OPEN;
    atomic_store(&slot_of_fd[fd], (uint16_t)(slot + 1));
    return fd;
}

static int open_socket(int flags)
{
    if (!instance)
        return -ENETDOWN;

    /* The descriptor only reserves the number. An eventfd is the cheapest kind. */
    int fd = eventfd(0, (flags & SOCK_CLOEXEC ? EFD_CLOEXEC : 0) |
                            (flags & SOCK_NONBLOCK ? EFD_NONBLOCK : 0));

    if (fd < 0)
        return -errno;
    /* The application has given one of our sockets to plain close(). */
    if (slot_number(fd) != 0)
        close_slot(slot_number(fd) - 1);

    int result = fd < MAX_DESCRIPTORS ? find_free_slot() : -EMFILE;

    if (result >= 0)
        result = open_slot((unsigned)result, fd, flags & SOCK_NONBLOCK);
    if (result < 0)
        close(fd);
    return result;
}

static int check_socket_arguments(int domain, int type, int protocol)
{
    if (type & ~(SOCKET_TYPE_MASK | SOCK_NONBLOCK | SOCK_CLOEXEC))
        return -EINVAL;
    if (domain != AF_INET)
        return -EAFNOSUPPORT;
    if (protocol < 0 || protocol >= IPPROTO_MAX)
        return -EINVAL;
    if ((type & SOCKET_TYPE_MASK) != SOCK_DGRAM)
        return -ESOCKTNOSUPPORT;
    return protocol == 0 || protocol == IPPROTO_UDP ? 0 : -EPROTONOSUPPORT;
}

int udpdk_socket(int domain, int type, int protocol)
{
    int result = check_socket_arguments(domain, type, protocol);

    if (result == 0 && (disowned || caller_is_in_call()))
        result = disowned ? -ENETDOWN : -EDEADLK;
    if (result == 0) {
        pthread_mutex_lock(&table_lock);
        result = open_socket(type);
        pthread_mutex_unlock(&table_lock);
    }
    return (int)public_result(result);
}

int udpdk_close(int sockfd)
{
    if (slot_number(sockfd) == 0)
        return close(sockfd);
    if (caller_is_in_call())
        return (int)public_result(-EDEADLK);

    pthread_mutex_lock(&table_lock);

    unsigned number = slot_number(sockfd);

    if (number != 0) {
        close_slot(number - 1);
        close(sockfd);
    }
    pthread_mutex_unlock(&table_lock);
    return (int)public_result(number != 0 ? 0 : -EBADF);
}

void sockets_start(struct shared *shared)
{
    pthread_mutex_lock(&table_lock);
    memset(states, SLOT_FREE, sizeof(states));
    instance = shared;
    pthread_mutex_unlock(&table_lock);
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
    pthread_mutex_lock(&table_lock);
    instance = NULL;
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++) {
        if (states[slot] == SLOT_OPEN) {
            close_slot(slot);
            if (is_still_an_eventfd(sockets[slot].fd))
                close(sockets[slot].fd);
        }
    }
    pthread_mutex_unlock(&table_lock);
    callers_release_caches();
}

void sockets_disown(void)
{
    disowned = true;
}

void sockets_visit(void (*visit)(const struct socket *socket, void *context), void *context)
{
    pthread_mutex_lock(&table_lock);
    for (unsigned slot = 0; slot < MAX_SOCKETS; slot++)
        if (states[slot] == SLOT_OPEN)
            visit(&sockets[slot], context);
    pthread_mutex_unlock(&table_lock);
}
