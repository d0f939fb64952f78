/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A stand-in is an instance in a client's own memory, without ports or a poller. It keeps the state
 * of the sockets while their kernel sockets carry everything.
 */
#pragma once

#include "lib/fd/instance_ops.h"

extern const struct instance_ops stand_in_ops;

/*
 * These have a pool of their own for zero copy, which in a preloaded program is empty. NULL if
 * memory is short. The second has `old`'s interfaces, and with `keeps_pool` uses its pool instead;
 * if only the pool's memory is lacking, it has an empty one.
 */
struct shared *stand_in_create_alone(void);
struct shared *stand_in_create(const struct shared *old, bool keeps_pool);

/* Leaves it without buffers. */
void stand_in_drop_pool(struct shared *shared);

/* NULL does nothing. */
void stand_in_destroy(struct shared *stand_in);
