/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/client/stand_in.h"

#include "lib/fd/doorbells.h"
#include "lib/host/view.h"
#include "lib/socket/control.h"
#include "poller/base/memory_map.h"
#include "poller/engine/instance.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Most of its pages are never touched. */
struct stand_in {
    struct shared shared;
    struct engine engine;
    struct host_view host;
    struct rte_mempool empty_pool;
    char store[sizeof(struct pool_private) + sizeof(struct pool_slot)];
};

void stand_in_use_pool(struct shared *stand_in, struct rte_mempool *pool)
{
    stand_in->pool = pool ? pool : &container_of(stand_in, struct stand_in, shared)->empty_pool;
}

struct shared *stand_in_create_alone(struct rte_mempool *pool)
{
    struct stand_in *made = memory_map_sparse(NULL, sizeof(*made), MAP_PRIVATE | MAP_ANONYMOUS, -1);

    if (made == MAP_FAILED)
        return NULL;
    shared_init_alone(&made->shared, &made->engine, pool ? pool : &made->empty_pool);
    made->shared.stepper = this_holder;
    made->shared.host = &made->host;
    engine_update_stepper(&made->engine);
    return &made->shared;
}

struct shared *stand_in_create(const struct shared *old)
{
    struct shared *made = stand_in_create_alone(NULL);

    if (!made)
        return NULL;
    made->interfaces = old->interfaces;
    /* What comes before the policy, so that a bind is checked as it was. */
    memcpy(made->host, old->host, offsetof(struct host_view, policy));
    return made;
}

void stand_in_destroy(struct shared *stand_in)
{
    if (stand_in)
        munmap(stand_in, sizeof(struct stand_in));
}

static void *allocate(size_t size)
{
    return calloc(1, size);
}

static int control_socket(struct socket *socket, struct socket_command *command)
{
    return local_instance_ops.control_socket(socket, command);
}

const struct instance_ops stand_in_ops = {
    .alloc = allocate,
    .free = free,
    .add_sleeper_doorbell = sleeper_doorbell_create,
    .start_readyfd = readyfd_start,
    .stop_readyfd = readyfd_stop,
    .open_socket = socket_open_slot,
    .control_socket = control_socket,
};
