/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a process needs of its instance, beyond the sockets' rings. The owner does these things
 * itself (lib/socket/local.c). A client may be killed at any instruction, so it leaves them to the
 * owner, by requests (lib/client/remote.c).
 *
 * None is called per datagram, and none is a cancellation point.
 */
#pragma once

#include "poller/engine/datapath.h"

struct socket;
struct socket_command;
struct socket_params;

struct instance_ops {
    /* Zeroed memory that the engine can reach, or NULL. */
    void *(*alloc)(size_t size);
    void (*free)(void *memory);

    /* Gives this process one more doorbell to sleep on. Returns its index, or a negative errno. */
    int (*add_sleeper_doorbell)(struct sleepers *sleepers);

    /* As readyfd_start() and readyfd_stop(). */
    int (*start_readyfd)(struct engine *engine, struct readyfd *readyfd, unsigned doorbell, int fd);
    void (*stop_readyfd)(struct engine *engine, struct readyfd *readyfd);

    /* For a client that has become the `stepper`, or may: gets what it needs to run the engines. */
    void (*take_ports)(struct shared *shared);

    /* Reserves a socket's shared state. Returns its slot, or a negative errno. */
    int (*open_socket)(struct shared *shared, const struct socket_params *params);

    /* Changes that state; lib/socket/control.h lists the commands. */
    int (*control_socket)(struct socket *socket, struct socket_command *command);
};

/* Set while the instance starts, before any call can use it. */
extern const struct instance_ops *instance_ops;
/* In a client, until it has joined again. See lib/client/failover.c. */
extern _Atomic bool owner_is_gone;
/* In a client, from a fork until it next sends or waits. The owner then does not count it. */
extern _Atomic bool is_dormant;

/* For a process that has found that it may not run the engine. */
static inline void instance_take_ports_if_offered(const struct engine *engine)
{
    if (unlikely(load_relaxed(&engine->stepper) == this_holder || load_relaxed(&is_dormant)) &&
        !engine_runs_here(engine))
        instance_ops->take_ports(engine->shared);
}
