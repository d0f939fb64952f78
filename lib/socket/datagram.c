/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/socket/datagram.h"

#include "lib/host/host.h"
#include "lib/socket/raw.h"
#include "poller/net/output.h"
#include "poller/net/split.h"
#include "poller/shm/notify.h"

static NOINLINE int refuse_length(struct socket *socket, const struct dst *dst, size_t length)
{
    struct endpoint to = {dst->meta.destination, dst->destination_port};
    bool is_ipv4 = ip_is_v4(&to.address);
    uint32_t mtu =
        dst->segment_size && !is_ipv4 ? IPV6_MAX_PAYLOAD + sizeof(struct ipv6_header) : dst->mtu;

    if (!is_ipv4 || length <= UINT16_MAX)
        socket_report_too_long(socket, to, mtu);
    return -EMSGSIZE;
}

static int check_segments(const struct dst *dst, size_t length)
{
    size_t headers =
        ip_header_size(ip_family_of(&dst->meta.destination)) + sizeof(struct udp_header);

    if (headers + RTE_MIN(length, (size_t)dst->segment_size) > dst->mtu)
        return -EMSGSIZE;
    return length > (size_t)dst->segment_size * MAX_PIECES ? -EINVAL : 0;
}

int datagram_admit(const struct call *call, const struct dst *dst, const struct outgoing *message,
                   bool is_begun)
{
    if (unlikely(message->length > dst->max_payload || dst->is_kernels))
        return dst->is_borrowed ? FOR_KSOCK : refuse_length(call->socket, dst, message->length);

    int result = is_begun ? 0 : socket_take_error(call->socket);

    if (unlikely(result < 0 || (dst->is_shut && !is_begun)))
        return result < 0 ? result : -EPIPE;
    if (unlikely(!outgoing_is_readable(message)))
        return -EFAULT;
    if (unlikely(dst->meta.flags & PACKET_RAW))
        return raw_check(&dst->meta, message);
    return unlikely(dst->segment_size) ? check_segments(dst, message->length) : 0;
}

/* Returns the chain's new last buffer, or NULL if there are no more. */
static struct rte_mbuf *append(const struct call *call, struct rte_mbuf *head,
                               struct rte_mbuf *last, const struct iovec *part)
{
    const char *data = part->iov_base;

    head->pkt_len += (uint32_t)part->iov_len;
    for (size_t left = part->iov_len; left > 0; last = last->next, head->nb_segs++) {
        size_t size = RTE_MIN(left, (size_t)rte_pktmbuf_tailroom(last));

        memcpy(rte_pktmbuf_mtod_offset(last, void *, last->data_len), data, size);
        last->data_len += (uint16_t)size;
        data += size;
        left -= size;
        if (likely(left == 0))
            break;
        last->next = socket_alloc(call);
        if (!last->next)
            return NULL;
    }
    return last;
}

void datagram_add_header(struct rte_mbuf *mbuf, const struct dst *dst,
                         const struct outgoing *message)
{
    const struct packet *meta = &dst->meta;
    bool is_segmented = dst->segment_size && message->length > dst->segment_size;
    bool needs_sum = dst->leaves && !is_segmented;
    uint64_t sum = 0;

    if (needs_sum && message->length < dst->max_offloaded) {
        mbuf->ol_flags = RTE_MBUF_F_TX_UDP_CKSUM;
        needs_sum = false;
    }
    /* The caller's copy can be read at once; ours only when its stores have completed. */
    if (needs_sum)
        sum = message->part_count == 1
                  ? checksum_add(0, message->parts[0].iov_base, message->length)
                  : packet_sum(mbuf);

    struct udp_header *header = packet_push(mbuf, sizeof(*header));

    udp_write(header, &(struct endpoint){meta->source, dst->source_port},
              &(struct endpoint){meta->destination, dst->destination_port}, message->length);
    if (needs_sum)
        udp_finish(header, sum);
    *packet_of(mbuf) = *meta;
    if (unlikely(is_segmented))
        packet_set_segment_size(mbuf, dst->segment_size);
}

struct rte_mbuf *datagram_build(const struct call *call, const struct dst *dst,
                                const struct outgoing *message)
{
    struct rte_mbuf *mbuf = socket_alloc(call);
    struct rte_mbuf *last = mbuf;

    if (unlikely(!mbuf))
        return NULL;
    /* So that the finished frame starts on a cache line. */
    if (likely(!(dst->meta.flags & PACKET_RAW)))
        mbuf->data_off += dst->link_header_size + sizeof(struct udp_header);
    for (size_t i = 0; i < message->part_count; i++) {
        last = append(call, mbuf, last, &message->parts[i]);
        if (unlikely(!last)) {
            socket_free(call, mbuf);
            return NULL;
        }
    }
    if (unlikely(dst->meta.flags & PACKET_RAW)) {
        *packet_of(mbuf) = dst->meta;
        raw_finish(mbuf);
    } else {
        datagram_add_header(mbuf, dst, message);
    }
    return mbuf;
}

/* One whose kernel socket has datagrams does not count: this one must not overtake them. */
static bool has_local_receiver(const struct shared *shared, const struct dst *dst)
{
    struct flow flow = {&dst->meta.destination, &dst->meta.source, dst->destination_port,
                        dst->source_port, shared->interfaces.entries[dst->meta.interface].index};

    const struct binding *binding = switch_lookup(&shared->l4_switch, &flow);

    if (!binding || binding->is_tunnel)
        return false;

    const struct sock *sock = container_of(binding, const struct sock, binding);

    return !ksock_has_backlog(socket_in_slot((unsigned)(sock - shared->socks)));
}

/* Under engine_lock(). By one engine for all senders, or their datagrams would pass each other. */
static void deliver_here(struct socket *socket, struct rte_mbuf *mbuf, bool has_left)
{
    if (!has_left) {
        queue_tally_add(&socket->sock->tx.direct, 1, mbuf->pkt_len, 0);
        notify_sent(socket->engine, socket->sock);
    }
    if (mbuf)
        rx_loopback(socket->engine->shared->engines[0], mbuf);
    else
        drop(&socket->engine->drops, DROP_NO_BUFFER, NULL);
}

int datagram_loop(struct socket *socket, struct rte_mbuf *mbuf, bool has_left)
{
    if (!engine_lock(socket->engine))
        return -ENETDOWN;
    deliver_here(socket, mbuf, has_left);
    engine_unlock(socket->engine);
    return 0;
}

/* As in Linux, the datagram is at its socket when the send returns. */
static NOINLINE int loop_back(const struct call *call, const struct dst *dst,
                              const struct outgoing *message)
{
    struct socket *socket = call->socket;
    struct rte_mbuf *mbuf = datagram_build(call, dst, message);

    if (!mbuf && !dst->leaves)
        return NO_ROOM;
    if (!dst->is_borrowed)
        return socket_loop_back(socket, mbuf, dst->leaves);
    if (!engine_lock(socket->engine))
        return -ENETDOWN;

    bool is_ours = has_local_receiver(call->shared, dst);

    if (is_ours)
        deliver_here(socket, mbuf, dst->leaves);
    engine_unlock(socket->engine);
    if (is_ours)
        return 0;
    socket_free(call, mbuf);

    int result = ksock_send(socket, message, HOST_REASON_LOCAL);

    return result == -EAGAIN ? NO_ROOM : result;
}

int datagram_send(const struct call *call, const struct dst *dst, const struct outgoing *message)
{
    if (likely(dst->leaves)) {
        struct rte_mbuf *mbuf = datagram_build(call, dst, message);

        if (unlikely(!mbuf || !datagram_submit(call, mbuf))) {
            if (mbuf)
                socket_free(call, mbuf);
            return NO_ROOM;
        }
    }
    return unlikely(dst->loops) ? loop_back(call, dst, message) : 0;
}

void datagram_send_anyway(const struct call *call, const struct dst *dst,
                          const struct outgoing *message)
{
    struct socket *socket = call->socket;
    struct rte_mbuf *mbuf = dst->leaves ? datagram_build(call, dst, message) : NULL;

    biased_lock(&socket->tx.lock);

    bool queued = mbuf && queue_push_anyway(&socket->sock->tx, mbuf);

    biased_unlock(&socket->tx.lock);
    if (queued) {
        engine_mark_pending(socket->engine, socket->sock);
        engine_flush(socket->engine, clock_now());
        if (dst->loops)
            loop_back(call, dst, message);
    } else {
        socket_free(call, mbuf);
        socket_loop_back(socket, NULL, true);
    }
}
