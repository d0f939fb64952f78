/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finding the buffers that dead processes had, by mark and sweep. A buffer is in use if the pool,
 * an engine, a socket's ring or the kernel has it, or if it carries a living holder's number.
 *
 * The engines stand still, but other threads go on. A reader tags a buffer before it leaves the
 * ring, so rings are marked first and tags read last. The pool's transits have no such order, and
 * a sweep that meets one is given up.
 */
#include "poller/engine/instance.h"

#include "poller/qos/classifier.h"
#include "poller/shm/shared_queue.h"

#include <stdlib.h>

enum { SWEEP_TRIES = 4, SWEEP_PAUSE_US = 50 };

struct sweep {
    struct shared *shared;
    bool *is_used; /* by index */
};

/* A reader may be taking it apart. It has then tagged all segments, so the walk need only end. */
static void mark(const struct sweep *sweep, const struct rte_mbuf *mbuf)
{
    for (unsigned left = UINT16_MAX; mbuf && left > 0; left--) {
        sweep->is_used[pool_index(mbuf)] = true;
        mbuf = __atomic_load_n(&mbuf->next, __ATOMIC_RELAXED);
    }
}

static void mark_list(const struct sweep *sweep, const struct packet_list *list)
{
    for (struct rte_mbuf *mbuf = list->head; mbuf; mbuf = packet_of(mbuf)->next)
        mark(sweep, mbuf);
}

static void mark_ring(const struct sweep *sweep, const struct rte_ring *ring)
{
    if (!ring)
        return;

    struct rte_mbuf *const *slots = (struct rte_mbuf *const *)(ring + 1);
    uint32_t first = __atomic_load_n(&ring->cons.tail, __ATOMIC_ACQUIRE);
    uint32_t count = __atomic_load_n(&ring->prod.tail, __ATOMIC_ACQUIRE) - first;

    for (uint32_t i = 0; i < RTE_MIN(count, ring->capacity); i++)
        mark(sweep, slots[(first + i) & ring->mask]);
}

static void mark_classifier(const struct sweep *sweep, const struct classifier *classifier)
{
    for (uint64_t left = classifier->busy_sched_queues; left; left &= left - 1) {
        const struct scheduler *scheduler =
            &classifier->sched_queues[__builtin_ctzll(left)].scheduler;

        for (unsigned slice = 0; slice < MAX_SLICES; slice++)
            for (unsigned lane = 0; lane < LANES; lane++)
                mark_list(sweep, &scheduler->lanes[slice][lane]);
    }
    for (unsigned i = 0; i < MAX_INDIRS; i++) {
        const struct indir_member *member;

        LIST_FOREACH (member, &classifier->indirs[i].members, link)
            mark_list(sweep, &member->held);
    }
}

static void mark_engine(const struct sweep *sweep, const struct engine *engine)
{
    const struct partial_datagram *partial;

    for (unsigned i = 0; i < load_relaxed(&engine->pool_cache->count); i++)
        mark(sweep, engine->pool_cache->buffers[i]);
    for (unsigned port = 0; port < sweep->shared->port_count; port++)
        for (unsigned i = 0; i < engine->ports[port].length; i++)
            mark(sweep, engine->ports[port].backlog[i]);
    for (unsigned i = 0; i < MAX_ENGINES; i++)
        mark_ring(sweep, engine->handoff[i]);
    for (unsigned i = 0; i < engine->neighbours.high_water; i++)
        mark_list(sweep, &engine->neighbours.entries[i].held);
    TAILQ_FOREACH(partial, &engine->reassembly.active, link)
    mark_list(sweep, &partial->fragments);
    mark_list(sweep, &engine->to_reinject);
    if (engine->classifier)
        mark_classifier(sweep, engine->classifier);
}

static void mark_sock(const struct sweep *sweep, const struct sock *sock)
{
    union inbox_state inbox = inbox_read(&sock->inbox);

    for (unsigned i = 0; i < sock->rx_count; i++) {
        queue_catch_up(sock_rx(sock, i));
        mark_ring(sweep, sock_rx(sock, i)->ring);
    }
    if (inbox.count > 0)
        mark_list(sweep,
                  &(struct packet_list){.head = pool_buffer(sweep->shared->pool, inbox.top)});
    mark_ring(sweep, sock->tx.ring);
    mark_list(sweep, &sock->errors);
}

/* What a driver keeps in its rings has no tag, and cannot be told from a lost buffer. */
static bool some_driver_keeps_buffers(const struct shared *shared)
{
    for (unsigned i = 0; i < shared->port_count; i++)
        if (shared->ports[i].keeps_buffers && !shared->ports[i].is_stopped)
            return true;
    return false;
}

/* Whether `is_used` is now false for exactly the lost buffers. */
static bool find_lost(const struct sweep *sweep)
{
    const struct shared *shared = sweep->shared;
    const struct rte_mempool *pool = shared->pool;
    bool spares_untagged = some_driver_keeps_buffers(shared);
    uint64_t version = pool_list_spare(pool, sweep->is_used);

    for (unsigned i = 0; i < shared->engine_count; i++)
        mark_engine(sweep, shared->engines[i]);
    for (unsigned i = 0; i < MAX_SOCKETS; i++)
        mark_sock(sweep, &shared->socks[i]);
    if (!pool_is_still(pool, version))
        return false;
    for (unsigned i = 0; i < pool->size; i++) {
        if (sweep->is_used[i])
            continue;

        const struct rte_mbuf *mbuf = pool_buffer(pool, i);
        unsigned holder = buffer_holder(mbuf);

        sweep->is_used[i] =
            holder == HOLDER_NONE ? spares_untagged || port_holds(mbuf) : holder != HOLDER_GONE;
    }
    return pool_is_still(pool, version);
}

static void free_lost(const struct sweep *sweep)
{
    struct shared *shared = sweep->shared;

    for (unsigned i = 0; i < shared->pool->size; i++) {
        if (sweep->is_used[i])
            continue;

        struct rte_mbuf *mbuf = pool_buffer(shared->pool, i);

        if (buffer_holder(mbuf) == HOLDER_NONE && shared->sweep_counts_drops)
            drop(&shared->engines[0]->drops, DROP_PROCESS_DIED, NULL);
        buffer_set_holder(mbuf, HOLDER_NONE);
        mbuf->next = NULL;
        mbuf->nb_segs = 1;
        pool_put(shared->pool, &mbuf, 1);
    }
}

void engine_sweep(struct shared *shared)
{
    struct sweep sweep = {shared, malloc(shared->pool->size * sizeof(bool))};

    atomic_store(&shared->sweep_is_due, true);
    for (unsigned tries = 0; sweep.is_used && tries < SWEEP_TRIES; tries++) {
        if (find_lost(&sweep)) {
            free_lost(&sweep);
            shared->sweep_counts_drops = false;
            atomic_store(&shared->sweep_is_due, false);
            break;
        }
        sleep_us(SWEEP_PAUSE_US);
    }
    free(sweep.is_used);
}
