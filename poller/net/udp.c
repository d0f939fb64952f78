/* SPDX-License-Identifier: BSD-3-Clause */
/* UDP: checking a datagram, and putting it in its socket's RX ring. */
#include "wire/udp.h"

#include "poller/net/input.h"
#include "poller/pool.h"

/* A socket counts as being read for this long after a receive call. */
enum { BEING_READ_MS = 100 };

/* Sockets that nobody reads stop getting buffers while the others still have plenty. */
static bool within_share(struct engine *engine, const struct channel *channel)
{
    uint64_t held = queue_buffers(&channel->rx);

    if (engine->pool_spare == 0)
        engine->pool_spare = pool_spare(engine->shared->pool);
    if (likely(pool_allows(engine->pool_spare, held, POOL_FLOOR_BACKLOG)))
        return true;
    if (load_relaxed(&channel->rx.sleepers) > 0 ||
        within_ms(engine->now, load_relaxed(&channel->read_at), BEING_READ_MS))
        return pool_allows(engine->pool_spare, held, POOL_FLOOR_ACTIVE);
    return held == 0 && pool_allows(engine->pool_spare, held, POOL_FLOOR_EMPTY);
}

static void refuse(struct engine *engine, struct channel *channel, enum drop_reason reason,
                   struct rte_mbuf *mbuf)
{
    counter_add(&channel->rx_dropped, 1);
    drop(&engine->drops, reason, mbuf);
}

static bool hand_over(struct engine *engine, struct channel *channel, struct rte_mbuf *mbuf)
{
    struct handover *handover = engine->handover;

    if (!handover || handover->channel != channel || queue_length(&channel->rx) > 0)
        return false;
    handover->datagram = mbuf;
    engine->handover = NULL;
    queue_tally_add(&channel->received_directly, 1, mbuf->pkt_len, 0);
    return true;
}

void udp_deliver(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);
    struct packet *packet = packet_of(mbuf);
    uint32_t flow = ntohl(ip_to_v4(&packet->source)) * UINT16_MAX + ntohs(header->source_port);
    struct binding *binding = switch_lookup(&engine->shared->l4_switch, &packet->destination,
                                            header->destination_port, flow);

    if (unlikely(!binding)) {
        drop(&engine->drops, DROP_NO_SOCKET, mbuf);
        return;
    }

    struct channel *channel = container_of(binding, struct channel, binding);

    packet->source_port = header->source_port;
    packet_pull(mbuf, sizeof(*header));
    if (hand_over(engine, channel, mbuf))
        return;
    if (unlikely(!within_share(engine, channel)))
        refuse(engine, channel, DROP_SOCKET_SHARE, mbuf);
    else if (unlikely(!queue_push(&channel->rx, mbuf)))
        refuse(engine, channel, DROP_SOCKET_FULL, mbuf);
    else
        engine->wake_bits |= channel->rx.wake_bit;
}

static bool checksum_acceptable(const struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);
    const struct packet *packet = packet_of(mbuf);
    uint64_t verdict = mbuf->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;

    /* A device's "bad" is checked again here: some say so of what they cannot parse. */
    if (header->checksum == 0 || verdict == RTE_MBUF_F_RX_L4_CKSUM_GOOD ||
        verdict == RTE_MBUF_F_RX_L4_CKSUM_NONE)
        return true;

    uint64_t pseudo_sum = checksum_pseudo_header(&packet->source, &packet->destination, IPPROTO_UDP,
                                                 (uint16_t)mbuf->pkt_len);

    /* Linux leaves the sum to the device, and a veth pair has none that would finish it. */
    if (engine->shared->interfaces.entries[packet->interface].trusts_unfinished_sums &&
        udp_checksum_unfinished(header, pseudo_sum))
        return true;
    return checksum_valid(pseudo_sum + packet_sum(mbuf));
}

void udp_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);

    if (unlikely(mbuf->data_len < sizeof(*header) || !udp_length_valid(header, mbuf->pkt_len))) {
        drop(&engine->drops, DROP_UDP_MALFORMED, mbuf);
        return;
    }
    packet_truncate(mbuf, ntohs(header->length));
    if (likely(checksum_acceptable(engine, mbuf)))
        udp_deliver(engine, mbuf);
    else
        drop(&engine->drops, DROP_UDP_CHECKSUM, mbuf);
}
