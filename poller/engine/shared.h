/* SPDX-License-Identifier: BSD-3-Clause */
/* Making and freeing the shared state. */
#pragma once

#include "poller/shm/shared.h"

/* NULL if memory is short. */
struct shared *shared_create(struct rte_mempool *pool, unsigned engine_count);

/* Frees the engines and the rings too. Packets still in them are left to go with the pool. */
void shared_destroy(struct shared *shared);

/* Nobody must work on the state of another version's library. */
bool build_is_ours(const char build[BUILD_SIZE]);
