/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The members of an instance that came later: tenants. The first member is their landlord.
 *
 * A tenant may be killed at any instruction, so it takes no lock that others need, and leaves the
 * pool alone. It gets empty buffers through one ring, and gives them back through another. The
 * engine marks each buffer that it passes to a tenant, and wipes the mark from each that it gets
 * back. So when a tenant has gone, the marks tell what it had.
 */
#pragma once

#include "poller/base/limits.h"

#include <rte_mbuf.h>
#include <rte_ring.h>
#include <stdbool.h>

struct channel;
struct engine;
struct shared;

/* Tenants are numbered from one. */
struct tenant_table {
    uint32_t present; /* a bit for each; changed under engine_lock() */
    int mark_offset;  /* in an mbuf */
    struct tenant_rings {
        struct rte_ring *supply;
        struct rte_ring *returns;
    } rings[1 + MAX_TENANTS];
};

/* This process's, or zero. */
extern unsigned tenant_number;

static inline bool is_tenant(void)
{
    return unlikely(tenant_number != 0);
}

/* For all segments. Zero wipes the marks. */
void tenant_mark(const struct shared *shared, struct rte_mbuf *const *mbufs, unsigned count,
                 unsigned number);

/* With the first engine's lock: takes back what tenants have returned, and supplies them. */
void tenants_serve(struct engine *engine);

/* Buffers in those rings. */
unsigned tenants_spare_buffers(const struct shared *shared);

/* ---- For the landlord. These two take engine_lock() themselves. ---- */

/* 0 or a negative errno. */
int tenant_admit(struct shared *shared, unsigned number);

/* Takes back all its buffers, once it has no channel left. */
void tenant_dismiss(struct shared *shared, unsigned number);

/* Under engine_lock(): makes a channel the landlord's, in whatever state the tenant has left it. */
void tenant_vacate(struct engine *engine, struct channel *channel);
