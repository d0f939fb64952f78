/* SPDX-License-Identifier: BSD-3-Clause */
/* ICMP: answering echo requests. */
#include "wire/icmp.h"

#include "poller/net/input.h"
#include "poller/net/output.h"

static void reply_to_echo(struct engine *engine, struct rte_mbuf *mbuf, uint64_t sum)
{
    struct packet *packet = packet_of(mbuf);
    struct ip_address peer = packet->source;
    struct route route;

    if (route_find(&engine->shared->interfaces, &peer, &route) < 0) {
        drop(&engine->drops, DROP_NO_ROUTE, mbuf);
        return;
    }
    icmp_echo_to_reply(rte_pktmbuf_mtod(mbuf, struct icmp_header *), sum);
    packet->source = packet->destination;
    packet->destination = peer;
    route_apply(&route, packet);
    mbuf->ol_flags = 0;
    if (!output_datagram(engine, mbuf))
        drop(&engine->drops, DROP_PORT_FULL, mbuf);
}

SLOW_PATH void icmp_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct icmp_header *header = rte_pktmbuf_mtod(mbuf, struct icmp_header *);
    uint64_t sum = packet_sum(mbuf);

    if (mbuf->data_len < sizeof(*header) || !checksum_valid(sum))
        drop(&engine->drops, DROP_ICMP_MALFORMED, mbuf);
    else if (header->type != ICMP_TYPE_ECHO_REQUEST || packet_of(mbuf)->kind != DESTINATION_LOCAL)
        drop(&engine->drops, DROP_ICMP_IGNORED, mbuf);
    else
        reply_to_echo(engine, mbuf, sum);
}
