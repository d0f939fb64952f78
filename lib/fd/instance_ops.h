/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a process needs of its instance, beyond the sockets' rings. The owner does these things
 * itself (lib/socket/local.c). A client may be killed at any instruction, so it takes no lock that
 * others need, and sends requests to the owner (lib/client/remote.c).
 *
 * None is called per datagram, and none is a cancellation point.
 */
#pragma once

#include "poller/engine/datapath.h"

struct socket;
struct socket_command;
struct socket_params;

struct instance_ops {
    /* Refill and drain a thread's buffer cache. The first returns how many it got. */
    unsigned (*get_buffers)(struct engine *engine, struct rte_mbuf **mbufs, unsigned count);
    void (*put_buffers)(struct engine *engine, struct rte_mbuf *const *mbufs, unsigned count);

    /* Zeroed memory that the engine can reach, or NULL. */
    void *(*alloc)(size_t size);
    void (*free)(void *memory);

    /* Gives this process one more doorbell to sleep on. Returns its index, or a negative errno. */
    int (*add_sleeper_doorbell)(struct sleepers *sleepers);

    /* As readyfd_start() and readyfd_stop(). */
    int (*start_readyfd)(struct engine *engine, struct readyfd *readyfd, unsigned doorbell, int fd);
    void (*stop_readyfd)(struct engine *engine, struct readyfd *readyfd);

    /* Reserves a socket's shared state. Returns its slot, or a negative errno. */
    int (*open_socket)(struct shared *shared, const struct socket_params *params);

    /* Changes that state; lib/socket/control.h lists the commands. */
    int (*control_socket)(struct socket *socket, struct socket_command *command);
};

/* Set while the instance starts, before any call can use it. */
extern const struct instance_ops *instance_ops;
