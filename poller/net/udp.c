/* SPDX-License-Identifier: BSD-3-Clause */
/* UDP: checking a datagram, and finding the sockets that it is for. */
#include "wire/udp.h"

#include "poller/net/deliver.h"
#include "poller/net/errors.h"
#include "poller/net/input.h"
#include "poller/net/reinject.h"
#include "poller/net/vxlan_input.h"
#include "poller/qos/classifier.h"

static struct flow flow_of(const struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);
    const struct packet *packet = packet_of(mbuf);

    return (struct flow){&packet->destination, &packet->source, header->destination_port,
                         header->source_port,
                         engine->shared->interfaces.entries[packet->interface].index};
}

/* As in Linux, a socket that is not in the group hears what others have joined for. */
static bool wants_multicast(const struct sock *sock, const struct packet *packet)
{
    const struct membership *membership;
    bool is_v4 = ip_is_v4(&packet->destination);

    LIST_FOREACH (membership, &sock->memberships, in_sock)
        if (ip_equal(&membership->group->address, &packet->destination) &&
            (!is_v4 || membership->group->interface == packet->interface))
            return filter_admits(&membership->filter, &packet->source);
    return sock_has(sock, is_v4 ? FLAG_IP_MULTICAST_ALL : FLAG_IPV6_MULTICAST_ALL);
}

struct fan_out {
    struct engine *engine;
    struct rte_mbuf *mbuf;
    struct sock *first; /* gets the original, once the others have their copies */
    bool is_heard;      /* by a socket's kernel socket */
};

static void offer(struct binding *binding, void *context)
{
    struct fan_out *fan = context;
    struct sock *sock = container_of(binding, struct sock, binding);
    const struct packet *packet = packet_of(fan->mbuf);
    unsigned by_ksock = __atomic_load_n(&binding->groups_by_ksock, __ATOMIC_RELAXED);

    if (!(packet->flags & PACKET_LOOPED) && (by_ksock & 1U << packet->interface)) {
        fan->is_heard = true;
        return;
    }
    if (binding->is_tunnel ||
        (packet->kind == DESTINATION_MULTICAST && !wants_multicast(sock, packet)))
        return;
    if (fan->first)
        deliver_copy(fan->engine, sock, fan->mbuf);
    else
        fan->first = sock;
}

static NOINLINE void deliver_to_all(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct flow flow = flow_of(engine, mbuf);
    struct fan_out fan = {engine, mbuf, NULL, false};

    switch_visit(&engine->shared->l4_switch, &flow, offer, &fan);
    if (fan.first)
        deliver(engine, fan.first, mbuf);
    else if (fan.is_heard)
        rte_pktmbuf_free(mbuf);
    else
        drop(&engine->drops, DROP_NO_SOCKET, mbuf);
}

/* False if a unicast datagram has no socket. It is then still the caller's. */
static bool switch_datagram(struct engine *engine, struct rte_mbuf *mbuf)
{
    if (unlikely(packet_of(mbuf)->kind != DESTINATION_LOCAL)) {
        deliver_to_all(engine, mbuf);
        return true;
    }

    struct flow flow = flow_of(engine, mbuf);
    struct binding *binding = switch_lookup(&engine->shared->l4_switch, &flow);

    if (unlikely(!binding))
        return false;
    if (unlikely(binding->is_tunnel))
        vxlan_input(engine, mbuf);
    else
        deliver(engine, container_of(binding, struct sock, binding), mbuf);
    return true;
}

static bool checksum_acceptable(const struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);
    const struct packet *packet = packet_of(mbuf);
    uint64_t verdict = mbuf->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;

    if (header->checksum == 0)
        return ip_is_v4(&packet->source); /* RFC 8200, section 8.1 */
    /* A device's "bad" is checked again here: some say so of what they cannot parse. */
    if (verdict == RTE_MBUF_F_RX_L4_CKSUM_GOOD || verdict == RTE_MBUF_F_RX_L4_CKSUM_NONE)
        return true;

    uint64_t pseudo_sum = checksum_pseudo_header(&packet->source, &packet->destination, IPPROTO_UDP,
                                                 (uint16_t)mbuf->pkt_len);

    /* Linux leaves the sum to the device, and a veth pair has none that would finish it. */
    if (engine->shared->interfaces.entries[packet->interface].trusts_unfinished_sums &&
        udp_checksum_unfinished(header, pseudo_sum))
        return true;
    return likely(checksum_valid(pseudo_sum + packet_sum(mbuf))) ||
           vxlan_excuses_checksum(engine, mbuf);
}

static NOINLINE void refuse(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct udp_header header = *rte_pktmbuf_mtod(mbuf, struct udp_header *);
    struct packet *packet = packet_of(mbuf);

    if (!engine->shared->interfaces.entries[packet->interface].is_shared) {
        if (engine->classifies_input && classify_stray(engine, mbuf))
            return;
        icmp_refuse(engine, mbuf);
        drop(&engine->drops, DROP_NO_SOCKET, mbuf);
        return;
    }
    /* Ours on that port are connected elsewhere, or just closed. The kernel may have another. */
    packet->queued.source_port = header.source_port;
    packet_pull(mbuf, sizeof(header));
    reinject(engine, mbuf, header.destination_port);
}

/* Only a tunnel, or a socket without a kernel socket, needs what the kernel has received too. */
static NOINLINE bool is_left_to_the_kernel(struct engine *engine, struct rte_mbuf *mbuf)
{
    struct flow flow = flow_of(engine, mbuf);
    const struct binding *binding = switch_lookup(&engine->shared->l4_switch, &flow);

    return !binding || binding->has_ksock;
}

void udp_input(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);

    if (unlikely(mbuf->data_len < sizeof(*header) || !udp_length_valid(header, mbuf->pkt_len))) {
        drop(&engine->drops, DROP_UDP_MALFORMED, mbuf);
        return;
    }
    packet_truncate(mbuf, ntohs(header->length));
    if (unlikely(interface_kernel_receives(&engine->shared->interfaces, packet_of(mbuf))) &&
        is_left_to_the_kernel(engine, mbuf))
        rte_pktmbuf_free(mbuf);
    else if (unlikely(!checksum_acceptable(engine, mbuf)))
        drop(&engine->drops, DROP_UDP_CHECKSUM, mbuf);
    else if (unlikely(!switch_datagram(engine, mbuf)))
        refuse(engine, mbuf);
}

FLATTEN NOINLINE void udp_input_local(struct engine *engine, struct rte_mbuf *mbuf)
{
    const struct udp_header *header = rte_pktmbuf_mtod(mbuf, struct udp_header *);
    struct packet *packet = packet_of(mbuf);

    engine->pool_spare = 0;
    packet->flags |= PACKET_LOOPED;
    if (packet->kind == DESTINATION_MULTICAST &&
        !groups_admit(&engine->shared->groups, packet->interface, &packet->destination,
                      &packet->source)) {
        rte_pktmbuf_free(mbuf); /* only the copy for members, of whom there are none */
        return;
    }
    if (switch_datagram(engine, mbuf)) {
        if (unlikely(engine->classifier))
            classifier_serve(engine);
        return;
    }

    struct icmp_quote quote = {.from = {packet->source, header->source_port},
                               .to = {packet->destination, header->destination_port}};

    packet_pull(mbuf, sizeof(*header));
    errors_report_unreachable(engine, mbuf, &quote, UNREACHABLE_PORT);
    drop(&engine->drops, DROP_NO_SOCKET, mbuf);
}
