/* SPDX-License-Identifier: BSD-3-Clause */
/* The XDP program's reading of a frame. */
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <stdbool.h>

#include "poller/bpf/unprivileged.bpf.h"

#include <bpf/bpf_endian.h>

enum { IPV4_OFFSET = 0x1fff, IPV4_MORE = 0x2000, IPV6_OFFSET = 0xfff8, IPV6_MORE = 1 };
enum { VLAN_ID = 0xfff };

union address {
    __u64 halves[2];
    __u32 words[4];
};

/* What the fragments of one datagram have in common. */
struct datagram {
    union address source;
    union address destination;
    __u64 id;
};

struct fragment_header {
    __u8 next_header;
    __u8 reserved;
    __be16 offset;
    __be32 id;
};

struct vlan_tag {
    __be16 control;
    __be16 type;
};

struct packet {
    struct datagram datagram;
    const void *payload; /* UDP's, if it has ports. Else somewhere in the frame. */
    __u64 vlan;
    __u64 length;      /* with the IP header */
    __u64 source_port; /* both zero after IP options or extension headers */
    __u64 port;        /* these four are in network byte order */
    __u64 udp_length;
    __u64 checksum;
    __u64 is_ipv4;
    __u64 is_udp;
    __u64 is_icmp;
    __u64 is_fragment;
    __u64 is_first;
};

static __always_inline void read_ports(const struct udphdr *udp, const void *end,
                                       struct packet *packet)
{
    if (packet->is_udp && packet->is_first && (const void *)(udp + 1) <= end) {
        packet->source_port = udp->source;
        packet->port = udp->dest;
        packet->udp_length = udp->len;
        packet->checksum = udp->check;
        packet->payload = udp + 1;
    }
}

static __always_inline bool read_ipv4(const struct iphdr *ip, const void *end,
                                      struct packet *packet)
{
    if ((const void *)(ip + 1) > end)
        return false;
    packet->datagram.source.halves[1] = pair(bpf_htonl(0xffff), ip->saddr);
    packet->datagram.destination.halves[1] = pair(bpf_htonl(0xffff), ip->daddr);
    packet->datagram.id = ip->id;
    packet->length = bpf_ntohs(ip->tot_len);
    packet->is_ipv4 = true;
    packet->is_udp = ip->protocol == IPPROTO_UDP;
    packet->is_icmp = ip->protocol == IPPROTO_ICMP;
    packet->is_fragment = ip->frag_off & bpf_htons(IPV4_OFFSET | IPV4_MORE);
    packet->is_first = !(ip->frag_off & bpf_htons(IPV4_OFFSET));
    if (ip->ihl == sizeof(*ip) / 4)
        read_ports(opaque(ip + 1), end, packet);
    return true;
}

static __always_inline union address address_at(const __u32 words[4])
{
    return (union address){{pair(words[0], words[1]), pair(words[2], words[3])}};
}

static __always_inline bool read_ipv6(const struct ipv6hdr *ip, const void *end,
                                      struct packet *packet)
{
    const struct fragment_header *fragment = (const void *)(ip + 1);

    if ((const void *)fragment > end)
        return false;
    packet->datagram.source = address_at(ip->saddr.in6_u.u6_addr32);
    packet->datagram.destination = address_at(ip->daddr.in6_u.u6_addr32);
    packet->length = sizeof(*ip) + bpf_ntohs(ip->payload_len);
    if (ip->nexthdr != IPPROTO_FRAGMENT || (const void *)(fragment + 1) > end) {
        packet->is_udp = ip->nexthdr == IPPROTO_UDP;
        packet->is_icmp = ip->nexthdr == IPPROTO_ICMPV6;
        packet->is_first = true;
        read_ports(opaque(fragment), end, packet);
        return true;
    }
    packet->datagram.id = fragment->id;
    packet->is_udp = fragment->next_header == IPPROTO_UDP;
    packet->is_fragment = fragment->offset & bpf_htons(IPV6_OFFSET | IPV6_MORE);
    packet->is_first = !(fragment->offset & bpf_htons(IPV6_OFFSET));
    read_ports(opaque(fragment + 1), end, packet);
    return true;
}

/* Whether it is a whole UDP datagram, without IP options or extension headers. */
static __always_inline bool has_payload(const struct packet *packet)
{
    return packet->port && !packet->is_fragment;
}

/* False unless it is IP. */
static __always_inline bool read_frame(const struct ethhdr *frame, const void *end,
                                       struct packet *packet)
{
    const struct vlan_tag *tag = (const void *)(frame + 1);
    const void *payload = opaque(tag);
    __be16 type = frame->h_proto;

    packet->payload = payload;
    if (type == bpf_htons(ETH_P_8021Q) && (const void *)(tag + 1) <= end) {
        packet->vlan = bpf_ntohs(tag->control) & VLAN_ID;
        type = tag->type;
        payload = opaque(tag + 1);
    }
    if (type == bpf_htons(ETH_P_IP))
        return read_ipv4(payload, end, packet);
    return type == bpf_htons(ETH_P_IPV6) && read_ipv6(payload, end, packet);
}

/* NOLINTBEGIN(performance-no-int-to-ptr): the kernel turns these into pointers. */
static __always_inline struct ethhdr *frame_of(const struct xdp_md *context)
{
    return (void *)(long)context->data;
}

static __always_inline const void *end_of(const struct xdp_md *context)
{
    return (const void *)(long)context->data_end;
}
/* NOLINTEND(performance-no-int-to-ptr) */

/* A global function can be given no pointer but the context, so one for a rare case reads again. */
static __always_inline bool read_packet(const struct xdp_md *context, struct packet *packet)
{
    const struct ethhdr *frame = frame_of(context);
    const void *end = end_of(context);

    __builtin_memset(packet, 0, sizeof(*packet));
    return (const void *)(frame + 1) <= end && read_frame(frame, end, packet);
}
