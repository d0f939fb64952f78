/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory for rules and classifiers, which every engine can reach. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Only a poller process needs DPDK's heap. Without one, that heap may be unable to grow. */
void qos_memory_init(bool poller_is_process);

/* Zeroed, or NULL. */
void *qos_alloc(size_t size);
void qos_free(void *memory);
