/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/qos/overflow.h"

#include "poller/net/output.h"

#include <netinet/ip.h>

enum {
    ALL_FLOWS = 1 << 16,
    /* With these, all flows are diverted before a scheduler queue is two thirds full. */
    FIRST_RISE_AT = 256,
    RISE_EVERY = 32,
    RISE = ALL_FLOWS / 32,
    DECAY = ALL_FLOWS / 16,
};

void overflow_tag(const struct policy *policy, struct rte_mbuf *mbuf, const struct flow_key *key)
{
    const struct packet *packet = packet_of(mbuf);
    struct tag *tag = tag_of(mbuf);
    const struct slice *slice = &policy->slices[tag->slice];

    tag->flow_hash = (uint16_t)(flow_key_hash(key) >> 48);
    tag->may_overflow = slice->priority == 0 && !slice->guarantee[INBOUND].cost &&
                        !slice->ceiling[INBOUND].cost && key->outer.dscp != OVERFLOW_DSCP &&
                        packet->ttl > 1 && packet->kind == DESTINATION_LOCAL &&
                        !(packet->flags & PACKET_LOOPED);
}

bool overflow_diverts(struct overflow *overflow, struct rte_mbuf *mbuf, unsigned backlog)
{
    if (backlog < FIRST_RISE_AT / 2)
        overflow->rise_at = 0;
    if (backlog >= RTE_MAX(overflow->rise_at, (unsigned)FIRST_RISE_AT)) {
        overflow->threshold = RTE_MIN(overflow->threshold + RISE, (uint32_t)ALL_FLOWS);
        overflow->rise_at = backlog + RISE_EVERY;
    }
    overflow->has_risen |= backlog >= FIRST_RISE_AT;
    return tag_of(mbuf)->flow_hash < overflow->threshold;
}

void overflow_decay(struct overflow *overflow)
{
    if (!overflow->has_risen)
        overflow->threshold -= RTE_MIN(overflow->threshold, (uint32_t)DECAY);
    overflow->has_risen = false;
}

NOINLINE void overflow_send(struct engine *engine, const struct sock *sock, struct rte_mbuf *mbuf)
{
    struct shared *shared = engine->shared;
    struct packet *packet = packet_of(mbuf);
    const struct overflow_nodes *nodes = &shared->policy.overflow[ip_family_of(&packet->source)];
    const struct overflow_node *node = &nodes->entries[tag_of(mbuf)->flow_hash % nodes->count];
    struct endpoint from = {packet->source, packet->queued.source_port};
    uint32_t length = mbuf->pkt_len;
    uint64_t sum = packet_sum(mbuf);
    struct udp_header *header = packet_push(mbuf, sizeof(*header));

    udp_write(header, &from, &(struct endpoint){node->address, sock->binding.local.port}, length);
    udp_finish(header, sum);
    *packet = (struct packet){.destination = node->address,
                              .protocol = IPPROTO_UDP,
                              .ttl = packet->ttl - 1,
                              .tos = OVERFLOW_DSCP << 2 | IPTOS_ECN(packet->tos)};
    route_apply(&shared->interfaces, &node->route, packet);
    packet->source = from.address;
    packet_forget_verdicts(mbuf);
    if (ip_output(engine, mbuf) < 0)
        output_drop(engine, DROP_OVERFLOW_FULL, mbuf);
}
