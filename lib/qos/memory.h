/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory that every engine can reach, and that only an instance with a policy pays for. */
#pragma once

#include "poller/shm/shared.h"

/* `is_shared`: the poller may be another process. If it is not, DPDK's heap may be unable to grow.
 */
void policy_memory_choose(bool is_shared);

/* Zeroed, or NULL. */
void *policy_alloc(size_t size);
void policy_free(void *memory);

/* free(), for a large text. On its own it would keep up to 64 MB of pages in the application. */
void free_with_pages(void *memory);

/* Gives each engine its classifier, unless it has it. 0, -ENOMEM or -ENETDOWN. For any thread. */
int classifiers_provide(struct shared *shared);

/* Once no engine runs. */
void classifiers_release(struct shared *shared);
