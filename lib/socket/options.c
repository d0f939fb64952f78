/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_getsockopt() and udpdk_setsockopt(). */
#include "lib/socket/socket.h"

#include <sys/time.h>
#include <udpdk/udpdk.h>

enum {
    /* Linux's minima, and what recent kernels have for net.core.rmem_max and wmem_max. */
    MIN_RECEIVE_BUFFER = 2304,
    MIN_SEND_BUFFER = 4608,
    MAX_BUFFER_REQUEST = 4 << 20,
};

/* A timeout of more than a century is none, and would overflow as nanoseconds. */
#define MAX_TIMEOUT_S INT64_C(4000000000)

union option_value {
    int number;
    struct timeval time;
};

struct socket_option {
    int level;
    int name;
    socklen_t size;
    void (*get)(struct socket *socket, int name, union option_value *value);
    int (*set)(struct socket *socket, int name, const union option_value *value);
};

static _Atomic int64_t *timeout_of(struct socket *socket, int name)
{
    return name == SO_RCVTIMEO ? &socket->rx.timeout_us : &socket->tx.timeout_us;
}

static void get_timeout(struct socket *socket, int name, union option_value *value)
{
    int64_t us = RTE_MAX(load_relaxed(timeout_of(socket, name)), INT64_C(0));

    value->time = (struct timeval){.tv_sec = us / US_PER_S, .tv_usec = us % US_PER_S};
}

static int set_timeout(struct socket *socket, int name, const union option_value *value)
{
    const struct timeval *time = &value->time;
    int64_t us = -1; /* Linux takes a negative time as "do not wait" */

    if (time->tv_usec < 0 || time->tv_usec >= US_PER_S)
        return -EDOM;
    if (time->tv_sec >= 0)
        us = time->tv_sec > MAX_TIMEOUT_S ? 0 : time->tv_sec * US_PER_S + time->tv_usec;
    store_relaxed(timeout_of(socket, name), us);
    return 0;
}

static struct queue *queue_of(struct socket *socket, int name)
{
    return name == SO_RCVBUF ? &socket->channel->rx : &socket->channel->tx;
}

static void get_buffer(struct socket *socket, int name, union option_value *value)
{
    value->number = (int)load_relaxed(&queue_of(socket, name)->limit);
}

static int set_buffer(struct socket *socket, int name, const union option_value *value)
{
    uint32_t doubled = 2 * RTE_MIN((uint32_t)value->number, (uint32_t)MAX_BUFFER_REQUEST);
    uint32_t least = name == SO_RCVBUF ? MIN_RECEIVE_BUFFER : MIN_SEND_BUFFER;

    return socket_size_queue(socket, queue_of(socket, name), RTE_MAX(doubled, least));
}

static bool *reuse_flag_of(struct socket *socket, int name)
{
    struct binding *binding = &socket->channel->binding;

    return name == SO_REUSEADDR ? &binding->reuse_address : &binding->reuse_port;
}

static void get_reuse(struct socket *socket, int name, union option_value *value)
{
    value->number = 0;
    if (engine_lock(socket->engine)) {
        value->number = *reuse_flag_of(socket, name);
        engine_unlock(socket->engine);
    }
}

static int set_reuse(struct socket *socket, int name, const union option_value *value)
{
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    *reuse_flag_of(socket, name) = value->number != 0;
    engine_unlock(socket->engine);
    return 0;
}

static const struct socket_option options[] = {
    {SOL_SOCKET, SO_RCVTIMEO, sizeof(struct timeval), get_timeout, set_timeout},
    {SOL_SOCKET, SO_SNDTIMEO, sizeof(struct timeval), get_timeout, set_timeout},
    {SOL_SOCKET, SO_RCVBUF, sizeof(int), get_buffer, set_buffer},
    {SOL_SOCKET, SO_SNDBUF, sizeof(int), get_buffer, set_buffer},
    {SOL_SOCKET, SO_REUSEADDR, sizeof(int), get_reuse, set_reuse},
    {SOL_SOCKET, SO_REUSEPORT, sizeof(int), get_reuse, set_reuse},
};

static const struct socket_option *find_option(int level, int name)
{
    for (size_t i = 0; i < RTE_DIM(options); i++)
        if (options[i].level == level && options[i].name == name)
            return &options[i];
    return NULL;
}

static int get_option(struct socket *socket, const struct socket_option *option, void *data,
                      socklen_t *size)
{
    union option_value value;

    if (!size)
        return -EFAULT;
    if ((int)*size < 0)
        return -EINVAL;
    if (!option)
        return -ENOPROTOOPT;

    socklen_t copied = RTE_MIN(*size, option->size);

    if (copied > 0 && !data)
        return -EFAULT;
    option->get(socket, option->name, &value);
    if (copied > 0)
        memcpy(data, &value, copied);
    *size = copied;
    return 0;
}

static int set_option(struct socket *socket, const struct socket_option *option, const void *data,
                      socklen_t size)
{
    union option_value value;

    if (!option)
        return -ENOPROTOOPT;
    if ((int)size < (int)option->size)
        return -EINVAL;
    if (!data)
        return -EFAULT;
    memcpy(&value, data, option->size);
    return option->set(socket, option->name, &value);
}

int udpdk_getsockopt(int sockfd, int level, int optname, void *optval, socklen_t *optlen)
{
    struct call call;
    int result = call_begin(&call, sockfd);

    if (result < 0)
        return (int)public_result(result);
    return (int)call_end(&call,
                         get_option(call.socket, find_option(level, optname), optval, optlen));
}

int udpdk_setsockopt(int sockfd, int level, int optname, const void *optval, socklen_t optlen)
{
    struct call call;
    int result = call_begin(&call, sockfd);

    if (result < 0)
        return (int)public_result(result);
    return (int)call_end(&call,
                         set_option(call.socket, find_option(level, optname), optval, optlen));
}
