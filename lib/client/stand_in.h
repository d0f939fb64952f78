/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A stand-in is an instance in a client's own memory, without ports or a poller. It keeps the state
 * of the sockets while their kernel sockets carry everything.
 */
#pragma once

#include "lib/fd/instance_ops.h"

extern const struct instance_ops stand_in_ops;

/* With `old`'s interfaces, and a pool without buffers. NULL if memory is short. */
struct shared *stand_in_create(const struct shared *old);

/* Makes it use another pool, or with NULL its own again. */
void stand_in_use_pool(struct shared *stand_in, struct rte_mempool *pool);

/* NULL does nothing. */
/* For a process that has never had an instance. `pool` may be NULL. */
struct shared *stand_in_create_alone(struct rte_mempool *pool);
void stand_in_destroy(struct shared *stand_in);
