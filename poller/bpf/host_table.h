/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which flows the host's policy leaves untouched. The XDP program and the senders look in the same
 * table, so both directions of a flow take one path. udpdk-monitor makes it.
 */
#pragma once

#include <linux/types.h>

enum {
    HOST_TABLE_RANGES = 256,
    HOST_FLOW_SLOTS = 1 << 16,
};

#define HOST_MIXER 0x9e3779b97f4a7c15ULL /* 2^64 over the golden ratio */

/* Further ones are places in the report's texts. */
enum { REASON_NONE, REASON_MARTIAN, REASON_UNSURVEYED, FIRST_TEXT_REASON };

/* A flow, seen from this host, in its byte order. An IPv4 address is mapped. */
struct host_flow {
    __u64 local[2]; /* the high half first */
    __u64 peer[2];
    __u16 port;
    __u16 peer_port;
    __u32 unused; /* without padding, tables can be compared as bytes */
};

/* The flows whose every member lies between those of these two. */
struct host_range {
    struct host_flow first;
    struct host_flow last;
    __u32 reason;
    __u32 is_outbound; /* it is what they send that may be touched */
};

/* The first range that holds a flow decides. One that is in none is the kernel's. */
struct host_table {
    __u32 count;
    __u32 tracks;  /* some rule goes by a connection's state */
    __u32 records; /* conntrack must be told of the flows that udpdk sends on */
    /* An answer to another host may come to any port, so only flows known to be ours are taken. */
    __u32 masquerades;
    struct host_range ranges[HOST_TABLE_RANGES];
};

static inline int host_address_at_most(const __u64 address[2], const __u64 limit[2])
{
    return address[0] != limit[0] ? address[0] < limit[0] : address[1] <= limit[1];
}

static inline int host_flow_at_most(const struct host_flow *flow, const struct host_flow *limit)
{
    return flow->port <= limit->port && flow->peer_port <= limit->peer_port &&
           host_address_at_most(flow->peer, limit->peer) &&
           host_address_at_most(flow->local, limit->local);
}

static inline __attribute__((always_inline)) int host_range_has(const struct host_range *range,
                                                                const struct host_flow *flow)
{
    return host_flow_at_most(flow, &range->last) && host_flow_at_most(&range->first, flow);
}

/* The XDP program has this loop in another form: see udpdk_allows(). */
static inline unsigned host_table_reason(const struct host_table *table,
                                         const struct host_flow *flow)
{
    for (__u32 i = 0; i < HOST_TABLE_RANGES && i < table->count; i++)
        if (host_range_has(&table->ranges[i], flow))
            return table->ranges[i].reason;
    return REASON_UNSURVEYED;
}

/* Single flows are left to the kernel by a hash, which is the same from either end. */
static inline __u32 host_flow_slot(const struct host_flow *flow)
{
    __u64 here =
        ((flow->local[0] * HOST_MIXER + flow->local[1]) * HOST_MIXER + flow->port) * HOST_MIXER;
    __u64 there =
        ((flow->peer[0] * HOST_MIXER + flow->peer[1]) * HOST_MIXER + flow->peer_port) * HOST_MIXER;

    return (__u32)((here ^ there) * HOST_MIXER >> 48);
}

/* Of a flow that is known to be ours, but for its local address. The low byte is for an epoch. */
static inline __u64 host_flow_key(const struct host_flow *flow)
{
    __u64 ports = (__u64)flow->port << 16 | flow->peer_port;
    __u64 hash = ((flow->peer[0] * HOST_MIXER + flow->peer[1]) * HOST_MIXER + ports) * HOST_MIXER;

    return (hash ^ hash >> 32) * HOST_MIXER & ~0xffULL;
}

static inline __u32 host_key_slot(__u64 key)
{
    return (__u32)(key >> 48);
}
