/* SPDX-License-Identifier: BSD-3-Clause */
/* The XDP program's part in obeying the host's policy. */
#pragma once

#include "poller/bpf/drops.bpf.h"

enum { ICMP_UNREACHABLE = 3, ICMP_EXPIRED = 11, ICMP6_FIRST_MESSAGE = 128, ICMP_HEADER = 8 };

static __always_inline struct host_flow flow_of(const union address *local, __be16 port,
                                                const union address *peer, __be16 peer_port)
{
    return (struct host_flow){
        {bpf_be64_to_cpu(local->halves[0]), bpf_be64_to_cpu(local->halves[1])},
        {bpf_be64_to_cpu(peer->halves[0]), bpf_be64_to_cpu(peer->halves[1])},
        bpf_ntohs(port),
        bpf_ntohs(peer_port),
        0};
}

static __always_inline bool is_known(const struct xdp_rules *rules, const struct host_flow *flow)
{
    __u64 key = host_flow_key(flow);
    __u32 entry = rules->known_flows[host_key_slot(key)];

    return (entry & ~0xffU) == (__u32)key && (__u8)(rules->epoch - entry) <= 1;
}

/* Global, so that the verifier walks each once, and not for each way of getting there. */
int udpdk_reason(__u64 local_high, __u64 local_low, __u64 peer_high, __u64 peer_low, __u64 query);
int udpdk_allows(__u64 local_high, __u64 local_low, __u64 peer_high, __u64 peer_low, __u32 ports);

enum { QUERY_RANGE_SHIFT = 32, QUERY_TABLE_SHIFT = 48 };

/* `query` has the two ports, a range's number and its table's. -1 if the flow is not in the range.
 */
__attribute__((noinline)) int udpdk_reason(__u64 local_high, __u64 local_low, __u64 peer_high,
                                           __u64 peer_low, __u64 query)
{
    const struct xdp_rules *rules = bpf_map_lookup_elem(&udpdk_rules, &(__u64){0});
    struct host_flow flow = {
        {local_high, local_low}, {peer_high, peer_low}, (__u16)query, (__u16)(query >> 16), 0};
    __u64 number = query >> QUERY_RANGE_SHIFT & (HOST_TABLE_RANGES - 1);

    if (!rules)
        return REASON_UNSURVEYED;

    const struct host_table *table = &rules->host_tables[query >> QUERY_TABLE_SHIFT & 1];

    if (number >= table->count)
        return REASON_UNSURVEYED;

    const struct host_range *range = &table->ranges[any_index(rules, number) % HOST_TABLE_RANGES];

    return host_range_has(range, &flow) ? (int)range->reason : -1;
}

__attribute__((noinline)) int udpdk_allows(__u64 local_high, __u64 local_low, __u64 peer_high,
                                           __u64 peer_low, __u32 ports)
{
    const struct xdp_rules *rules = bpf_map_lookup_elem(&udpdk_rules, &(__u64){0});
    struct host_flow flow = {
        {local_high, local_low}, {peer_high, peer_low}, (__u16)ports, (__u16)(ports >> 16), 0};

    if (!rules)
        return false;

    __u64 in_use = rules->host_table_in_use & 1;
    const struct host_table *table = &rules->host_tables[in_use];
    __u32 slot = host_flow_slot(&flow);

    if ((rules->has_translated && rules->translated[slot]) ||
        (table->tracks && rules->has_errors[slot]) ||
        (table->masquerades && !is_known(rules, &flow)))
        return false;
    UNROLLED
    for (__u64 i = 0; i < HOST_TABLE_RANGES; i++) {
        int reason = udpdk_reason(local_high, local_low, peer_high, peer_low,
                                  in_use << QUERY_TABLE_SHIFT | i << QUERY_RANGE_SHIFT | ports);

        if (reason >= 0)
            return reason == REASON_NONE;
    }
    return false;
}

static __always_inline bool host_policy_allows(const struct packet *packet)
{
    struct host_flow flow = flow_of(&packet->datagram.destination, packet->port,
                                    &packet->datagram.source, packet->source_port);

    return udpdk_allows(flow.local[0], flow.local[1], flow.peer[0], flow.peer[1],
                        (__u32)flow.peer_port << 16 | flow.port);
}

/* Reads the packet that an ICMP error quotes. False if the frame is none. */
static __always_inline bool read_quote(const struct ethhdr *frame, const void *end,
                                       struct packet *quote)
{
    const struct iphdr *v4 = (const void *)(frame + 1);
    const struct ipv6hdr *v6 = (const void *)(frame + 1);

    if ((const void *)(v6 + 1) + ICMP_HEADER > end)
        return false;
    if (frame->h_proto == bpf_htons(ETH_P_IPV6)) {
        const __u8 *type = (const void *)(v6 + 1);

        return v6->nexthdr == IPPROTO_ICMPV6 && *type < ICMP6_FIRST_MESSAGE &&
               read_ipv6((const void *)(type + ICMP_HEADER), end, quote);
    }

    const __u8 *type = (const void *)(v4 + 1);

    return frame->h_proto == bpf_htons(ETH_P_IP) && v4->protocol == IPPROTO_ICMP &&
           (*type == ICMP_UNREACHABLE || *type == ICMP_EXPIRED) &&
           read_ipv4((const void *)(type + ICMP_HEADER), end, quote);
}

int udpdk_mark_error(struct xdp_md *context);

/*
 * A firewall takes an error about a flow that conntrack has not seen as invalid. So the flow moves
 * to the kernel, which sees the next error.
 */
__attribute__((noinline)) int udpdk_mark_error(struct xdp_md *context)
{
    const struct ethhdr *frame = frame_of(context);
    const void *end = end_of(context);
    struct xdp_rules *rules = bpf_map_lookup_elem(&udpdk_rules, &(__u64){0});
    struct packet quote;

    __builtin_memset(&quote, 0, sizeof(quote));
    if (!rules || !read_quote(frame, end, &quote) ||
        !rules->ports[any_index(rules, quote.source_port)])
        return 0;

    struct host_flow flow =
        flow_of(&quote.datagram.source, quote.source_port, &quote.datagram.destination, quote.port);

    rules->has_errors[host_flow_slot(&flow)] = true;
    __sync_fetch_and_add(&rules->new_errors, 1);
    return 0;
}
