/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/icmp.h"

#include "poller/net/errors.h"
#include "poller/net/ndp.h"
#include "poller/net/output.h"
#include "poller/net/reports.h"
#include "wire/icmp.h"
#include "wire/membership.h"
#include "wire/ndp.h"

/* Linux's defaults: for each host a burst and then one a second, and a limit for all together. */
enum { HOST_BURST = 6, HOST_GAP_MS = 1000, TOTAL_BURST = 50, TOTAL_GAP_MS = 1 };

enum { ERROR_TOS = 0xc0, ECN_MASK = 3 };

/* Consumes `mbuf`, an ICMP message without a checksum, in answer to `asked`. */
static struct rte_mbuf *send_answer(struct engine *engine, struct rte_mbuf *mbuf,
                                    struct packet asked, uint8_t tos)
{
    struct shared *shared = engine->shared;
    struct packet *packet = packet_of(mbuf);
    struct route_query query = {.destination = asked.source};
    struct route route;

    if (asked.kind == DESTINATION_LOCAL)
        query.source = asked.destination;
    if (ip_needs_interface(&asked.source) || ip_needs_interface(&query.source))
        query.index = shared->interfaces.entries[asked.interface].index;
    if (ip_is_any(&asked.source) || route_find(&shared->interfaces, &query, &route) < 0) {
        drop(&engine->drops, DROP_NO_ROUTE, mbuf);
        return NULL;
    }
    *packet = (struct packet){
        .destination = asked.source,
        .protocol = ip_is_v4(&asked.source) ? IPPROTO_ICMP : IPPROTO_ICMPV6,
        .ttl = DEFAULT_TTL,
        .tos = tos,
    };
    route_apply(&shared->interfaces, &route, packet);

    unsigned narrowest =
        RTE_MAX(path_mtu(&shared->paths, &asked.source), (unsigned)PATH_LEAST_IPV4_MTU);

    packet->mtu = (uint16_t)RTE_MIN((unsigned)packet->mtu, narrowest);
    icmp_seal(rte_pktmbuf_mtod(mbuf, struct icmp_header *),
              packet_sum(mbuf) + icmp_pseudo_sum(&route.source, &asked.source, mbuf->pkt_len));
    packet_forget_verdicts(mbuf);
    if (route.kind == DESTINATION_LOCAL)
        return mbuf;
    if (ip_output(engine, mbuf) < 0)
        drop(&engine->drops, DROP_PORT_FULL, mbuf);
    return NULL;
}

static void ignore(struct engine *engine, struct rte_mbuf *mbuf)
{
    if (packet_of(mbuf)->flags & PACKET_RAW)
        packet_free(mbuf);
    else
        drop(&engine->drops, DROP_ICMP_IGNORED, mbuf);
}

static struct rte_mbuf *answer_echo(struct engine *engine, struct rte_mbuf *mbuf, uint8_t type)
{
    struct icmp_header *header = rte_pktmbuf_mtod(mbuf, struct icmp_header *);

    if (interface_kernel_receives(&engine->shared->interfaces, packet_of(mbuf))) {
        packet_free(mbuf);
        return NULL;
    }
    header->type = type;
    header->checksum = 0;
    return send_answer(engine, mbuf, *packet_of(mbuf), packet_of(mbuf)->tos);
}

/* A token bucket, kept as the time at which it will be full again. */
static bool has_token(uint64_t full_at, uint64_t now, unsigned burst, unsigned gap_ms)
{
    return full_at <= now + ticks_from_ms((uint64_t)(burst - 1) * gap_ms);
}

static bool may_send_error(struct engine *engine, const struct ip_address *host)
{
    struct error_budget *budget = &engine->error_budget;
    struct host_budget *place =
        &budget->hosts[ip_hash(host, engine->shared->l4_switch.seed) % ERROR_BUCKETS];
    uint64_t *own = &place->full_at;

    if (!ip_equal(&place->address, host))
        *place = (struct host_budget){.address = *host};
    if (!has_token(*own, engine->now, HOST_BURST, HOST_GAP_MS) ||
        !has_token(budget->total, engine->now, TOTAL_BURST, TOTAL_GAP_MS))
        return false;
    *own = RTE_MAX(*own, engine->now) + ticks_from_ms(HOST_GAP_MS);
    budget->total = RTE_MAX(budget->total, engine->now) + ticks_from_ms(TOTAL_GAP_MS);
    return true;
}

struct rte_mbuf *icmp_port_unreachable(struct engine *engine, struct rte_mbuf *datagram)
{
    const struct packet *packet = packet_of(datagram);
    enum ip_family family = ip_family_of(&packet->source);

    /* RFC 1122, section 3.2.2: never about what came by the link's broadcast. */
    if (packet->flags & PACKET_TO_GROUP_MAC || !may_send_error(engine, &packet->source))
        return NULL;

    struct rte_mbuf *mbuf = packet_alloc(engine->shared->pool);

    if (!mbuf) {
        drop(&engine->drops, DROP_NO_BUFFER, NULL);
        return NULL;
    }

    size_t headers = packet->arrival.header_length;
    size_t quoted = RTE_MIN(headers + datagram->data_len, icmp_max_quote(family));
    struct icmp_header *header =
        (void *)rte_pktmbuf_append(mbuf, (uint16_t)(sizeof(*header) + quoted));

    *header = icmp_unreachable(family, UNREACHABLE_PORT);
    memcpy(header + 1, rte_pktmbuf_mtod(datagram, char *) - headers, quoted);
    return send_answer(engine, mbuf, *packet,
                       family == FAMILY_IPV4 ? ERROR_TOS | (packet->tos & 0x1f & ~ECN_MASK) : 0);
}

static void take_error(struct engine *engine, struct rte_mbuf *mbuf, const struct icmp_error *error)
{
    struct icmp_quote quote;

    packet_pull(mbuf, sizeof(struct icmp_header));
    if (!icmp_read_quote(ip_family_of(&packet_of(mbuf)->source), rte_pktmbuf_mtod(mbuf, void *),
                         mbuf->data_len, &quote)) {
        ignore(engine, mbuf);
        return;
    }
    packet_pull(mbuf, (uint16_t)quote.payload_offset);
    if (errors_report(engine, mbuf, error, &quote) == 0)
        packet_free(mbuf);
    else
        ignore(engine, mbuf);
}

bool icmp_is_intact(struct rte_mbuf *mbuf)
{
    const struct packet *packet = packet_of(mbuf);

    return checksum_valid(packet_sum(mbuf) +
                          icmp_pseudo_sum(&packet->source, &packet->destination, mbuf->pkt_len));
}

NOINLINE struct rte_mbuf *icmp_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct icmp_header *header = rte_pktmbuf_mtod(mbuf, struct icmp_header *);
    const struct packet *packet = packet_of(mbuf);
    bool is_v6 = packet->protocol == IPPROTO_ICMPV6;
    bool is_igmp = packet->protocol == IPPROTO_IGMP;
    bool is_unicast = packet->kind == DESTINATION_LOCAL && !is_igmp;
    bool is_from_a_link = !(packet->flags & PACKET_LOOPED);
    struct icmp_error error;

    if (mbuf->data_len < sizeof(*header) || !icmp_is_intact(mbuf))
        drop(&engine->drops, DROP_ICMP_MALFORMED, mbuf);
    else if (is_v6 && header->type == ICMP6_TYPE_ECHO_REQUEST)
        return answer_echo(engine, mbuf, ICMP6_TYPE_ECHO_REPLY);
    else if (!is_v6 && is_unicast && header->type == ICMP_TYPE_ECHO_REQUEST)
        return answer_echo(engine, mbuf, ICMP_TYPE_ECHO_REPLY);
    else if (is_from_a_link && is_v6 &&
             (header->type == NDP_SOLICITATION || header->type == NDP_ADVERTISEMENT))
        ndp_input(engine, mbuf);
    else if (is_from_a_link && ((is_v6 && header->type == MLD_TYPE_QUERY) ||
                                (is_igmp && header->type == IGMP_TYPE_QUERY)))
        reports_take_query(engine, mbuf);
    else if (is_unicast && icmp_read_error(ip_family_of(&packet->source), header, &error))
        take_error(engine, mbuf, &error);
    else
        ignore(engine, mbuf);
    return NULL;
}
