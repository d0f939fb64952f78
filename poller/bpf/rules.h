/* SPDX-License-Identifier: BSD-3-Clause */
/* What udpdk tells its XDP program. Both map it, so a change needs no system call or privilege. */
#pragma once

#include "poller/bpf/host_table.h"

enum {
    RULES_MAX_ADDRESSES = 72,
    /* In `ports`, each address that the kernel has too has one of this many bits. */
    RULES_SHARED_BITS = 31,
    RULES_FLOW_BITS = 12,
    RULES_DROP_SUBTABLES = 8,
    RULES_MAX_DROPS = 1 << 16,
    RULES_TUNNEL_PORTS = 8,
    RULES_MAX_PREFIXES = 16,
    RULES_MAX_KERNEL_ADDRESSES = 1 << 20,
};

/* In `ports`: a socket receives broadcast and multicast. */
#define RULES_GROUP_BIT (1U << RULES_SHARED_BITS)

/* In `flows`: the program ignores it. */
#define RULES_FLOW_MARK (1ULL << 63)

enum drop_field {
    DROP_BY_SOURCE = 1 << 0,
    DROP_BY_DESTINATION = 1 << 1,
    DROP_BY_SOURCE_PORT = 1 << 2,
    DROP_BY_PORT = 1 << 3,
    DROP_BY_VNI = 1 << 4,
    DROP_BY_TEID = 1 << 5,
};

/* A rule that the program applies, in the map udpdk_drops. What is not in `fields` is zero. */
struct drop_key {
    __u64 source[2];
    __u64 destination[2];
    __be32 vni; /* as in the header */
    __be32 teid;
    __be16 source_port;
    __be16 port;
    __u32 fields;
};

struct drop_entry {
    __u64 packets;
    __u64 bytes;
    __u32 rule;
    __u32 priority;
};

/* In the map udpdk_kernels. It is a trie, since a hash would take its largest size at once. */
struct kernel_address_key {
    __u32 length; /* always the whole address's */
    __u32 address[4];
};

struct xdp_rules {
    __u64 drop_subtables; /* a byte of fields for each kind of key, from the lowest, until a zero */
    __u32 drop_floor;     /* an entry with a lower priority is left to the engine */
    __be16 tunnel_ports[RULES_TUNNEL_PORTS]; /* rules are about what is inside udpdk's own */
    __u16 mac[3];
    __u16 address_count;
    /* Of IP packets. Longer ones go to the packet sockets, or without those to the kernel. */
    __u16 max_unfragmented;
    __u16 max_fragment;
    __u16 is_generic; /* the program runs in the kernel's stack, not in a driver */
    __u8 has_own_address;
    __u8 has_packet_sockets; /* that receive; see port/xdp.h */
    __u16 lacks_queues;      /* its AF_XDP sockets are not bound yet */
    __u16 misses_tags; /* udpdk has VLANs, and the device may strip a tag before the program runs */
    struct rules_address {
        __u64 high; /* as in struct ip_address */
        __u64 low;
        __u32 vlan;
        __u32 bit; /* zero: all of its traffic is udpdk's */
    } addresses[RULES_MAX_ADDRESSES];
    __u64 prefix_count;
    struct rules_prefix { /* that a raw socket has */
        __u64 address[2];
        __u64 mask[2];
        __u64 interfaces; /* a bit for each that it receives on */
        __u64 is_ipv4;
    } prefixes[RULES_MAX_PREFIXES];
    __u8 interface_bits[1 << 12]; /* by VLAN: the bit of udpdk's interface there, or zero */
    __u32 ports[1 << 16];         /* by UDP port, in network byte order */

    /* By port too: a connected socket of the kernel's may have it, beside our unconnected one. */
    __u8 is_reused[1 << 16];
    /* Our connected sockets on such ports. Of two with one slot, one receives through its kernel
     * socket. */
    __u64 flows[1 << RULES_FLOW_BITS];

    /* For an address that the kernel has too. The table that is not in use is being written. */
    __u32 host_table_in_use;
    __u32 has_translated;
    struct host_table host_tables[2];
    __u8 translated[HOST_FLOW_SLOTS]; /* these two by host_flow_slot() */
    __u8 has_errors[HOST_FLOW_SLOTS]; /* the program writes it, and counts that in `new_errors` */
    __u32 new_errors;
    /* By host_key_slot(): a key's low half, with this epoch or the one before. */
    __u32 epoch;
    __u32 known_flows[HOST_FLOW_SLOTS];

    __u64 dropped;
    __u16 zero; /* see any_index() */
};

/* The two ports, and 31 bits of a hash of the peer's address. It has no mark. */
static inline __u64 rules_flow(__u16 port, __u16 peer_port, __u64 peer_high, __u64 peer_low)
{
    __u64 hash = (peer_high * HOST_MIXER + peer_low) * HOST_MIXER;

    return hash >> 33 << 32 | (__u64)peer_port << 16 | port;
}

static inline __u64 rules_flow_slot(__u64 flow)
{
    return flow * HOST_MIXER >> (64 - RULES_FLOW_BITS);
}

/* The destination that marks a frame which the program passes to the packet sockets. */
#define DIVERTED_MAC 0x02756470646bULL /* locally administered, and "udpdk" */

static inline __u8 diverted_mac_byte(int i)
{
    return (__u8)(DIVERTED_MAC >> 8 * (5 - i));
}

static inline int is_diverted(const __u8 destination[6])
{
    for (int i = 0; i < 6; i++)
        if (destination[i] != diverted_mac_byte(i))
            return 0;
    return 1;
}
