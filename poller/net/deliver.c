/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/deliver.h"

#include "poller/net/split.h"
#include "poller/qos/classifier.h"
#include "poller/shm/notify.h"
#include "poller/shm/pool.h"

#include <poll.h>

/* A socket counts as being read for this long after a receive call. */
enum { BEING_READ_MS = 100 };

static struct queue *queue_of(const struct engine *engine, const struct sock *sock)
{
    return sock_rx(sock, engine->queue);
}

/* Sockets that nobody reads stop getting buffers while the others still have plenty. */
bool deliver_is_within_share(struct engine *engine, const struct sock *sock, unsigned waiting)
{
    uint64_t held = queue_buffers(queue_of(engine, sock)) + waiting;

    if (engine->pool_spare == 0)
        engine->pool_spare = pool_spare(engine->shared->pool);
    if (likely(pool_allows(engine->pool_spare, held, POOL_FLOOR_BACKLOG)))
        return true;
    if (load_relaxed(&sock->rx.sleepers) > 0 ||
        within_ms(engine->now, load_relaxed(&sock->read_at), BEING_READ_MS))
        return pool_allows(engine->pool_spare, held, POOL_FLOOR_ACTIVE);
    return held == 0 && pool_allows(engine->pool_spare, held, POOL_FLOOR_EMPTY);
}

void deliver_refuse(struct engine *engine, struct sock *sock, enum drop_reason reason,
                    struct rte_mbuf *mbuf)
{
    atomic_fetch_add_explicit(&sock->rx_dropped, 1, memory_order_relaxed);
    drop(&engine->drops, reason, mbuf);
}

static bool hand_over(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    struct handover *handover = engine->handover;

    if (!handover || handover->sock != sock || queue_length(queue_of(engine, sock)) > 0)
        return false;
    handover->datagram = mbuf;
    engine->handover = NULL;
    queue_tally_add(&queue_of(engine, sock)->direct, 1, mbuf->pkt_len, 0);
    return true;
}

/* Frees those that it has copied, and returns how many. */
static NOINLINE unsigned push_copies(struct engine *engine, struct queue *queue,
                                     struct rte_mbuf **mbufs, unsigned count)
{
    unsigned copied = 0;

    while (copied < count && queue_has_room(queue) &&
           spill_push(&engine->spills, queue, mbufs[copied], engine->now))
        rte_pktmbuf_free(mbufs[copied++]);
    return copied;
}

/* Returns how many had room. Unless the socket `may_keep` the buffers, it gets copies. */
static unsigned push(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                     unsigned count, bool may_keep)
{
    struct queue *queue = queue_of(engine, sock);

    if (unlikely(sock->client))
        client_mark(engine->shared, mbufs, count, sock->client);
    notify_before(engine, sock, EVENTS_READABLE);

    unsigned pushed =
        likely(may_keep && spill_is_empty(&queue->spill)) ? queue_push(queue, mbufs, count) : 0;

    if (unlikely(pushed < count)) {
        if (sock->client)
            client_mark(engine->shared, mbufs + pushed, count - pushed, 0);
        pushed += push_copies(engine, queue, mbufs + pushed, count - pushed);
    }
    notify_after(engine, sock, EVENTS_READABLE);
    engine->wake_bits |= queue->wake_bit;
    return pushed;
}

void deliver_admitted(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs,
                      unsigned count)
{
    for (unsigned i = count > 0 ? push(engine, sock, mbufs, count, true) : 0; i < count; i++)
        deliver_refuse(engine, sock, DROP_SOCKET_FULL, mbufs[i]);
}

void deliver_payload(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    if (unlikely(!queue_has_room(queue_of(engine, sock))))
        deliver_refuse(engine, sock, DROP_SOCKET_FULL, mbuf);
    else if (unlikely(!push(engine, sock, &mbuf, 1, deliver_is_within_share(engine, sock, 0))))
        deliver_refuse(engine, sock, DROP_SOCKET_SHARE, mbuf);
}

/* Takes the payload. */
static void enqueue(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    if (unlikely(engine->classifies_input))
        classify_input(engine, sock, mbuf);
    else if (!hand_over(engine, sock, mbuf))
        deliver_payload(engine, sock, mbuf);
}

void deliver_run(struct engine *engine, struct sock *sock, struct rte_mbuf **mbufs, unsigned count)
{
    if (unlikely(engine->classifies_input)) {
        for (unsigned i = 0; i < count; i++)
            classify_input(engine, sock, mbufs[i]);
        return;
    }

    unsigned done = count > 0 && hand_over(engine, sock, mbufs[0]);

    if (engine->pool_spare == 0)
        engine->pool_spare = pool_spare(engine->shared->pool);
    if (done < count && queue_has_room(queue_of(engine, sock)) &&
        pool_allows(engine->pool_spare, queue_buffers(queue_of(engine, sock)) + count,
                    POOL_FLOOR_BACKLOG))
        done += push(engine, sock, mbufs + done, count - done, true);
    for (; done < count; done++) {
        packet_of(mbufs[done])->queued.drops_before = (uint32_t)load_relaxed(&sock->rx_dropped);
        enqueue(engine, sock, mbufs[done]);
    }
}

struct queued deliver_meta(const struct sock *sock, uint16_t source_port)
{
    return (struct queued){
        .arrived_ns = sock_stamp(sock),
        .drops_before = (uint32_t)load_relaxed(&sock->rx_dropped),
        .source_port = source_port,
        .has_pktinfo = sock_has(sock, FLAG_IP_PKTINFO | FLAG_IPV6_RECVPKTINFO),
    };
}

void deliver_readdress(const struct sock *sock, struct rte_mbuf *mbuf)
{
    packet_of(mbuf)->queued = deliver_meta(sock, packet_of(mbuf)->queued.source_port);
}

static void strip_header(const struct sock *sock, struct rte_mbuf *mbuf)
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);

    packet_of(mbuf)->queued = deliver_meta(sock, header->source_port);
    packet_pull(mbuf, sizeof(*header));
}

NOINLINE void deliver_gathered(struct engine *engine)
{
    struct gathered gathered = engine->gathered;

    engine->gathered.head = NULL;
    enqueue(engine, gathered.sock, gathered.head);
}

/* Whether the datagram can be the next segment of what has been gathered. */
static bool continues(const struct gathered *gathered, const struct sock *sock,
                      struct rte_mbuf *mbuf)
{
    const struct packet *first = packet_of(gathered->head);
    const struct packet *next = packet_of(mbuf);
    uint32_t length = gathered->head->pkt_len;

    return gathered->sock == sock && mbuf->pkt_len > 0 && mbuf->pkt_len <= gathered->segment_size &&
           length % gathered->segment_size == 0 && length + mbuf->pkt_len <= UDP_MAX_PAYLOAD &&
           first->queued.source_port == next->queued.source_port &&
           ip_equal(&first->source, &next->source) &&
           ip_equal(&first->destination, &next->destination) && first->tos == next->tos &&
           first->ttl == next->ttl && first->interface == next->interface;
}

/* UDP_GRO: equal datagrams that follow each other in a burst are delivered as one. */
static void gather(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    struct gathered *gathered = &engine->gathered;

    if (gathered->head && continues(gathered, sock, mbuf)) {
        rte_pktmbuf_chain(gathered->head, mbuf);
        packet_set_segment_size(gathered->head, (uint16_t)gathered->segment_size);
        return;
    }
    if (gathered->head)
        deliver_gathered(engine);
    *gathered = (struct gathered){mbuf, sock, mbuf->pkt_len};
}

/* What a socket here sent with UDP_SEGMENT, for one that takes single datagrams. */
static void deliver_segments(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    struct rte_mbuf *segments[MAX_PIECES];
    unsigned count = split_into_segments(mbuf, segments);

    if (count == 0)
        deliver_refuse(engine, sock, DROP_NO_BUFFER, mbuf);
    for (unsigned i = 0; i < count; i++) {
        strip_header(sock, segments[i]);
        enqueue(engine, sock, segments[i]);
    }
}

static NOINLINE void deliver_with_segments(struct engine *engine, struct sock *sock,
                                           struct rte_mbuf *mbuf)
{
    /* Datagrams that are sorted may each go another way. */
    if ((packet_of(mbuf)->flags & PACKET_SEGMENTED) &&
        (!sock_has(sock, FLAG_GRO) || engine->classifies_input)) {
        deliver_segments(engine, sock, mbuf);
        return;
    }
    strip_header(sock, mbuf);
    if ((packet_of(mbuf)->flags & PACKET_LOOPED) || engine->classifies_input)
        enqueue(engine, sock, mbuf);
    else
        gather(engine, sock, mbuf);
}

void deliver(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    switch_note_arrival(&sock->binding, &packet_of(mbuf)->source);
    if (unlikely(sock_has(sock, FLAG_GRO) || (packet_of(mbuf)->flags & PACKET_SEGMENTED))) {
        deliver_with_segments(engine, sock, mbuf);
        return;
    }
    strip_header(sock, mbuf);
    enqueue(engine, sock, mbuf);
}

void deliver_packet(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    if (unlikely(!mbuf)) {
        deliver_refuse(engine, sock, DROP_NO_BUFFER, NULL);
        return;
    }
    packet_of(mbuf)->queued = deliver_meta(sock, 0);
    enqueue(engine, sock, mbuf);
}

void deliver_copy(struct engine *engine, struct sock *sock, struct rte_mbuf *mbuf)
{
    struct rte_mbuf *copy = packet_copy(mbuf, 0, mbuf->pkt_len);

    engine->pool_spare = 0;
    if (copy)
        deliver(engine, sock, copy);
    else
        deliver_refuse(engine, sock, DROP_NO_BUFFER, NULL);
}
