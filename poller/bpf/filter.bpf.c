/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The XDP program. It hands udpdk what is udpdk's, and passes all else to the kernel. In doubt it
 * passes: the kernel's socket that reserves a port delivers too.
 */
#include "poller/bpf/drops.bpf.h"
#include "poller/bpf/fragments.bpf.h"
#include "poller/bpf/host_policy.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_XSKMAP);
    __uint(max_entries, 1); /* the loader sets it */
    __type(key, __u32);
    __type(value, __u32);
} udpdk_queues SEC(".maps");

/* The kernel's addresses, on whichever interface. The value is the loader's own. */
struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, RULES_MAX_KERNEL_ADDRESSES);
    __uint(key_size, sizeof(struct kernel_address_key));
    __uint(value_size, sizeof(__u32));
} udpdk_kernels SEC(".maps");

static __always_inline const struct rules_address *
find_address(const struct xdp_rules *rules, const union address *address, __u32 vlan)
{
    for (__u32 i = 0; i < RULES_MAX_ADDRESSES && i < rules->address_count; i++) {
        const struct rules_address *entry = &rules->addresses[i];

        if (((entry->low ^ address->halves[1]) | (entry->high ^ address->halves[0]) |
             (entry->vlan ^ vlan)) == 0)
            return entry;
    }
    return 0;
}

enum sk_match { SK_MATCH_NONE, SK_MATCH_UNCONNECTED, SK_MATCH_CONNECTED };

/* Which kind of socket the kernel would give it to. That may be the kernel socket of one of ours.
 */
static __always_inline enum sk_match lookup_socket(struct xdp_md *context,
                                                   const struct packet *packet)
{
    const struct datagram *datagram = &packet->datagram;
    struct bpf_sock_tuple tuple = {0};
    struct bpf_sock *socket;

    if (packet->is_ipv4) {
        tuple.ipv4.saddr = datagram->source.words[3];
        tuple.ipv4.daddr = datagram->destination.words[3];
        tuple.ipv4.sport = packet->source_port;
        tuple.ipv4.dport = packet->port;
        socket = bpf_sk_lookup_udp(context, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
    } else {
        __builtin_memcpy(tuple.ipv6.saddr, &datagram->source, sizeof(datagram->source));
        __builtin_memcpy(tuple.ipv6.daddr, &datagram->destination, sizeof(datagram->destination));
        tuple.ipv6.sport = packet->source_port;
        tuple.ipv6.dport = packet->port;
        socket = bpf_sk_lookup_udp(context, &tuple, sizeof(tuple.ipv6), BPF_F_CURRENT_NETNS, 0);
    }
    if (!socket)
        return SK_MATCH_NONE;

    enum sk_match match =
        socket->state == BPF_TCP_ESTABLISHED ? SK_MATCH_CONNECTED : SK_MATCH_UNCONNECTED;

    bpf_sk_release(socket);
    return match;
}

static __always_inline bool is_for_a_kernel_connection(struct xdp_md *context,
                                                       const struct xdp_rules *rules,
                                                       const struct packet *packet)
{
    if (!rules->is_reused[packet->port])
        return false;

    const __u64 *peer = packet->datagram.source.halves;
    __u64 flow = rules_flow(packet->port, packet->source_port, peer[0], peer[1]);

    return (rules->flows[rules_flow_slot(flow)] & ~RULES_FLOW_MARK) != flow &&
           lookup_socket(context, packet) == SK_MATCH_CONNECTED;
}

/* Whether it covers only the pseudo-header. A mapped address's 0xffff adds nothing. */
static __always_inline bool checksum_is_unfinished(const struct packet *packet)
{
    __u64 sum = bpf_htons(IPPROTO_UDP) + packet->udp_length;

    for (int i = 0; i < 4; i++)
        sum += (__u64)packet->datagram.source.words[i] + packet->datagram.destination.words[i];
    return packet->checksum != 0 && sum % 0xffff == packet->checksum % 0xffffU;
}

/* Whether it goes to the packet sockets, in place of a queue's. Never after udpdk's death. */
static __always_inline bool must_divert(const struct xdp_md *context, const struct xdp_rules *rules,
                                        const struct packet *packet)
{
    __u32 queue = context->rx_queue_index;

    return rules->has_copies &&
           (rules->is_generic || rules->lacks_queues || packet->length > rules->max_unfragmented ||
            !bpf_map_lookup_elem(&udpdk_queues, &queue)) &&
           bpf_map_lookup_elem(&udpdk_queues, &(__u32){0});
}

/* What is sent to many reaches the packet sockets as it is. */
static __always_inline int divert(struct ethhdr *frame)
{
    if (!(frame->h_dest[0] & 1))
        for (int i = 0; i < ETH_ALEN; i++)
            frame->h_dest[i] = diverted_mac_byte(i);
    return XDP_PASS;
}

static __always_inline bool can_take(const struct xdp_rules *rules, const struct packet *packet)
{
    if (rules->has_copies)
        return true;
    /*
     * In generic mode, what a peer on this host sends with UDP_SEGMENT comes uncut, and looks like
     * one datagram. Only the kernel knows the segments' size. The checksum of all such is
     * unfinished.
     */
    if (rules->is_generic && checksum_is_unfinished(packet))
        return false;
    return packet->length <= (packet->is_fragment ? rules->max_fragment : rules->max_unfragmented);
}

static __always_inline bool is_our_mac(const void *address, const struct xdp_rules *rules)
{
    const __u16 *mac = address;

    return !((mac[0] ^ rules->mac[0]) | (mac[1] ^ rules->mac[1]) | (mac[2] ^ rules->mac[2]));
}

static __always_inline bool is_in_a_prefix(const struct ethhdr *frame,
                                           const struct xdp_rules *rules,
                                           const struct packet *packet)
{
    const union address *to = &packet->datagram.destination;
    __u64 interface = rules->interface_bits[packet->vlan & VLAN_ID];
    bool is_in = false;

    for (__u32 i = 0; i < RULES_MAX_PREFIXES && i < rules->prefix_count && !is_in; i++) {
        const struct rules_prefix *prefix = &rules->prefixes[i];

        is_in = !(((prefix->address[0] ^ to->halves[0]) & prefix->mask[0]) |
                  ((prefix->address[1] ^ to->halves[1]) & prefix->mask[1]) |
                  (prefix->is_ipv4 ^ packet->is_ipv4) | (interface & ~prefix->interfaces));
    }
    if (!is_in || !interface || !is_our_mac(frame->h_dest, rules) ||
        find_address(rules, to, packet->vlan))
        return false;

    struct kernel_address_key key = {8 * sizeof(key.address), {0}};

    __builtin_memcpy(key.address, to, sizeof(key.address));
    return !bpf_map_lookup_elem(&udpdk_kernels, &key);
}

static __always_inline bool is_ours(struct xdp_md *context, const struct ethhdr *frame,
                                    const struct xdp_rules *rules, const struct packet *packet)
{
    __u32 listeners = packet->port ? rules->ports[packet->port] : 0;
    bool is_for_our_port;

    if (frame->h_dest[0] & 1) {
        /* If both want it, udpdk gets a copy in another way: see port/xdp.h. */
        is_for_our_port =
            (listeners & RULES_GROUP_BIT) && lookup_socket(context, packet) == SK_MATCH_NONE;
    } else {
        if (!is_our_mac(frame->h_dest, rules))
            return false;

        const struct rules_address *to =
            find_address(rules, &packet->datagram.destination, packet->vlan);

        if (!to || !to->bit)
            return to != 0;
        if (is_our_mac(frame->h_source, rules))
            return false; /* see reinject.c */
        /* The engine does not know the kernel's addresses, and would miss a forged source. */
        is_for_our_port = (listeners & to->bit) && can_take(rules, packet) &&
                          !find_address(rules, &packet->datagram.source, packet->vlan) &&
                          !is_for_a_kernel_connection(context, rules, packet) &&
                          host_policy_allows(packet);
    }
    return packet->is_udp && packet->is_fragment ? steer_fragment(packet, is_for_our_port)
                                                 : is_for_our_port;
}

int udpdk_filter(struct xdp_md *context);

SEC("xdp")
int udpdk_filter(struct xdp_md *context)
{
    /* NOLINTBEGIN(performance-no-int-to-ptr): the kernel turns these into pointers. */
    struct ethhdr *frame = (void *)(long)context->data;
    const void *end = (const void *)(long)context->data_end;
    /* NOLINTEND(performance-no-int-to-ptr) */
    const struct xdp_rules *rules = bpf_map_lookup_elem(&udpdk_rules, &(__u32){0});
    struct packet packet;

    __builtin_memset(&packet, 0, sizeof(packet));
    if (!rules || (const void *)(frame + 1) > end)
        return XDP_PASS;
    if (is_diverted(frame->h_dest))
        return XDP_DROP; /* or a sender could get round this program */
    if (!read_frame(frame, end, &packet))
        return XDP_PASS;
    if (packet.is_icmp && rules->host_tables[rules->host_table_in_use & 1].tracks)
        udpdk_mark_error(context);
    if (!is_ours(context, frame, rules, &packet)) {
        if (!is_in_a_prefix(frame, rules, &packet))
            return XDP_PASS;
    } else if (rules->drop_subtables && is_to_be_dropped(context)) {
        return XDP_DROP;
    }
    /* A queue without a socket, as after udpdk's death, is the kernel's. */
    if (must_divert(context, rules, &packet) &&
        bpf_map_lookup_elem(&udpdk_queues, &(__u32){context->rx_queue_index}))
        return divert(frame);
    if (rules->lacks_queues)
        return XDP_PASS;
    return (int)bpf_redirect_map(&udpdk_queues, context->rx_queue_index, XDP_PASS);
}

char licence[] SEC("license") = "BSD-3-Clause";
