/* SPDX-License-Identifier: BSD-3-Clause */
/* Sockets as the application's threads see them, and the table from descriptors to sockets. */
#pragma once

#include "lib/socket/caller.h"
#include "poller/engine.h"

#include <pthread.h>

/* The application's end of one of a channel's queues. */
struct socket_end {
    /* Makes one of several threads the ring's single producer or consumer. Never held to wait. */
    alignas(RTE_CACHE_LINE_SIZE) pthread_mutex_t lock;
    _Atomic int64_t timeout_us; /* zero: none; negative: do not wait */
};

struct socket {
    struct socket_end rx;
    struct socket_end tx;

    alignas(RTE_CACHE_LINE_SIZE) struct shared *shared;
    struct engine *engine;
    struct channel *channel;
    uint64_t serial; /* never the same for two sockets, and never zero */
    int fd;
    bool nonblocking;
    _Atomic bool bound;    /* its store publishes the channel's local endpoint */
    _Atomic bool can_send; /* it is bound, and has a TX ring */
    _Atomic bool closing;
};

/* Lets udpdk_socket() open sockets on this instance. */
void sockets_start(struct shared *shared);

/* Closes all sockets, once their calls have ended. What they have sent stays queued. */
void sockets_stop(void);

/* In the child of a fork: forgets the parent's sockets without touching them. */
void sockets_disown(void);

/* Calls `visit` for each open socket. None is opened or closed meanwhile. */
void sockets_visit(void (*visit)(const struct socket *socket, void *context), void *context);

/* A call in progress on a socket. */
struct call {
    struct caller *self;
    struct socket *socket;
};

/* Returns 0, after which call_end() must follow, or a negative errno. */
int call_begin(struct call *call, int fd);

/* The public edge: turns a negative errno into -1 and errno. */
static inline ssize_t public_result(ssize_t result)
{
    if (likely(result >= 0))
        return result;
    errno = (int)-result;
    return -1;
}

static inline ssize_t call_end(const struct call *call, ssize_t result)
{
    store_release(&call->self->using, NULL);
    return public_result(result);
}

/* Binds, unless bound. Returns 0, -EINVAL if it was, or another negative errno. */
int socket_bind(struct socket *socket, const struct endpoint *local);

/* Gives a queue a ring that suits `limit`, and then that limit. */
int socket_size_queue(struct socket *socket, struct queue *queue, uint32_t limit);
