/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Clients: processes that have joined an instance which another process, the owner, has started.
 *
 * A client may be killed at any instruction, so it takes no lock that others need, and leaves the
 * pool alone. It gets empty buffers through one ring, and gives them back through another. The
 * engine marks each buffer that it passes to a client, and wipes the mark from each that it gets
 * back. So when a client has gone, the marks tell what it had.
 */
#pragma once

#include "poller/base/limits.h"

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>
#include <rte_ring.h>
#include <stdbool.h>

struct shared;

/* Clients are numbered from one. */
struct client_table {
    uint32_t present; /* a bit for each; changed under engine_lock() */
    int mark_offset;  /* in an mbuf */
    struct client_rings {
        struct rte_ring *supply;
        struct rte_ring *returns;
    } rings[1 + MAX_CLIENTS];
};

static inline uint8_t *client_mark_of(const struct client_table *clients, struct rte_mbuf *mbuf)
{
    return RTE_MBUF_DYNFIELD(mbuf, clients->mark_offset, uint8_t *);
}

/* For all segments. Zero wipes the marks. */
void client_mark(const struct shared *shared, struct rte_mbuf *const *mbufs, unsigned count,
                 unsigned number);
