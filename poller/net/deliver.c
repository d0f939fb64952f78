/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/deliver.h"

#include "poller/net/split.h"
#include "poller/qos/classifier.h"
#include "poller/shm/notify.h"
#include "poller/shm/pool.h"

#include <poll.h>

/* A socket counts as being read for this long after a receive call. */
enum { BEING_READ_MS = 100 };

static struct queue *queue_of(const struct engine *engine, const struct channel *channel)
{
    return channel_rx(channel, engine->queue);
}

/* Sockets that nobody reads stop getting buffers while the others still have plenty. */
bool deliver_is_within_share(struct engine *engine, const struct channel *channel, unsigned waiting)
{
    uint64_t held = queue_buffers(queue_of(engine, channel)) + waiting;

    if (engine->pool_spare == 0)
        engine->pool_spare = pool_spare(engine->shared->pool);
    if (likely(pool_allows(engine->pool_spare, held, POOL_FLOOR_BACKLOG)))
        return true;
    if (load_relaxed(&channel->rx.sleepers) > 0 ||
        within_ms(engine->now, load_relaxed(&channel->read_at), BEING_READ_MS))
        return pool_allows(engine->pool_spare, held, POOL_FLOOR_ACTIVE);
    return held == 0 && pool_allows(engine->pool_spare, held, POOL_FLOOR_EMPTY);
}

void deliver_refuse(struct engine *engine, struct channel *channel, enum drop_reason reason,
                    struct rte_mbuf *mbuf)
{
    atomic_fetch_add_explicit(&channel->rx_dropped, 1, memory_order_relaxed);
    drop(&engine->drops, reason, mbuf);
}

static bool hand_over(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    struct handover *handover = engine->handover;

    if (!handover || handover->channel != channel || queue_length(queue_of(engine, channel)) > 0)
        return false;
    handover->datagram = mbuf;
    engine->handover = NULL;
    queue_tally_add(&queue_of(engine, channel)->direct, 1, mbuf->pkt_len, 0);
    return true;
}

/* Frees those that it has copied, and returns how many. */
static SLOW_PATH unsigned push_copies(struct engine *engine, struct queue *queue,
                                      struct rte_mbuf **mbufs, unsigned count)
{
    unsigned copied = 0;

    while (copied < count && queue_has_room(queue) &&
           spill_push(&engine->spills, queue, mbufs[copied], engine->now))
        rte_pktmbuf_free(mbufs[copied++]);
    return copied;
}

/* Returns how many had room. Unless the socket `may_keep` the buffers, it gets copies. */
static unsigned push(struct engine *engine, struct channel *channel, struct rte_mbuf **mbufs,
                     unsigned count, bool may_keep)
{
    struct queue *queue = queue_of(engine, channel);

    if (unlikely(channel->tenant))
        tenant_mark(engine->shared, mbufs, count, channel->tenant);
    notify_before(engine, channel, EVENTS_READABLE);

    unsigned pushed =
        likely(may_keep && spill_is_empty(&queue->spill)) ? queue_push(queue, mbufs, count) : 0;

    if (unlikely(pushed < count)) {
        if (channel->tenant)
            tenant_mark(engine->shared, mbufs + pushed, count - pushed, 0);
        pushed += push_copies(engine, queue, mbufs + pushed, count - pushed);
    }
    notify_after(engine, channel, EVENTS_READABLE);
    engine->wake_bits |= queue->wake_bit;
    return pushed;
}

void deliver_admitted(struct engine *engine, struct channel *channel, struct rte_mbuf **mbufs,
                      unsigned count)
{
    for (unsigned i = count > 0 ? push(engine, channel, mbufs, count, true) : 0; i < count; i++)
        deliver_refuse(engine, channel, DROP_SOCKET_FULL, mbufs[i]);
}

void deliver_payload(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    if (unlikely(!queue_has_room(queue_of(engine, channel))))
        deliver_refuse(engine, channel, DROP_SOCKET_FULL, mbuf);
    else if (unlikely(
                 !push(engine, channel, &mbuf, 1, deliver_is_within_share(engine, channel, 0))))
        deliver_refuse(engine, channel, DROP_SOCKET_SHARE, mbuf);
}

/* Takes the payload. */
static void enqueue(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    if (unlikely(engine->sorts_input))
        sort_input(engine, channel, mbuf);
    else if (!hand_over(engine, channel, mbuf))
        deliver_payload(engine, channel, mbuf);
}

void deliver_run(struct engine *engine, struct channel *channel, struct rte_mbuf **mbufs,
                 unsigned count)
{
    if (unlikely(engine->sorts_input)) {
        for (unsigned i = 0; i < count; i++)
            sort_input(engine, channel, mbufs[i]);
        return;
    }

    unsigned done = count > 0 && hand_over(engine, channel, mbufs[0]);

    if (engine->pool_spare == 0)
        engine->pool_spare = pool_spare(engine->shared->pool);
    if (done < count && queue_has_room(queue_of(engine, channel)) &&
        pool_allows(engine->pool_spare, queue_buffers(queue_of(engine, channel)) + count,
                    POOL_FLOOR_BACKLOG))
        done += push(engine, channel, mbufs + done, count - done, true);
    for (; done < count; done++) {
        packet_of(mbufs[done])->queued.drops_before = (uint32_t)load_relaxed(&channel->rx_dropped);
        enqueue(engine, channel, mbufs[done]);
    }
}

struct queued deliver_notes(const struct channel *channel, uint16_t source_port)
{
    return (struct queued){
        .arrived_ns = channel_stamp(channel),
        .drops_before = (uint32_t)load_relaxed(&channel->rx_dropped),
        .source_port = source_port,
        .has_pktinfo = channel_has(channel, FLAG_IP_PKTINFO | FLAG_IPV6_RECVPKTINFO),
    };
}

void deliver_readdress(const struct channel *channel, struct rte_mbuf *mbuf)
{
    packet_of(mbuf)->queued = deliver_notes(channel, packet_of(mbuf)->queued.source_port);
}

static void strip_header(const struct channel *channel, struct rte_mbuf *mbuf)
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);

    packet_of(mbuf)->queued = deliver_notes(channel, header->source_port);
    packet_pull(mbuf, sizeof(*header));
}

SLOW_PATH void deliver_gathered(struct engine *engine)
{
    struct gathered gathered = engine->gathered;

    engine->gathered.head = NULL;
    enqueue(engine, gathered.channel, gathered.head);
}

/* Whether the datagram can be the next segment of what has been gathered. */
static bool continues(const struct gathered *gathered, const struct channel *channel,
                      struct rte_mbuf *mbuf)
{
    const struct packet *first = packet_of(gathered->head);
    const struct packet *next = packet_of(mbuf);
    uint32_t length = gathered->head->pkt_len;

    return gathered->channel == channel && mbuf->pkt_len > 0 &&
           mbuf->pkt_len <= gathered->segment_size && length % gathered->segment_size == 0 &&
           length + mbuf->pkt_len <= UDP_MAX_PAYLOAD &&
           first->queued.source_port == next->queued.source_port &&
           ip_equal(&first->source, &next->source) &&
           ip_equal(&first->destination, &next->destination) && first->tos == next->tos &&
           first->ttl == next->ttl && first->interface == next->interface;
}

/* UDP_GRO: equal datagrams that follow each other in a burst are delivered as one. */
static void gather(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    struct gathered *gathered = &engine->gathered;

    if (gathered->head && continues(gathered, channel, mbuf)) {
        rte_pktmbuf_chain(gathered->head, mbuf);
        packet_set_segment_size(gathered->head, (uint16_t)gathered->segment_size);
        return;
    }
    if (gathered->head)
        deliver_gathered(engine);
    *gathered = (struct gathered){mbuf, channel, mbuf->pkt_len};
}

/* What a socket here sent with UDP_SEGMENT, for one that takes single datagrams. */
static void deliver_segments(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    struct rte_mbuf *segments[MAX_PIECES];
    unsigned count = split_into_segments(mbuf, segments);

    if (count == 0)
        deliver_refuse(engine, channel, DROP_NO_BUFFER, mbuf);
    for (unsigned i = 0; i < count; i++) {
        strip_header(channel, segments[i]);
        enqueue(engine, channel, segments[i]);
    }
}

static SLOW_PATH void deliver_with_segments(struct engine *engine, struct channel *channel,
                                            struct rte_mbuf *mbuf)
{
    /* Datagrams that are sorted may each go another way. */
    if ((packet_of(mbuf)->flags & PACKET_SEGMENTED) &&
        (!channel_has(channel, FLAG_GRO) || engine->sorts_input)) {
        deliver_segments(engine, channel, mbuf);
        return;
    }
    strip_header(channel, mbuf);
    if ((packet_of(mbuf)->flags & PACKET_LOOPED) || engine->sorts_input)
        enqueue(engine, channel, mbuf);
    else
        gather(engine, channel, mbuf);
}

void deliver(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    switch_note_arrival(&channel->binding, &packet_of(mbuf)->source);
    if (unlikely(channel_has(channel, FLAG_GRO) || (packet_of(mbuf)->flags & PACKET_SEGMENTED))) {
        deliver_with_segments(engine, channel, mbuf);
        return;
    }
    strip_header(channel, mbuf);
    enqueue(engine, channel, mbuf);
}

void deliver_packet(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    if (unlikely(!mbuf)) {
        deliver_refuse(engine, channel, DROP_NO_BUFFER, NULL);
        return;
    }
    packet_of(mbuf)->queued = deliver_notes(channel, 0);
    enqueue(engine, channel, mbuf);
}

void deliver_copy(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    struct rte_mbuf *copy = packet_copy(mbuf, 0, mbuf->pkt_len);

    engine->pool_spare = 0;
    if (copy)
        deliver(engine, channel, copy);
    else
        deliver_refuse(engine, channel, DROP_NO_BUFFER, NULL);
}
