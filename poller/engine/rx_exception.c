/* SPDX-License-Identifier: BSD-3-Clause */
/* What leaves the receive pipeline: all but a unicast datagram that has its socket. */
#include "poller/engine/rx.h"
#include "poller/net/arp.h"
#include "poller/net/deliver.h"
#include "poller/net/errors.h"
#include "poller/net/icmp.h"
#include "poller/net/raw.h"
#include "poller/net/reinject.h"
#include "poller/qos/classifier.h"
#include "poller/shm/handoff.h"

/* `copy` is NULL if it could not be made. */
static void accept_copy(struct rx_batch *batch, struct binding *binding, struct rte_mbuf *copy)
{
    batch->engine->pool_spare = 0;
    if (copy)
        rx_accept_payload(batch, binding, copy);
    else
        deliver_refuse(batch->engine, container_of(binding, struct sock, binding), DROP_NO_BUFFER,
                       NULL);
}

/* Gives each raw socket of the packet's protocol a copy. Returns how many there are. */
static unsigned copy_to_raw_sockets(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    const struct shared *shared = batch->engine->shared;
    const struct packet *packet = packet_of(mbuf);
    struct flow flow = flow_of(shared, packet, htons(packet->protocol), 0);
    unsigned count = 0;

    if (!shared->l4_switch.copies_packets ||
        shared->interfaces.entries[packet->interface].is_shared)
        return 0;
    /* RFC 3542, section 3.1. */
    if (packet->protocol == IPPROTO_ICMPV6 && !icmp_is_intact(mbuf))
        return 0;
    SWITCH_FOREACH (binding, &shared->l4_switch, RAW_PLACE) {
        if (switch_hears_raw(binding, &flow)) {
            accept_copy(batch, binding, raw_copy(mbuf));
            count++;
        }
    }
    return count;
}

void rx_icmp(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    if (batch->engine->queue != 0)
        handoff_send(batch->engine, 0, HANDOFF_ICMP, mbuf);
    else
        rx_reenter_ip(batch, icmp_input(batch->engine, mbuf));
}

static void receive_local(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    struct packet *packet = packet_of(mbuf);
    bool is_copied = copy_to_raw_sockets(batch, mbuf) > 0;

    if (packet->protocol == IPPROTO_UDP) {
        rx_reenter(batch, INPUT_UDP, mbuf);
    } else if (ip_is_control(packet)) {
        packet->flags = (packet->flags & ~PACKET_RAW) | (is_copied ? PACKET_RAW : 0);
        rx_icmp(batch, mbuf);
    } else if (is_copied) {
        packet_free(mbuf);
    } else {
        drop(&batch->engine->drops, DROP_IP_PROTOCOL, mbuf);
    }
}

FLATTEN NOINLINE void rx_reassemble(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    struct engine *engine = batch->engine;
    struct shared *shared = engine->shared;
    struct packet *packet = packet_of(mbuf);
    bool has_owners = shared->engine_count > 1;
    uint32_t id = mbuf->hash.usr;
    uint64_t key = has_owners ? fragment_key(packet, id, shared->paths.seed) : 0;
    unsigned owner = has_owners
                         ? fragment_owner(&shared->fragment_owners, key, engine->queue, engine->now)
                         : engine->queue;

    if (owner != engine->queue) {
        packet->arrival.has_changed_queue = true;
        handoff_send(engine, owner, HANDOFF_FRAGMENT, mbuf);
        return;
    }
    mbuf = reassembly_add(&engine->reassembly, mbuf, id, packet->arrival.is_last_fragment,
                          engine->now);
    if (!mbuf)
        return;
    if (has_owners)
        fragment_disown(&shared->fragment_owners, key);
    rx_reenter(batch, ip_input_reassembled(engine, mbuf), mbuf);
}

static void receive_fragment(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    struct shared *shared = batch->engine->shared;
    struct packet *packet = packet_of(mbuf);

    /* An IPv6 fragment's protocol is known only after reassembly. */
    if (ip_is_v4(&packet->source) && packet->protocol != IPPROTO_UDP && !ip_is_control(packet) &&
        !shared->l4_switch.copies_packets) {
        drop(&batch->engine->drops, DROP_IP_PROTOCOL, mbuf);
        return;
    }
    packet->arrival.has_changed_queue = false;
    packet->arrival.source_count =
        shared->engine_count > 1
            ? fragment_count(&shared->fragment_owners, packet, shared->paths.seed)
            : 0;
    rx_reassemble(batch, mbuf);
}

NOINLINE void rx_exception(struct rx_batch *batch, enum input_next next, struct rte_mbuf *mbuf)
{
    if (next == INPUT_FRAGMENT)
        receive_fragment(batch, mbuf);
    else if (next == INPUT_ARP)
        arp_input(batch->engine, packet_of(mbuf)->interface, mbuf);
    else
        receive_local(batch, mbuf);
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

NOINLINE void rx_fan_out(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    struct shared *shared = batch->engine->shared;
    const struct packet *packet = packet_of(mbuf);
    struct flow flow = udp_flow_of(shared, mbuf);
    unsigned link_bit = packet->flags & PACKET_LOOPED ? 0 : 1U << packet->interface;
    struct binding *first = NULL; /* gets the original, once the others have their copies */
    bool kernel_delivers = false;

    udp_strip(mbuf);
    SWITCH_FOREACH (binding, &shared->l4_switch, flow.local_port) {
        if (binding->is_tunnel || !switch_matches(binding, &flow))
            continue;
        if (__atomic_load_n(&binding->groups_by_ksock, __ATOMIC_RELAXED) & link_bit) {
            kernel_delivers = true;
        } else if (packet->kind != DESTINATION_MULTICAST ||
                   wants_multicast(container_of(binding, struct sock, binding), packet)) {
            switch_record_arrival(&shared->l4_switch, binding, &packet->source);
            if (first)
                accept_copy(batch, binding, packet_copy(mbuf, 0, mbuf->pkt_len));
            else
                first = binding;
        }
    }
    if (first)
        rx_accept_payload(batch, first, mbuf);
    else if (kernel_delivers)
        packet_free(mbuf);
    else
        drop(&batch->engine->drops, DROP_NO_SOCKET, mbuf);
}

NOINLINE void rx_no_socket(struct rx_batch *batch, struct rte_mbuf *mbuf)
{
    struct engine *engine = batch->engine;
    struct udp_header udp = *rte_pktmbuf_mtod(mbuf, struct udp_header *);
    const struct packet *packet = packet_of(mbuf);

    if ((packet->flags & (PACKET_LOOPED | PACKET_RAW)) == PACKET_LOOPED) {
        struct icmp_quote quote = {.from = {packet->source, udp.source_port},
                                   .to = {packet->destination, udp.destination_port}};

        udp_strip(mbuf);
        errors_report_unreachable(engine, mbuf, &quote, UNREACHABLE_PORT);
        drop(&engine->drops, DROP_NO_SOCKET, mbuf);
    } else if (engine->shared->interfaces.entries[packet->interface].is_shared) {
        /* Ours on that port are connected elsewhere, or just closed. The kernel may have another.
         */
        udp_strip(mbuf);
        mbuf->hash.usr = udp.destination_port;
        packet_list_insert(&engine->to_reinject, engine->to_reinject.tail, mbuf);
        rx_reinject(engine);
    } else if (engine->classifies_input && classifier_drops(engine, mbuf, INBOUND)) {
        drop(&engine->drops, DROP_RULE, mbuf);
    } else {
        rx_reenter_ip(batch, icmp_port_unreachable(engine, mbuf));
        drop(&engine->drops, DROP_NO_SOCKET, mbuf);
    }
}

void rx_accept_payload(struct rx_batch *batch, struct binding *binding, struct rte_mbuf *mbuf)
{
    struct sock *sock = container_of(binding, struct sock, binding);
    struct packet *packet = packet_of(mbuf);

    if (likely(!(packet->flags & PACKET_SEGMENTED)) || binding->is_tunnel ||
        (sock_has(sock, FLAG_GRO) && !batch->engine->classifies_input)) {
        rx_accept(batch, binding, &mbuf, 1);
        return;
    }
    packet->flags &= ~PACKET_SEGMENTED;
    for (uint32_t at = 0; at < mbuf->pkt_len; at += mbuf->tso_segsz)
        accept_copy(batch, binding, packet_copy(mbuf, at, mbuf->tso_segsz));
    packet_free(mbuf);
}
