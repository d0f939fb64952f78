/* SPDX-License-Identifier: BSD-3-Clause */
/* What starts, serves and stops an instance sees of the engine. */
#pragma once

#include "poller/engine/engine.h"
#include "poller/net/groups.h"
#include "poller/net/vxlan.h"
#include "poller/shm/pool.h"
#include "poller/shm/tap.h"

/* ---- shared.c ---- */

/* NULL if memory is short. */
struct shared *shared_create(struct rte_mempool *pool, unsigned engine_count);

/* Frees the engines and the rings too. Packets still in them are left to go with the pool. */
void shared_destroy(struct shared *shared);

/* Nobody must work on the state of another version's library. */
bool build_is_ours(const char build[BUILD_SIZE]);

/* ---- loop.c: the poller, which runs an engine whenever no caller does ---- */

/*
 * A thread's function: the loop that begins with this engine. It returns once `shared->stopping` is
 * set and the engine's doorbell rung.
 */
void *poller_run(void *first_engine);

/* ---- stats.c: the counters, summed over the engines ---- */

struct engine_stats {
    uint64_t drops[DROP_REASON_COUNT];
    struct port_counters ports[MAX_PORTS];
    struct port_counters queues[MAX_PORTS][MAX_ENGINES];
    struct port_counters tunnels[MAX_OVERLAYS];
    enum link_state links[MAX_PORTS];
};

/* For any thread of any process. The figures are of one moment only under engine_lock(). */
void engine_read_stats(const struct shared *shared, struct engine_stats *stats);

/* ---- clients.c: the clients' buffers; see poller/shm/client.h ---- */

/* With the first engine's lock: takes back what clients have returned, and supplies them. */
void clients_serve(struct engine *engine);

/* Buffers in those rings. */
unsigned clients_spare_buffers(const struct shared *shared);

/* These two take engine_lock() themselves. The first returns 0 or a negative errno. */
int client_admit(struct shared *shared, unsigned number);

/* Takes back all its buffers, once it has no sock left. */
void client_dismiss(struct shared *shared, unsigned number);

/* Under engine_lock(): makes a sock the owner's, in whatever state the client has left it. */
void client_vacate(struct engine *engine, struct sock *sock);
