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
    struct rte_mempool *own_pool;
    struct rte_mempool empty_pool;
    char store[sizeof(struct pool_private) + sizeof(struct pool_slot)];
};

void stand_in_drop_pool(struct shared *shared)
{
    struct stand_in *stand_in = container_of(shared, struct stand_in, shared);

    private_pool_destroy(stand_in->own_pool);
    stand_in->own_pool = NULL;
    shared->pool = &stand_in->empty_pool;
}

static struct shared *create(struct rte_mempool *pool)
{
    struct stand_in *made = memory_map_sparse(NULL, sizeof(*made), MAP_PRIVATE | MAP_ANONYMOUS, -1);

    if (made == MAP_FAILED)
        return NULL;
    if (!pool && !log_is_preloaded())
        pool = made->own_pool = private_pool_create();
    shared_init_alone(&made->shared, &made->engine, pool ?: &made->empty_pool);
    made->shared.stepper = this_holder;
    made->shared.host = &made->host;
    engine_update_stepper(&made->engine);
    return &made->shared;
}

static bool lacks_buffers(const struct shared *made)
{
    return made->pool->size == 0 && !log_is_preloaded();
}

struct shared *stand_in_create_alone(void)
{
    struct shared *made = create(NULL);

    if (!made || !lacks_buffers(made))
        return made;
    stand_in_destroy(made);
    return NULL;
}

struct shared *stand_in_create(const struct shared *old, bool keeps_pool)
{
    struct shared *made = create(keeps_pool ? old->pool : NULL);

    if (!made)
        return NULL;
    if (lacks_buffers(made))
        log_warning("there is no memory for buffers, so zero copy fails until an instance is back");
    made->interfaces = old->interfaces;
    /* What comes before the policy, so that a bind is checked as it was. */
    memcpy(made->host, old->host, offsetof(struct host_view, policy));
    return made;
}

void stand_in_destroy(struct shared *stand_in)
{
    if (!stand_in)
        return;
    stand_in_drop_pool(stand_in);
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
