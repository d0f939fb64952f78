/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/submit.h"

#include "lib/socket/pacing.h"
#include "poller/net/output.h"
#include "poller/shm/notify.h"
#include "poller/shm/pool.h"

enum {
    /* A send that starts this soon after the thread's last one ended belongs to a run. */
    RUN_GAP_US = 1,
    /* The first sends of a run still go straight out, so that a short run is never delayed. */
    RUN_START = 4,
};

/* Senders whose port has stalled must not take the buffers that receivers and ARP need. */
uint64_t datagram_buffer_allowance(const struct socket *socket)
{
    uint64_t held = queue_buffers(&socket->sock->tx);
    unsigned spare = pool_spare(socket->engine->shared->pool);

    if (likely(pool_allows(spare, held, POOL_FLOOR_BACKLOG)))
        return (spare - POOL_FLOOR_BACKLOG - held) / 2 + 1;
    return held == 0 && pool_allows(spare, held, POOL_FLOOR_SENDER);
}

/* Counted from one. */
static unsigned place_in_run(const struct call *call, uint64_t now)
{
    struct caller *self = call->self;
    unsigned place = within_us(now, self->sent_at, RUN_GAP_US) ? self->sends_in_a_row + 1 : 1;

    /* Such a thread could keep the poller from its deadline for as long as it computes. */
    if (place > RUN_START && call->shared->poller_is_confined && caller_is_real_time(self, now))
        return 1;
    return place;
}

static bool may_wait(const struct engine *engine, unsigned place, uint64_t now)
{
    return place > RUN_START && place < RUN_START + pacing_batch(engine, now);
}

static void note_deferred(const struct call *call, unsigned place, uint64_t now)
{
    call->self->sends_in_a_row = place;
    call->self->sent_at = now;
    store_relaxed(&call->socket->engine->deferred_at, now);
}

static void note_flushed(const struct call *call, unsigned place)
{
    call->self->sends_in_a_row = RTE_MIN(place, (unsigned)RUN_START);
    call->self->sent_at = clock_now();
}

/* With the engine's lock held. */
static void count_direct(const struct socket *socket, uint32_t udp_length)
{
    queue_tally_add(&socket->sock->tx.direct, 1, udp_length, 0);
    notify_sent(socket->engine, socket->sock);
}

bool datagram_submit_as_frame(const struct call *call, struct dst *dst,
                              const struct outgoing *message)
{
    const struct socket *socket = call->socket;
    struct engine *engine = socket->engine;

    if (message->length >= dst->framed_below || message->part_count != 1 ||
        !message->parts->iov_base || socket_has_error(socket) ||
        queue_length(&socket->sock->tx) > 0)
        return false;

    struct rte_mbuf *frame = socket_alloc(call);
    uint64_t now = clock_now();
    unsigned place = place_in_run(call, now);

    if (unlikely(!frame || !engine_try_lock(engine, now))) {
        socket_free(call, frame);
        return false;
    }

    bool is_open = port_backlog(&engine->ports[dst->run.port]) < BURST &&
                   run_aim(engine, &dst->run, &dst->meta);

    if (likely(is_open)) {
        run_output_one(engine, &dst->run, frame, message->parts);
        count_direct(socket, (uint32_t)(message->length + sizeof(struct udp_header)));
    }
    if (likely(is_open) && may_wait(engine, place, now)) {
        note_deferred(call, place, now);
        engine_unlock(engine); /* which has the poller see to the port's backlog */
        return true;
    }
    engine_transmit(engine);
    engine_unlock(engine);
    if (likely(is_open))
        note_flushed(call, place);
    else
        socket_free(call, frame);
    return is_open;
}

/* Skips the ring. False if something is ahead in it, or the engine cannot take the datagram now. */
static bool send_directly(const struct socket *socket, struct rte_mbuf *mbuf, uint64_t now)
{
    uint32_t bytes = mbuf->pkt_len;

    if (queue_length(&socket->sock->tx) > 0 || !engine_try_lock(socket->engine, now))
        return false;

    bool sent = engine_output(socket->engine, mbuf);

    engine_transmit(socket->engine);
    if (likely(sent))
        count_direct(socket, bytes);
    engine_unlock(socket->engine);
    return sent;
}

static unsigned enqueue(struct socket *socket, struct rte_mbuf *const *mbufs, unsigned count)
{
    biased_lock(&socket->tx.lock);

    unsigned queued = queue_push(&socket->sock->tx, mbufs, count);

    biased_unlock(&socket->tx.lock);
    if (likely(queued > 0))
        engine_mark_pending(socket->engine, socket->sock);
    return queued;
}

unsigned datagrams_submit(const struct call *call, struct rte_mbuf *const *mbufs, unsigned count)
{
    unsigned queued = enqueue(call->socket, mbufs, count);

    engine_flush(call->socket->engine, clock_now());
    return queued;
}

bool datagram_submit(const struct call *call, struct rte_mbuf *mbuf)
{
    struct engine *engine = call->socket->engine;
    uint64_t now = clock_now();
    unsigned place = place_in_run(call, now);

    if (place > RUN_START || !send_directly(call->socket, mbuf, now)) {
        if (unlikely(!datagram_buffer_allowance(call->socket) || !enqueue(call->socket, &mbuf, 1)))
            return false;
        if (may_wait(engine, place, now)) {
            note_deferred(call, place, now);
            engine_need_poller(engine, now);
            return true;
        }
        engine_flush(engine, now);
    }
    note_flushed(call, place);
    return true;
}
