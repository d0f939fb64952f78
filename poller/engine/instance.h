/* SPDX-License-Identifier: BSD-3-Clause */
/* What starts, serves and stops an instance sees of the engine. */
#pragma once

#include "poller/engine/engine.h"
#include "poller/net/groups.h"
#include "poller/net/vxlan.h"
#include "poller/shm/pool.h"
#include "poller/shm/private_pool.h"
#include "poller/shm/tap.h"

/* ---- shared.c ---- */

/* NULL if memory is short. */
struct shared *shared_create(struct rte_mempool *pool, unsigned engine_count);

/* The same in zeroed memory of the caller's, with one engine and without DPDK. */
void shared_init_alone(struct shared *shared, struct engine *engine, struct rte_mempool *pool);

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

/* ---- recover.c and sweep.c: for the owner ---- */

/*
 * Once a process has ended and its socks are closed, and while engine_watch_holder() still has its
 * lifeline: repairs the engines that it held, and takes back its buffers. Its number is then free.
 */
void holder_has_gone(struct shared *shared, unsigned holder);

/* The part of that which concerns no one process. Call it again while `sweep_is_due`. */
void engine_recover(struct shared *shared, bool has_run_engines);

/* Under engine_lock(): frees the lost buffers, or else leaves `sweep_is_due` set. */
void engine_sweep(struct shared *shared);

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

/* ---- flush.c ---- */

/* Waits until the devices have all that was sent: for a minute, or a second without progress. */
void engines_flush(const struct shared *shared);

/* ---- clients.c ---- */

/* Names the client that may run the engines, or HOLDER_NONE. Takes engine_lock(). */
void engines_set_stepper(struct shared *shared, unsigned holder);

/* Under engine_lock(), with no thread at the sock's queues: see shared_queue.h and inbox.h. */
void sock_share(struct sock *sock);
void sock_unshare_rx(struct sock *sock);

/* Under engine_lock(): makes a sock the owner's, in whatever state the client has left it. */
void client_vacate(struct engine *engine, struct sock *sock);
