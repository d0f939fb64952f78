/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/client.h"

#include "poller/base/compiler.h"
#include "poller/shm/shared.h"

NOINLINE void client_mark(const struct shared *shared, struct rte_mbuf *const *mbufs,
                          unsigned count, unsigned number)
{
    for (unsigned i = 0; i < count; i++)
        for (struct rte_mbuf *segment = mbufs[i]; segment; segment = segment->next)
            *client_mark_of(&shared->clients, segment) = (uint8_t)number;
}
