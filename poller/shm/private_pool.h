/* SPDX-License-Identifier: BSD-3-Clause */
/* A pool in a process's own memory, for one that has no instance and no EAL. No device can use it.
 */
#pragma once

#include "poller/shm/pool.h"

/* NULL if memory is short. */
struct rte_mempool *private_pool_create(void);
void private_pool_destroy(struct rte_mempool *pool);
