/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/gro.h"

#include "wire/udp.h"

static bool is_same_flow(const struct packet *a, const struct packet *b)
{
    return a->queued.source_port == b->queued.source_port && ip_equal(&a->source, &b->source) &&
           ip_equal(&a->destination, &b->destination) && a->tos == b->tos && a->ttl == b->ttl &&
           a->interface == b->interface;
}

/* What a socket of this instance has sent keeps the boundaries that it gave it. */
static bool may_follow(struct rte_mbuf *head, uint32_t segment_size, struct rte_mbuf *next)
{
    return next->pkt_len > 0 && next->pkt_len <= segment_size &&
           head->pkt_len + next->pkt_len <= UDP_MAX_PAYLOAD &&
           !((packet_of(head)->flags | packet_of(next)->flags) & PACKET_LOOPED) &&
           is_same_flow(packet_of(head), packet_of(next));
}

NOINLINE unsigned gro_merge(struct rte_mbuf **mbufs, unsigned count)
{
    unsigned merged = 0;

    for (unsigned i = 0; i < count;) {
        struct rte_mbuf *head = mbufs[merged++] = mbufs[i++];
        struct rte_mbuf *last = head;
        uint32_t segment_size = head->pkt_len;

        /* Only the last segment may be shorter. */
        for (bool is_open = true; is_open && i < count && may_follow(head, segment_size, mbufs[i]);
             last = mbufs[i++]) {
            struct rte_mbuf *next = mbufs[i];

            is_open = next->pkt_len == segment_size;
            rte_pktmbuf_lastseg(last)->next = next;
            head->pkt_len += next->pkt_len;
            head->nb_segs += next->nb_segs;
            next->nb_segs = 1;
        }
        if (last != head)
            packet_set_segment_size(head, (uint16_t)segment_size);
    }
    return merged;
}
