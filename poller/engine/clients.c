/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/engine/instance.h"

#include "poller/base/heap.h"
#include "poller/engine/engine.h"
#include "poller/shm/pool.h"

enum { SUPPLY_SIZE = 256, RETURNS_SIZE = 2000 };

static void serve(const struct shared *shared, unsigned number)
{
    const struct client_rings *rings = &shared->clients.rings[number];
    struct rte_mbuf *burst[BURST];

    for (unsigned left = rte_ring_count(rings->returns); left > 0;) {
        unsigned count = rte_ring_sc_dequeue_burst(rings->returns, (void **)burst,
                                                   RTE_MIN(left, (unsigned)BURST), NULL);

        client_mark(shared, burst, count, 0);
        rte_mempool_put_bulk(shared->pool, (void **)burst, count);
        left -= count;
    }
    for (unsigned held = rte_ring_count(rings->supply); held + BURST <= SUPPLY_SIZE;
         held += BURST) {
        /* The first burst is for a sender with nothing queued, and leaves it its floor. */
        unsigned spare = pool_spare(shared->pool);
        bool is_allowed = held == 0 ? pool_allows(spare, BURST, POOL_FLOOR_SENDER)
                                    : pool_allows(spare, held, POOL_FLOOR_ACTIVE);

        if (!is_allowed || rte_mempool_get_bulk(shared->pool, (void **)burst, BURST) < 0)
            break;
        client_mark(shared, burst, BURST, number);
        rte_ring_sp_enqueue_bulk(rings->supply, (void **)burst, BURST, NULL);
    }
}

NOINLINE void clients_serve(struct engine *engine)
{
    for (uint32_t left = engine->shared->clients.present; left; left &= left - 1)
        serve(engine->shared, (unsigned)__builtin_ctz(left));
}

unsigned clients_spare_buffers(const struct shared *shared)
{
    unsigned buffers = 0;

    for (uint32_t left = shared->clients.present; left; left &= left - 1) {
        const struct client_rings *rings = &shared->clients.rings[__builtin_ctz(left)];

        buffers += rte_ring_count(rings->supply) + rte_ring_count(rings->returns);
    }
    return buffers;
}

static void free_rings(const struct client_rings *rings)
{
    heap_free(rings->supply);
    heap_free(rings->returns);
}

/*
 * The client's threads sleep uncounted, since one that is killed would stay counted. Instead the
 * client as a whole always counts as asleep.
 */
static void count_as_sleeper(struct sleepers *sleepers, int change)
{
    atomic_fetch_add(&sleepers->readyfds, (uint32_t)change);
}

int client_admit(struct shared *shared, unsigned number)
{
    static const struct rte_mbuf_dynfield mark = {.name = "udpdk_tenant", .size = 1, .align = 1};
    struct engine *engine = shared->engines[0];
    struct client_rings rings = {queue_ring_create(SUPPLY_SIZE * QUEUE_BUFFER_CHARGE),
                                 queue_ring_create(RETURNS_SIZE * QUEUE_BUFFER_CHARGE)};

    heap_lock();

    int offset = rte_mbuf_dynfield_register(&mark);

    heap_unlock();

    bool has_room = rings.supply && rings.returns && offset >= 0;

    if (!has_room || engine_lock(engine) < 0) {
        free_rings(&rings);
        return has_room ? -ENETDOWN : -ENOMEM;
    }
    shared->clients.mark_offset = offset;
    shared->clients.rings[number] = rings;
    shared->clients.present |= 1U << number;
    count_as_sleeper(&shared->sleepers, 1);
    serve(shared, number);
    engine_unlock(engine);
    return 0;
}

struct sweep {
    const struct shared *shared;
    unsigned number;
};

static void free_if_marked(struct rte_mempool *pool, void *context, void *object, unsigned index)
{
    const struct sweep *sweep = context;
    struct rte_mbuf *mbuf = object;

    (void)index;
    if (*client_mark_of(&sweep->shared->clients, mbuf) != sweep->number)
        return;
    *client_mark_of(&sweep->shared->clients, mbuf) = 0;
    mbuf->next = NULL;
    mbuf->nb_segs = 1;
    rte_mempool_generic_put(pool, &object, 1, NULL);
}

void client_dismiss(struct shared *shared, unsigned number)
{
    if (engine_lock(shared->engines[0]) < 0)
        return;
    shared->clients.present &= ~(1U << number);
    count_as_sleeper(&shared->sleepers, -1);
    engine_unlock(shared->engines[0]);
    rte_mempool_obj_iter(shared->pool, free_if_marked, &(struct sweep){shared, number});
    free_rings(&shared->clients.rings[number]);
}

/* Undoes an operation that was begun and not finished. Returns how many datagrams it holds. */
static unsigned take_over(const struct shared *shared, struct rte_ring *ring)
{
    struct rte_ring_zc_data slots;

    if (!ring)
        return 0;
    ring->prod.head = ring->prod.tail;
    ring->cons.head = ring->cons.tail;

    unsigned count = rte_ring_dequeue_zc_burst_start(ring, rte_ring_get_size(ring), &slots, NULL);

    if (count > 0) {
        client_mark(shared, slots.ptr1, slots.n1, 0);
        client_mark(shared, slots.ptr2, count - slots.n1, 0);
        rte_ring_dequeue_zc_finish(ring, 0);
    }
    return count;
}

void client_vacate(struct engine *engine, struct sock *sock)
{
    struct queue *tx = &sock->tx;

    for (unsigned i = 0; i < sock->rx_count; i++)
        take_over(engine->shared, sock_rx(sock, i)->ring);
    store_relaxed(&tx->in.datagrams,
                  load_relaxed(&tx->out.datagrams) + take_over(engine->shared, tx->ring));
    engine_mark_pending(engine, sock);
    store_relaxed(&sock->rx.sleepers, 0);
    store_relaxed(&tx->sleepers, 0);
    store_relaxed(&sock->readyfds, 0);
    LIST_INIT(&sock->epitems);
    sock->client = 0;
}
