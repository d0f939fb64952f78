/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/deliver.h"
#include "poller/net/input.h"
#include "poller/net/run.h"

enum {
    PLAIN_IPV4 = 0x45,
    FRAGMENT_BITS = 0x3fff,
    VERDICTS = RTE_MBUF_F_RX_IP_CKSUM_MASK | RTE_MBUF_F_RX_L4_CKSUM_MASK,
    BOTH_GOOD = RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD,
};

#define AT(member) offsetof(struct run_headers, member)

static const struct run_headers *headers_of(const struct rte_mbuf *frame)
{
    return rte_pktmbuf_mtod(frame, const struct run_headers *);
}

static bool same_between(const void *a, const void *b, size_t start, size_t end)
{
    return memcmp((const char *)a + start, (const char *)b + start, end - start) == 0;
}

/* In all but the lengths, the id and the checksums. */
static bool is_alike(const struct run_headers *model, const struct rte_mbuf *frame)
{
    const struct run_headers *headers = headers_of(frame);

    return frame->data_len >= sizeof(*headers) &&
           same_between(model, headers, AT(ip.source), AT(udp.length)) &&
           same_between(model, headers, 0, AT(ip.total_length)) &&
           same_between(model, headers, AT(ip.fragment), AT(ip.checksum));
}

/* The socket that takes the flow's datagrams, with the notes for them. NULL if it is not so simple.
 */
static struct sock *admit(struct engine *engine, unsigned port, const struct run_headers *model,
                          struct packet *meta)
{
    const struct shared *shared = engine->shared;
    uint8_t place = shared->ports[port].interface;
    const struct interface *interface = &shared->interfaces.entries[place];

    if (model->ethernet.type != htons(ETHER_TYPE_IPV4) || interface->vlan ||
        !mac_equal(&model->ethernet.destination, &interface->mac) ||
        model->ip.version_and_length != PLAIN_IPV4 || model->ip.protocol != IPPROTO_UDP ||
        (model->ip.fragment & htons(FRAGMENT_BITS)) || shared->l4_switch.copies_packets)
        return NULL;
    *meta = (struct packet){
        .source = ip_from_v4(model->ip.source),
        .destination = ip_from_v4(model->ip.destination),
        .protocol = IPPROTO_UDP,
        .interface = place,
        .kind = DESTINATION_LOCAL,
        .ttl = model->ip.ttl,
        .tos = model->ip.tos,
    };
    if (!ip_is_unicast_to_us(shared, meta) || interface_kernel_receives(&shared->interfaces, meta))
        return NULL;

    struct flow flow = {&meta->destination, &meta->source, model->udp.destination_port,
                        model->udp.source_port, interface->index};
    struct binding *binding = switch_lookup(&shared->l4_switch, &flow);

    return binding && !binding->is_tunnel ? container_of(binding, struct sock, binding) : NULL;
}

/* What the fields that are alike add to the two checksums. */
struct sums {
    uint64_t ip;
    uint64_t pseudo_header;
    bool may_be_unfinished;
};

static uint64_t varying_ip_fields(const struct run_headers *headers)
{
    return (uint64_t)headers->ip.total_length + headers->ip.id + headers->ip.checksum;
}

static struct sums sums_of(const struct run_headers *model, const struct packet *meta,
                           const struct interface *interface)
{
    struct ipv4_header constant = model->ip;

    constant.total_length = constant.id = constant.checksum = 0;
    return (struct sums){checksum_add(0, &constant, sizeof(constant)),
                         checksum_pseudo_header(&meta->source, &meta->destination, IPPROTO_UDP, 0),
                         interface->trusts_unfinished_sums};
}

static bool is_intact(const struct rte_mbuf *frame, const struct sums *sums)
{
    const struct run_headers *headers = headers_of(frame);
    size_t length = ntohs(headers->udp.length);
    uint64_t pseudo_sum = sums->pseudo_header + headers->udp.length;

    if (length < sizeof(headers->udp) || length > frame->data_len - AT(udp) ||
        ntohs(headers->ip.total_length) != sizeof(headers->ip) + length || frame->nb_segs > 1 ||
        (frame->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED))
        return false;
    if ((frame->ol_flags & VERDICTS) == BOTH_GOOD)
        return true;
    return checksum_valid(sums->ip + varying_ip_fields(headers)) &&
           (headers->udp.checksum == 0 ||
            (sums->may_be_unfinished && udp_checksum_unfinished(&headers->udp, pseudo_sum)) ||
            checksum_valid(checksum_add(pseudo_sum, &headers->udp, length)));
}

FLATTEN NOINLINE unsigned run_input(struct engine *engine, unsigned port, struct rte_mbuf **frames,
                                    unsigned count)
{
    struct packet meta;
    unsigned taken = 0;

    if (frames[0]->data_len < sizeof(struct run_headers) ||
        !is_alike(headers_of(frames[0]), frames[1]))
        return 0;

    const struct run_headers *model = headers_of(frames[0]);
    struct sock *sock = admit(engine, port, model, &meta);

    if (!sock || sock_has(sock, FLAG_GRO))
        return 0;

    struct sums sums = sums_of(model, &meta, &engine->shared->interfaces.entries[meta.interface]);

    switch_note_arrival(&sock->binding, &meta.source);
    meta.queued = deliver_meta(sock, model->udp.source_port);
    for (; taken < count; taken++) {
        struct rte_mbuf *frame = frames[taken];

        if (!is_alike(model, frame) || !is_intact(frame, &sums))
            break;
        frame->pkt_len = frame->data_len =
            (uint16_t)(ntohs(headers_of(frame)->udp.length) - sizeof(struct udp_header));
        frame->data_off += sizeof(struct run_headers);
        *packet_of(frame) = meta;
    }
    deliver_run(engine, sock, frames, taken);
    return taken;
}

/* Fills in the notes, and returns the socket. NULL if it is not so simple. */
static struct binding *claim(const struct shared *shared, uint8_t place, struct rte_mbuf *frame)
{
    const struct interface *interface = &shared->interfaces.entries[place];
    const struct run_headers *headers = headers_of(frame);
    const struct ipv4_header *ip = &headers->ip;
    struct packet *meta = packet_of(frame);

    if (frame->data_len < sizeof(*headers) || headers->ethernet.type != htons(ETHER_TYPE_IPV4) ||
        ip->version_and_length != PLAIN_IPV4 ||
        !mac_equal(&headers->ethernet.destination, &interface->mac))
        return NULL;
    *meta = (struct packet){.source = ip_from_v4(ip->source),
                            .destination = ip_from_v4(ip->destination),
                            .protocol = ip->protocol,
                            .interface = place,
                            .ttl = ip->ttl,
                            .tos = ip->tos};
    if (!ip_is_passing_through(&shared->interfaces, meta) || frame->nb_segs > 1 ||
        (frame->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) || ntohs(ip->total_length) < sizeof(*ip) ||
        ntohs(ip->total_length) > frame->data_len - AT(ip) ||
        !checksum_valid(checksum_add(0, ip, sizeof(*ip))))
        return NULL;
    return switch_lookup_prefix(
        &shared->l4_switch,
        &(struct flow){&meta->destination, &meta->source, 0, 0, interface->index});
}

FLATTEN NOINLINE unsigned run_input_hdrincl(struct engine *engine, unsigned port,
                                            struct rte_mbuf **frames, unsigned count)
{
    uint8_t place = engine->shared->ports[port].interface;
    const struct interface *interface = &engine->shared->interfaces.entries[place];
    bool is_plain = !interface->vlan && !interface->is_shared && !interface->trusts_unfinished_sums;
    struct binding *binding = is_plain ? claim(engine->shared, place, frames[0]) : NULL;
    unsigned taken = 0;

    if (!binding)
        return 0;

    struct sock *sock = container_of(binding, struct sock, binding);
    struct queued queued = deliver_meta(sock, 0);

    do {
        struct rte_mbuf *frame = frames[taken];

        frame->pkt_len = frame->data_len = ntohs(headers_of(frame)->ip.total_length);
        frame->data_off += sizeof(struct ethernet_header);
        packet_of(frame)->queued = queued;
    } while (++taken < count && claim(engine->shared, place, frames[taken]) == binding);
    deliver_run(engine, sock, frames, taken);
    return taken;
}
