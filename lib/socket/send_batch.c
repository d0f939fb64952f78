/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/send_batch.h"

#include "lib/socket/cork.h"
#include "lib/socket/outgoing.h"
#include "poller/net/run.h"
#include "poller/shm/notify.h"

/* It has no effect that a second try would repeat. */
static NOINLINE struct dst *dst_for_batch(const struct call *call, const struct outgoing *message)
{
    struct socket *socket = call->socket;

    pthread_mutex_lock(&socket->lock);

    bool is_found = socket_prepare_to_send(socket) == 0 && !cork_applies(socket, message->flags) &&
                    dst_find(socket, message, dst_slot(call, message)) == 0;

    pthread_mutex_unlock(&socket->lock);
    return is_found ? dst_slot(call, message) : NULL;
}

struct dst *plain_dst(const struct call *call, const struct outgoing *message)
{
    struct dst *dst = dst_lookup(call, message);

    if (unlikely(!dst))
        dst = dst_for_batch(call, message);
    return dst && dst->is_plain ? dst : NULL;
}

/* NULL for a message that needs more than its place in the ring. */
static struct rte_mbuf *build_for_batch(const struct call *call, const struct msghdr *given,
                                        int flags)
{
    struct outgoing message;

    if (unlikely(import_message(&message, given, flags) != 0))
        return NULL;

    const struct dst *dst = plain_dst(call, &message);

    if (unlikely(!dst || message.length > dst->max_payload || !outgoing_is_readable(&message)))
        return NULL;
    return datagram_build(call, dst, &message);
}

/* In one ring operation. */
static FLATTEN NOINLINE unsigned send_by_ring(const struct call *call, struct mmsghdr *messages,
                                              unsigned count, int flags)
{
    const struct queue *tx = &call->socket->sock->tx;
    struct rte_mbuf **batch = call->self->batch;
    int64_t room = (int64_t)load_relaxed(&tx->limit) - (int64_t)queue_charge(tx);
    int64_t buffers = (int64_t)datagram_buffer_allowance(call->socket);
    unsigned built = 0;

    for (; built < count && room > 0 && buffers > 0; built++) {
        batch[built] = build_for_batch(call, &messages[built].msg_hdr, flags);
        if (unlikely(!batch[built]))
            break;
        messages[built].msg_len = batch[built]->pkt_len - sizeof(struct udp_header);
        room -= batch[built]->pkt_len + QUEUE_BUFFER_CHARGE;
        buffers -= batch[built]->nb_segs;
    }

    unsigned sent = built > 0 ? datagrams_submit(call, batch, built) : 0;

    while (built > sent)
        socket_free(call, batch[--built]);
    return sent;
}

/* Whether it is one part for the same address as `first`, which is so too. */
static bool continues_run(const struct msghdr *first, const struct msghdr *next, size_t max_payload)
{
    return next->msg_iovlen == 1 && next->msg_iov && next->msg_iov->iov_base &&
           next->msg_iov->iov_len <= max_payload && next->msg_controllen == 0 &&
           next->msg_namelen == first->msg_namelen &&
           (next->msg_name == first->msg_name ||
            (next->msg_name && first->msg_name && next->msg_namelen == sizeof(struct sockaddr_in) &&
             memcmp(next->msg_name, first->msg_name, offsetof(struct sockaddr_in, sin_zero)) == 0));
}

/* With the engine's lock held. */
static unsigned send_run_locked(struct socket *socket, struct dst *dst, struct mmsghdr *messages,
                                unsigned count)
{
    struct iovec payloads[BURST];
    uint64_t bytes = 0;
    unsigned length = 0;

    if (!run_aim(socket->engine, &dst->run, &dst->meta))
        return 0;
    for (; length < count &&
           continues_run(&messages->msg_hdr, &messages[length].msg_hdr, dst->run.max_payload);
         length++) {
        payloads[length] = *messages[length].msg_hdr.msg_iov;
        bytes += payloads[length].iov_len + sizeof(struct udp_header);
    }
    if (length == 0 || !run_output(socket->engine, &dst->run, payloads, length))
        return 0;
    for (unsigned i = 0; i < length; i++)
        messages[i].msg_len = (unsigned)payloads[i].iov_len;
    queue_tally_add(&socket->sock->tx.direct, length, bytes, 0);
    notify_sent(socket->engine, socket->sock);
    return length;
}

/* Datagrams for one address skip the ring, if nothing is ahead in it and the engine is free. */
static FLATTEN NOINLINE unsigned send_run(const struct call *call, struct mmsghdr *messages,
                                          unsigned count, int flags)
{
    struct socket *socket = call->socket;
    struct outgoing first;

    if (count < 2 || queue_length(&socket->sock->tx) > 0 ||
        import_message(&first, &messages[0].msg_hdr, flags) != 0 ||
        !continues_run(&messages[0].msg_hdr, &messages[1].msg_hdr, UDP_MAX_PAYLOAD))
        return 0;

    struct dst *dst = plain_dst(call, &first);

    if (!dst || !dst->framed_below || !engine_try_lock(socket->engine, clock_now()))
        return 0;

    unsigned sent = send_run_locked(socket, dst, messages, RTE_MIN(count, (unsigned)BURST));

    engine_transmit(socket->engine);
    engine_unlock(socket->engine);
    return sent;
}

unsigned send_batch(const struct call *call, struct mmsghdr *messages, unsigned count, int flags)
{
    if (unlikely(socket_has_error(call->socket)))
        return 0;

    unsigned sent = send_run(call, messages, count, flags);

    return sent > 0 ? sent : send_by_ring(call, messages, count, flags);
}
