/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/deliver.h"

#include "poller/shm/notify.h"
#include "poller/shm/pool.h"
#include "poller/shm/shared_queue.h"

/* A socket counts as being read for this long after a receive call. */
enum { BEING_READ_MS = 100 };

/*
 * A socket may take a buffer while it holds at most this many. Sockets that nobody reads stop
 * getting buffers while the others still have plenty.
 */
static int64_t share_of(struct engine *engine, const struct sock *sock)
{
    if (engine->pool_spare == 0)
        engine->pool_spare = pool_spare(engine->shared->pool);

    int64_t spare = engine->pool_spare;

    if (within_ms(engine->now, load_relaxed(&sock->read_at), BEING_READ_MS) ||
        load_relaxed(&sock->rx.sleepers) > 0)
        return spare - POOL_FLOOR_ACTIVE;
    return spare < POOL_FLOOR_EMPTY ? -1 : RTE_MAX(spare - POOL_FLOOR_BACKLOG, INT64_C(0));
}

bool deliver_is_within_share(struct engine *engine, const struct sock *sock, unsigned waiting)
{
    queue_catch_up(sock_rx(sock, engine->queue));
    return (int64_t)(queue_buffers(sock_rx(sock, engine->queue)) + waiting) <=
           share_of(engine, sock);
}

void deliver_refuse(struct engine *engine, struct sock *sock, enum drop_reason reason,
                    struct rte_mbuf *mbuf)
{
    atomic_fetch_add_explicit(&sock->rx_dropped, 1, memory_order_relaxed);
    drop(&engine->drops, reason, mbuf);
}

/* Consumes what the ring has not taken. */
static NOINLINE void spill_or_drop(struct engine *engine, struct sock *sock,
                                   struct rte_mbuf **mbufs, unsigned count)
{
    struct queue *queue = sock_rx(sock, engine->queue);
    unsigned done = 0;
    bool has_room = true;

    if (queue->is_shared)
        shared_queue_will_spill(queue);
    while (done < count && (has_room = queue_has_room(queue)) &&
           spill_push(&engine->spills, queue, mbufs[done], engine->now, &engine->delivering) == 0)
        packet_free(mbufs[done++]);
    if (done == count)
        return;
    atomic_fetch_add_explicit(&sock->rx_dropped, count - done, memory_order_relaxed);
    drop_burst(&engine->drops, has_room ? DROP_SOCKET_SHARE : DROP_SOCKET_FULL, mbufs + done,
               count - done);
}

static void enqueue(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                    unsigned count, int64_t share)
{
    struct queue *queue = sock_rx(sock, engine->queue);
    unsigned pushed = 0;

    if (unlikely(queue->is_shared)) {
        shared_queue_catch_up(queue);
        shared_queue_label(queue, mbufs, count);
    }
    if (unlikely(!queue_has_room(queue))) {
        atomic_fetch_add_explicit(&sock->rx_dropped, count, memory_order_relaxed);
        drop_burst(&engine->drops, DROP_SOCKET_FULL, mbufs, count);
        return;
    }
    notify_before(engine, sock, EVENTS_READABLE);
    if (likely(spill_is_empty(&queue->spill)))
        pushed =
            queue_push(queue, mbufs, count, queue_room(queue),
                       share - (int64_t)queue_buffers(queue), packet_length, &engine->delivering);
    if (unlikely(pushed < count))
        spill_or_drop(engine, sock, mbufs + pushed, count - pushed);
    notify_after(engine, sock, EVENTS_READABLE);
    engine->wake_bits |= queue->wake_bit;
}

FLATTEN NOINLINE void deliver(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                              unsigned count)
{
    enqueue(engine, sock, mbufs, count, share_of(engine, sock));
}

void deliver_admitted(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                      unsigned count)
{
    if (count > 0)
        enqueue(engine, sock, mbufs, count, INT64_MAX);
}
