/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The members of an instance that came later: clients. The first member is their owner.
 *
 * A client may be killed at any instruction, so it takes no lock that others need, and leaves the
 * pool alone. It gets empty buffers through one ring, and gives them back through another. The
 * engine marks each buffer that it passes to a client, and wipes the mark from each that it gets
 * back. So when a client has gone, the marks tell what it had.
 */
#pragma once

#include "poller/base/limits.h"

#include <rte_mbuf.h>
#include <rte_ring.h>
#include <stdbool.h>

struct sock;
struct engine;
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

/* For all segments. Zero wipes the marks. */
void client_mark(const struct shared *shared, struct rte_mbuf *const *mbufs, unsigned count,
                 unsigned number);

/* With the first engine's lock: takes back what clients have returned, and supplies them. */
void clients_serve(struct engine *engine);

/* Buffers in those rings. */
unsigned clients_spare_buffers(const struct shared *shared);

/* ---- For the owner. These two take engine_lock() themselves. ---- */

/* 0 or a negative errno. */
int client_admit(struct shared *shared, unsigned number);

/* Takes back all its buffers, once it has no sock left. */
void client_dismiss(struct shared *shared, unsigned number);

/* Under engine_lock(): makes a sock the owner's, in whatever state the client has left it. */
void client_vacate(struct engine *engine, struct sock *sock);
