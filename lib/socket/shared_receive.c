/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/shared_receive.h"

#include "lib/socket/control.h"
#include "lib/socket/copy_out.h"

#include <stdlib.h>

/* A datagram that is still in the queue, as one segment that no other reader can change. */
struct snapshot {
    struct rte_mbuf head;
    struct packet meta; /* where packet_of() looks */
    char *joined;       /* the payload, if it was a chain */
};

/* For a reader that has found the ring empty. Zero if it should look again. */
static int refill(struct socket *socket, const struct queue *queue)
{
    if (spill_is_empty(&queue->spill))
        return -EAGAIN;
    return socket_command(socket, (struct socket_command){.op = SOCKET_UNSPILL});
}

int shared_claim(struct socket *socket, struct queue *queue, struct rte_mbuf **mbufs, unsigned most)
{
    int result;

    do
        result = (int)shared_queue_claim(socket->engine->shared->pool, queue, mbufs, most);
    while (result == 0 && (result = refill(socket, queue)) == 0);
    return result;
}

static int find_first(struct socket *socket, struct queue *queue, struct rte_mbuf **first,
                      uint64_t *place)
{
    int result = 0;

    while (result == 0 && !(*first = shared_queue_peek(queue, place)))
        result = refill(socket, queue);
    return result;
}

/* Each segment's header is confirmed before it is followed. False if the datagram has been taken.
 */
static bool join_segments(struct snapshot *snapshot, const struct queue *queue, uint64_t place)
{
    struct rte_mbuf segment = snapshot->head;

    for (size_t at = 0; shared_queue_is_at(queue, place); segment = *segment.next) {
        memcpy(snapshot->joined + at, rte_pktmbuf_mtod(&segment, void *), segment.data_len);
        at += segment.data_len;
        if (!segment.next) {
            snapshot->head.buf_addr = snapshot->joined;
            snapshot->head.data_off = 0;
            snapshot->head.data_len = (uint16_t)at;
            snapshot->head.next = NULL;
            snapshot->head.nb_segs = 1;
            return true;
        }
    }
    return false;
}

/* The result counts only if the queue is still at `place` afterwards. */
static ssize_t copy_unclaimed(const struct call *call, const struct queue *queue, uint64_t place,
                              struct rte_mbuf *mbuf, struct msghdr *message, int flags)
{
    struct snapshot snapshot = {*mbuf, *packet_of(mbuf), NULL};
    ssize_t result = -EAGAIN;

    if (!shared_queue_is_at(queue, place))
        return result;
    if (snapshot.head.next && !(snapshot.joined = malloc(snapshot.head.pkt_len + 1)))
        return -ENOMEM;
    if (!snapshot.joined || join_segments(&snapshot, queue, place))
        result = copy_out(call, &snapshot.head, message, flags);
    free(snapshot.joined);
    return result;
}

ssize_t shared_peek(const struct call *call, struct queue *queue, struct msghdr *message, int flags)
{
    for (;;) {
        struct msghdr attempt = *message;
        struct rte_mbuf *first;
        uint64_t place;
        ssize_t result = find_first(call->socket, queue, &first, &place);

        if (result < 0)
            return result;
        result = copy_unclaimed(call, queue, place, first, &attempt, flags);
        if (shared_queue_is_at(queue, place)) {
            *message = attempt;
            return result;
        }
    }
}

int shared_next_length(struct socket *socket, struct queue *queue)
{
    for (;;) {
        struct rte_mbuf *first;
        uint64_t place;
        int result = find_first(socket, queue, &first, &place);

        if (result < 0)
            return result;
        result = (int)first->pkt_len;
        if (shared_queue_is_at(queue, place))
            return result;
    }
}
