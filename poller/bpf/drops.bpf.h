/* SPDX-License-Identifier: BSD-3-Clause */
/* The XDP program's exact drop rules. It drops only what the engine would: see wire/flow_key.c. */
#pragma once

#include "poller/bpf/packet.bpf.h"
#include "poller/bpf/rules.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct xdp_rules));
} udpdk_rules SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, RULES_MAX_DROPS);
    __type(key, struct drop_key);
    __type(value, struct drop_entry);
} udpdk_drops SEC(".maps");

enum {
    VXLAN_PORT = 4789,
    GENEVE_PORT = 6081,
    GTPU_PORT = 2152,
    VXLAN_HAS_VNI = 0x08,
    GTPU_VERSION_1 = 3
};

/* VXLAN's header has the same size, with its flags first and its id last. */
struct tunnel_header {
    __u8 flags;
    __u8 type;
    __be16 length;
    __be32 id;
};

static __always_inline void read_gtpu(const struct tunnel_header *header, const void *end,
                                      const struct packet *carrier, struct drop_key *key)
{
    if (has_payload(carrier) && (const void *)(header + 1) <= end &&
        header->flags >> 4 == GTPU_VERSION_1 && carrier->port != bpf_htons(VXLAN_PORT) &&
        carrier->port != bpf_htons(GENEVE_PORT) &&
        (carrier->port == bpf_htons(GTPU_PORT) || carrier->source_port == bpf_htons(GTPU_PORT)) &&
        sizeof(struct udphdr) + sizeof(*header) + bpf_ntohs(header->length) <=
            bpf_ntohs(carrier->udp_length)) {
        key->teid = header->id;
        key->fields |= DROP_BY_TEID;
    }
}

static __always_inline void read_tunnels(const struct tunnel_header *header, const void *end,
                                         const struct packet *packet, struct drop_key *key)
{
    const struct ethhdr *frame = (const void *)(header + 1);
    struct packet inner;

    read_gtpu(header, end, packet, key);
    if (packet->port != bpf_htons(VXLAN_PORT) || (const void *)(frame + 1) > end ||
        !(header->flags & VXLAN_HAS_VNI))
        return;
    key->vni = header->id & bpf_htonl(0xffffff00);
    key->fields |= DROP_BY_VNI;
    __builtin_memset(&inner, 0, sizeof(inner));
    if (read_frame(frame, end, &inner))
        read_gtpu(inner.payload, end, &inner, key);
}

static __always_inline struct drop_entry *find_drop(const struct drop_key *full, __u32 fields)
{
    __u64 source = fields & DROP_BY_SOURCE ? ~0ULL : 0;
    __u64 destination = fields & DROP_BY_DESTINATION ? ~0ULL : 0;
    __u32 source_port = fields & DROP_BY_SOURCE_PORT ? full->source_port : 0;
    __u32 port = fields & DROP_BY_PORT ? full->port : 0;
    __u64 key[sizeof(*full) / sizeof(__u64)] = {
        full->source[0] & source,
        full->source[1] & source,
        full->destination[0] & destination,
        full->destination[1] & destination,
        pair(fields & DROP_BY_VNI ? full->vni : 0, fields & DROP_BY_TEID ? full->teid : 0),
        pair(port << 16 | source_port, fields),
    };

    return fields & ~full->fields ? 0 : bpf_map_lookup_elem(&udpdk_drops, &key);
}

static __always_inline bool is_for_a_tunnel(const struct xdp_rules *rules, __be16 port)
{
    UNROLLED
    for (int i = 0; i < RULES_TUNNEL_PORTS; i++)
        if (rules->tunnel_ports[i] == port)
            return true;
    return false;
}

/* A global function is verified once, and not again for each path that leads to it. */
int is_to_be_dropped(struct xdp_md *context);

__attribute__((noinline)) int is_to_be_dropped(struct xdp_md *context)
{
    struct xdp_rules *rules = bpf_map_lookup_elem(&udpdk_rules, &(__u64){0});
    struct packet packet;

    if (!rules || !read_packet(context, &packet) || !has_payload(&packet) ||
        is_for_a_tunnel(rules, packet.port))
        return false;

    const struct datagram *datagram = &packet.datagram;
    struct drop_key full = {{datagram->source.halves[0], datagram->source.halves[1]},
                            {datagram->destination.halves[0], datagram->destination.halves[1]},
                            0,
                            0,
                            packet.source_port,
                            packet.port,
                            DROP_BY_SOURCE | DROP_BY_DESTINATION | DROP_BY_SOURCE_PORT |
                                DROP_BY_PORT};
    __u64 subtables = rules->drop_subtables;

    read_tunnels(packet.payload, end_of(context), &packet, &full);
    UNROLLED
    for (int i = 0; i < RULES_DROP_SUBTABLES; i++) {
        __u8 fields = (__u8)(subtables >> 8 * i);
        struct drop_entry *entry = fields ? find_drop(&full, fields) : 0;

        if (entry && entry->priority >= rules->drop_floor) {
            __sync_fetch_and_add(&entry->packets, 1);
            __sync_fetch_and_add(&entry->bytes, packet.length);
            __sync_fetch_and_add(&rules->dropped, 1);
            return true;
        }
    }
    return false;
}
