/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_sendto(). */
#include "lib/socket/address.h"
#include "lib/socket/wait.h"
#include "poller/net/output.h"
#include "poller/pool.h"

#include <udpdk/udpdk.h>

enum {
    /* A send that starts this soon after the thread's last one ended belongs to a run. */
    RUN_GAP_US = 1,
    /* The first sends of a run still go straight out, so that a short run is never delayed. */
    RUN_START = 4,
};

/* A datagram to send, and its way. */
struct datagram {
    const char *payload;
    size_t length;
    const struct way *way;
};

static SLOW_PATH int prepare_to_send(struct socket *socket)
{
    struct queue *tx = &socket->channel->tx;
    int result = socket_bind(socket, &(struct endpoint){ip_from_v4(htonl(INADDR_ANY)), 0});

    if (result < 0 && result != -EINVAL)
        return result == -EADDRINUSE ? -EAGAIN : result;
    result = socket_size_queue(socket, tx, load_relaxed(&tx->limit));
    if (result == 0)
        store_release(&socket->can_send, true);
    return result;
}

static SLOW_PATH int find_way(const struct socket *socket, const struct endpoint *to,
                              struct way *way)
{
    const struct interface_table *interfaces = &socket->shared->interfaces;
    const struct endpoint *local = &socket->channel->binding.local;
    bool has_source = route_classify(interfaces, &local->address) == DESTINATION_LOCAL;

    *way = (struct way){.asked = *to, .from = *local, .to = *to};
    if (to->port == 0)
        return -EINVAL;
    if (ip_is_any(&to->address))
        way->to.address = has_source ? local->address : ip_from_v4(htonl(INADDR_LOOPBACK));

    int result = route_find(interfaces, &way->to.address, &way->route);

    if (way->route.kind == DESTINATION_BROADCAST)
        return -EACCES;
    if (result < 0)
        return result;
    if (ip_is_loopback(&local->address) && way->route.kind != DESTINATION_LOCAL)
        return -EINVAL;
    if (!has_source)
        way->from.address = way->route.source;
    way->socket_serial = socket->serial;
    return 0;
}

/* A thread mostly sends where it sent last, and routes do not change. */
static int choose_way(const struct call *call, const struct endpoint *to, const struct way **chosen)
{
    struct way *way = &call->self->last_way;

    *chosen = way;
    if (likely(way->socket_serial == call->socket->serial && way->asked.port == to->port &&
               ip_equal(&way->asked.address, &to->address)))
        return 0;
    return find_way(call->socket, to, way);
}

/* In Linux's order, so that a call with two faults gets the same errno. */
static int check(const struct call *call, struct datagram *datagram, int flags,
                 const struct sockaddr *address, socklen_t address_size)
{
    if (unlikely(datagram->length > UINT16_MAX))
        return -EMSGSIZE;
    if (unlikely(flags & (MSG_OOB | MSG_MORE)))
        return -EOPNOTSUPP;
    if (unlikely(!address))
        return -EDESTADDRREQ;

    struct endpoint to;
    int result = endpoint_from_user(address, address_size, &to);

    if (likely(result == 0))
        result = choose_way(call, &to, &datagram->way);
    if (unlikely(result < 0))
        return result;
    if (unlikely(datagram->length > UDP_MAX_PAYLOAD))
        return -EMSGSIZE;
    return unlikely(!datagram->payload && datagram->length > 0) ? -EFAULT : 0;
}

/* Appends to a chain of one, adding buffers as needed. False if there are none. */
static bool append(struct caller *self, struct rte_mbuf *head, const char *data, size_t length)
{
    head->pkt_len += (uint32_t)length;
    for (struct rte_mbuf *last = head; length > 0; last = last->next, head->nb_segs++) {
        size_t part = RTE_MIN(length, (size_t)rte_pktmbuf_tailroom(last));

        memcpy(rte_pktmbuf_mtod_offset(last, void *, last->data_len), data, part);
        last->data_len += (uint16_t)part;
        data += part;
        length -= part;
        if (likely(length == 0))
            break;
        last->next = caller_alloc(self, head->pool);
        if (!last->next)
            return false;
    }
    return true;
}

/* The UDP header and the payload, as output_datagram() takes them. NULL if buffers are short. */
static struct rte_mbuf *build(const struct call *call, const struct datagram *datagram)
{
    const struct shared *shared = call->socket->shared;
    const struct way *way = datagram->way;
    const struct interface *interface = &shared->interfaces.entries[way->route.interface];
    struct rte_mbuf *mbuf = caller_alloc(call->self, shared->pool);

    if (unlikely(!mbuf))
        return NULL;

    /* So that the finished frame starts on a cache line. */
    mbuf->data_off += OUTPUT_HEADERS + sizeof(struct udp_header);
    if (unlikely(!append(call->self, mbuf, datagram->payload, datagram->length))) {
        caller_free(call->self, mbuf);
        return NULL;
    }

    struct udp_header *header = packet_push(mbuf, sizeof(*header));
    struct packet *packet = packet_of(mbuf);

    udp_write(header, &way->from, &way->to, datagram->length);
    if (interface->sums_udp && output_fits_one_frame(interface, mbuf->pkt_len))
        mbuf->ol_flags = RTE_MBUF_F_TX_UDP_CKSUM;
    else
        udp_finish(header, checksum_add(0, datagram->payload, datagram->length));

    packet->source = way->from.address;
    packet->destination = way->to.address;
    packet->protocol = IPPROTO_UDP;
    route_apply(&way->route, packet);
    return mbuf;
}

/* Senders whose port has stalled must not take the buffers that receivers and ARP need. */
static bool may_take_buffers(const struct socket *socket)
{
    uint64_t held = queue_buffers(&socket->channel->tx);

    return pool_allows(pool_spare(socket->shared->pool), held,
                       held == 0 ? POOL_FLOOR_ACTIVE : POOL_FLOOR_BACKLOG);
}

static bool can_send(const struct wait *wait)
{
    return queue_has_room(wait->queue) && may_take_buffers(wait->call->socket);
}

/* Skips the ring. False if something is ahead in it, or the engine cannot take the datagram now. */
static bool send_directly(const struct socket *socket, struct rte_mbuf *mbuf, uint64_t now)
{
    struct channel *channel = socket->channel;
    uint32_t bytes = mbuf->pkt_len;

    if (queue_length(&channel->tx) > 0 || !engine_try_lock(socket->engine, now))
        return false;

    bool sent = output_datagram(socket->engine, mbuf);

    engine_transmit(socket->engine);
    if (likely(sent))
        queue_tally_add(&channel->sent_directly, 1, bytes, 0);
    engine_unlock(socket->engine);
    return sent;
}

static bool enqueue(struct socket *socket, struct rte_mbuf *mbuf)
{
    if (unlikely(!may_take_buffers(socket)))
        return false;
    pthread_mutex_lock(&socket->tx.lock);

    bool queued = queue_push(&socket->channel->tx, mbuf);

    pthread_mutex_unlock(&socket->tx.lock);
    if (likely(queued))
        engine_mark_pending(socket->engine, socket->channel);
    return queued;
}

/* Sends the datagram now, or queues it to go with the rest of its run. False if there is no room.
 */
static bool submit(const struct call *call, struct rte_mbuf *mbuf)
{
    struct caller *self = call->self;
    struct engine *engine = call->socket->engine;
    /* The first send after a wait starts a run at any time, so an old reading of the clock does. */
    uint64_t now = self->sends_in_a_row > 0 ? clock_now() : load_relaxed(&engine->polled_at);
    unsigned run = within_us(now, self->sent_at, RUN_GAP_US) ? self->sends_in_a_row + 1 : 1;

    /* Such a thread could keep the poller from its deadline for as long as it computes. */
    if (run > RUN_START && engine->shared->poller_is_confined && caller_is_real_time(self, now))
        run = 1;
    if (run > RUN_START || !send_directly(call->socket, mbuf, now)) {
        if (unlikely(!enqueue(call->socket, mbuf)))
            return false;
        if (run > RUN_START && run < RUN_START + BURST) {
            self->sends_in_a_row = run;
            self->sent_at = now;
            store_relaxed(&engine->deferred_at, now);
            engine_need_poller(engine, now);
            return true;
        }
        engine_flush(engine, now);
    }
    self->sends_in_a_row = RTE_MIN(run, (unsigned)RUN_START);
    self->sent_at = clock_now();
    return true;
}

static bool try_send(const struct call *call, const struct datagram *datagram)
{
    struct rte_mbuf *mbuf = build(call, datagram);

    if (likely(mbuf && submit(call, mbuf)))
        return true;
    if (mbuf)
        caller_free(call->self, mbuf);
    return false;
}

static SLOW_PATH int wait_and_send(const struct call *call, const struct datagram *datagram,
                                   int flags)
{
    struct socket *socket = call->socket;
    struct wait wait = {
        .call = call,
        .queue = &socket->channel->tx,

        .timeout_us = wait_timeout(socket, &socket->tx, flags),
        .needs_rechecks = true, /* buffers come back to the pool without a word */
    };
    int result;

    do {
        result = wait_until(&wait, can_send, clock_now());
    } while (result == 0 && !try_send(call, datagram));
    return result;
}

FAST_PATH ssize_t udpdk_sendto(int sockfd, const void *buf, size_t len, int flags,
                               const struct sockaddr *dest_addr, socklen_t addrlen)
{
    struct datagram datagram;
    struct call call;
    int result = call_begin(&call, sockfd);

    if (unlikely(result < 0))
        return public_result(result);
    datagram.payload = buf;
    datagram.length = len;
    if (unlikely(!load_acquire(&call.socket->can_send)))
        result = prepare_to_send(call.socket);
    if (likely(result == 0))
        result = check(&call, &datagram, flags, dest_addr, addrlen);
    if (likely(result == 0) && unlikely(!try_send(&call, &datagram)))
        result = wait_and_send(&call, &datagram, flags);
    return call_end(&call, result < 0 ? result : (ssize_t)len);
}
