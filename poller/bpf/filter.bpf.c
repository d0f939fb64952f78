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

/* For `vlan`: any of udpdk's tagged interfaces. */
enum { ANY_TAG = VLAN_ID + 1 };

/* Global, so that the verifier walks each once, and not for each way of getting there. */
int udpdk_find_address(__u64 high, __u64 low, __u32 vlan);
int udpdk_has_prefix(__u64 high, __u64 low, __u64 is_ipv4, __u64 interfaces);
int udpdk_lookup_socket(struct xdp_md *context);

/* Returns its `bit`, or -1 if it is not udpdk's. */
__attribute__((noinline)) int udpdk_find_address(__u64 high, __u64 low, __u32 vlan)
{
    const struct xdp_rules *rules = bpf_map_lookup_elem(&udpdk_rules, &(__u64){0});

    if (!rules)
        return -1;
    UNROLLED
    for (__u32 i = 0; i < RULES_MAX_ADDRESSES; i++) {
        const struct rules_address *entry = &rules->addresses[i];
        __u32 bit = READ_HERE(entry->bit);

        if (i >= rules->address_count)
            break;
        if (((entry->low ^ low) | (entry->high ^ high)) == 0 &&
            (entry->vlan == vlan || (entry->vlan && vlan == ANY_TAG)))
            return (int)bit;
    }
    return -1;
}

static __always_inline int find_address(const union address *address, __u32 vlan)
{
    return udpdk_find_address(address->halves[0], address->halves[1], vlan);
}

/* Whether a raw socket receives for the address, on one of those interfaces. */
__attribute__((noinline)) int udpdk_has_prefix(__u64 high, __u64 low, __u64 is_ipv4,
                                               __u64 interfaces)
{
    const struct xdp_rules *rules = bpf_map_lookup_elem(&udpdk_rules, &(__u64){0});

    if (!rules)
        return false;
    UNROLLED
    for (__u32 i = 0; i < RULES_MAX_PREFIXES; i++) {
        const struct rules_prefix *prefix = &rules->prefixes[i];

        if (i >= rules->prefix_count)
            break;
        if (!(((prefix->address[0] ^ high) & prefix->mask[0]) |
              ((prefix->address[1] ^ low) & prefix->mask[1]) | (prefix->is_ipv4 ^ is_ipv4)) &&
            (interfaces & prefix->interfaces))
            return true;
    }
    return false;
}

enum sk_match { SK_MATCH_NONE, SK_MATCH_UNCONNECTED, SK_MATCH_CONNECTED };

/* Which kind of socket the kernel would give it to. That may be the kernel socket of one of ours.
 */
__attribute__((noinline)) int udpdk_lookup_socket(struct xdp_md *context)
{
    struct packet packet;

    if (!read_packet(context, &packet))
        return SK_MATCH_NONE;

    const __u64 *from = packet.datagram.source.halves;
    const __u64 *to = packet.datagram.destination.halves;
    __u64 ports = packet.port << 16 | packet.source_port;
    union {
        struct bpf_sock_tuple as;
        __u64 words[5];
    } tuple = {.words = {from[0], from[1], to[0], to[1], ports}};
    struct bpf_sock *socket;

    if (packet.is_ipv4) {
        tuple.words[0] = pair(from[1] >> 32, to[1] >> 32);
        tuple.words[1] = ports;
        socket =
            bpf_sk_lookup_udp(context, &tuple.as, sizeof(tuple.as.ipv4), BPF_F_CURRENT_NETNS, 0);
    } else {
        socket =
            bpf_sk_lookup_udp(context, &tuple.as, sizeof(tuple.as.ipv6), BPF_F_CURRENT_NETNS, 0);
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
    if (!rules->is_reused[any_index(rules, packet->port)])
        return false;

    const __u64 *peer = packet->datagram.source.halves;
    __u64 flow = rules_flow(packet->port, packet->source_port, peer[0], peer[1]);

    return (rules->flows[rules_flow_slot(flow)] & ~RULES_FLOW_MARK) != flow &&
           udpdk_lookup_socket(context) == SK_MATCH_CONNECTED;
}

/* Whether it covers only the pseudo-header. A mapped address's 0xffff adds nothing. */
static __always_inline bool checksum_is_unfinished(const struct packet *packet)
{
    __u64 sum = bpf_htons(IPPROTO_UDP) + packet->udp_length;

    for (int i = 0; i < 4; i++)
        sum += (__u64)packet->datagram.source.words[i] + packet->datagram.destination.words[i];
    return packet->checksum != 0 && sum % 0xffff == packet->checksum % 0xffffU;
}

static __always_inline bool has_socket(__u64 queue)
{
    return bpf_map_lookup_elem(&udpdk_queues, &queue);
}

/*
 * Whether it goes to the packet sockets, in place of a queue's. Only they are told of a stripped
 * tag. Never after udpdk's death.
 */
static __always_inline bool must_divert(const struct xdp_md *context, const struct xdp_rules *rules,
                                        const struct packet *packet)
{
    return rules->has_packet_sockets &&
           (rules->is_generic || rules->lacks_queues || packet->length > rules->max_unfragmented ||
            (rules->misses_tags && !packet->vlan) || !has_socket(context->rx_queue_index)) &&
           has_socket(0);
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
    if (rules->has_own_address)
        return true;
    /*
     * In generic mode, what a peer on this host sends with UDP_SEGMENT comes uncut, and looks like
     * one datagram. Only a packet socket is told the segments' size. The checksum of all such is
     * unfinished.
     */
    if (rules->is_generic && checksum_is_unfinished(packet))
        return rules->has_packet_sockets;

    __u16 max_fragment = READ_HERE(rules->max_fragment);
    __u16 max_unfragmented = READ_HERE(rules->max_unfragmented);

    return packet->length <= (packet->is_fragment ? max_fragment : max_unfragmented);
}

static __always_inline bool is_our_mac(const void *address, const struct xdp_rules *rules)
{
    const __u16 *mac = address;

    return !((mac[0] ^ rules->mac[0]) | (mac[1] ^ rules->mac[1]) | (mac[2] ^ rules->mac[2]));
}

static __always_inline bool is_the_kernels(const union address *address)
{
    const __u32 *words = address->words;
    __u64 key[] = {pair(8 * sizeof(*address), words[0]), pair(words[1], words[2]), words[3]};

    return bpf_map_lookup_elem(&udpdk_kernels, &key);
}

int udpdk_is_ours_otherwise(struct xdp_md *context);

/* For a frame to our MAC address. It may be for a raw socket's prefix, or have lost its tag. */
__attribute__((noinline)) int udpdk_is_ours_otherwise(struct xdp_md *context)
{
    const struct xdp_rules *rules = bpf_map_lookup_elem(&udpdk_rules, &(__u64){0});
    struct packet packet;

    if (!rules || !read_packet(context, &packet))
        return false;

    const union address *to = &packet.datagram.destination;
    __u64 interface = rules->interface_bits[any_index(rules, packet.vlan) & VLAN_ID];
    __u64 may_be_tagged = rules->misses_tags && !packet.vlan;

    return find_address(to, packet.vlan) < 0 &&
           (udpdk_has_prefix(to->halves[0], to->halves[1], packet.is_ipv4,
                             may_be_tagged ? ~0ULL : interface) ||
            (may_be_tagged && find_address(to, ANY_TAG) >= 0)) &&
           !is_the_kernels(to);
}

static __always_inline bool is_ours(struct xdp_md *context, const struct ethhdr *frame,
                                    const struct xdp_rules *rules, const struct packet *packet)
{
    __u32 listeners = packet->port ? rules->ports[any_index(rules, packet->port)] : 0;
    bool is_for_our_port;

    if (frame->h_dest[0] & 1) {
        /* If both want it, udpdk gets a copy in another way: see port/xdp.h. */
        is_for_our_port =
            (listeners & RULES_GROUP_BIT) && udpdk_lookup_socket(context) == SK_MATCH_NONE;
    } else {
        if (!is_our_mac(frame->h_dest, rules))
            return false;

        int bit = find_address(&packet->datagram.destination, packet->vlan);

        if (bit <= 0)
            return bit == 0;
        if (is_our_mac(frame->h_source, rules))
            return false; /* see reinject.c */
        /* The engine does not know the kernel's addresses, and would miss a forged source. */
        is_for_our_port = (listeners & bit) && can_take(rules, packet) &&
                          find_address(&packet->datagram.source, packet->vlan) < 0 &&
                          !is_for_a_kernel_connection(context, rules, packet) &&
                          host_policy_allows(packet);
    }
    return packet->is_udp && packet->is_fragment ? udpdk_steer_fragment(context, is_for_our_port)
                                                 : is_for_our_port;
}

int udpdk_filter(struct xdp_md *context);

SEC("xdp")
int udpdk_filter(struct xdp_md *context)
{
    struct ethhdr *frame = frame_of(context);
    const void *end = end_of(context);
    const struct xdp_rules *rules = bpf_map_lookup_elem(&udpdk_rules, &(__u64){0});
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
        if (!(rules->prefix_count | rules->misses_tags) || !is_our_mac(frame->h_dest, rules) ||
            !udpdk_is_ours_otherwise(context))
            return XDP_PASS;
    } else if (rules->drop_subtables && is_to_be_dropped(context)) {
        return XDP_DROP;
    }
    /* A queue without a socket, as after udpdk's death, is the kernel's. */
    if (must_divert(context, rules, &packet) && has_socket(context->rx_queue_index))
        return divert(frame);
    if (rules->lacks_queues)
        return XDP_PASS;
    return (int)bpf_redirect_map(&udpdk_queues, context->rx_queue_index, XDP_PASS);
}

char licence[] SEC("license") = "BSD-3-Clause";
