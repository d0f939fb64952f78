/* SPDX-License-Identifier: BSD-3-Clause */
/* The XDP program's memory of where each fragmented datagram goes. */
#pragma once

#include "poller/bpf/packet.bpf.h"

enum { FOLLOWED_DATAGRAMS = 4096, FOLLOWED_SOURCES = 4096 };

/* A datagram is followed for as long and as far as udpdk keeps its fragments: see reassembly.h. */
#define FOLLOW_NS 3000000000ULL
enum { FOLLOW_DISTANCE = 64 };

/* The first two are as of its latest fragment. */
struct fate {
    __u64 seen_at;
    __u64 source_count;
    __u64 is_ours;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, FOLLOWED_DATAGRAMS);
    __type(key, struct datagram);
    __type(value, struct fate);
} udpdk_fates SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, FOLLOWED_SOURCES);
    __type(key, __u32);
    __type(value, __u32);
} udpdk_sources SEC(".maps");

/* How many fragments an IPv4 source has sent. IPv6's ids do not come round, and it gets zero. */
static __always_inline __u32 count_fragment(const struct packet *packet)
{
    const __u32 *source = &packet->datagram.source.words[3];

    if (!packet->is_ipv4)
        return 0;

    __u32 *count = bpf_map_lookup_elem(&udpdk_sources, source);

    if (!count) {
        bpf_map_update_elem(&udpdk_sources, source, &(__u64){0}, BPF_NOEXIST);
        return 0;
    }
    __sync_fetch_and_add(count, 1);
    return *count;
}

/*
 * Only the first fragment has the port, so the others follow it. If one of them comes before it,
 * all go to the kernel. Two queues may race for a datagram; the first to enter it decides.
 */
static __always_inline bool steer_fragment(const struct packet *packet, bool is_for_our_port)
{
    struct fate fate = {bpf_ktime_get_ns(), count_fragment(packet), is_for_our_port};
    struct fate *known = bpf_map_lookup_elem(&udpdk_fates, &packet->datagram);

    if (!known && bpf_map_update_elem(&udpdk_fates, &packet->datagram, &fate, BPF_NOEXIST) < 0)
        known = bpf_map_lookup_elem(&udpdk_fates, &packet->datagram);
    if (!known)
        return is_for_our_port;

    /* The kernel may still hold a fragment with this id, and has not counted those that we took. */
    bool is_id_reused = (__s64)(fate.seen_at - known->seen_at) > (__s64)FOLLOW_NS ||
                        (__s32)(fate.source_count - known->source_count) > FOLLOW_DISTANCE ||
                        (packet->is_first && !is_for_our_port);

    if (!is_id_reused)
        fate.is_ours = known->is_ours;
    *known = fate;
    return fate.is_ours;
}

int udpdk_steer_fragment(struct xdp_md *context, int is_for_our_port);

__attribute__((noinline)) int udpdk_steer_fragment(struct xdp_md *context, int is_for_our_port)
{
    struct packet packet;

    return read_packet(context, &packet) && steer_fragment(&packet, is_for_our_port);
}
