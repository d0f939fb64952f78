/* SPDX-License-Identifier: BSD-3-Clause */
/* Every reason for which a packet is dropped, and the one place that frees it. */
#pragma once

#include "poller/base/compiler.h"

#include <rte_mbuf.h>

/* The names are public: `udpdk-ctl stats` shows them. */
#define DROP_REASONS(X)                                                                            \
    X(FRAME_RUNT, "frame_runt", "shorter than an Ethernet header")                                 \
    X(FRAME_OTHER_HOST, "frame_other_host", "for another MAC address")                             \
    X(FRAME_VLAN, "frame_vlan", "for a VLAN that is not configured, or lacking its tag")           \
    X(FRAME_TYPE, "frame_type", "neither IP nor ARP")                                              \
    X(FRAME_OFFLOAD, "frame_offload", "its sender left work to a device that udpdk cannot do")     \
    X(ARP_MALFORMED, "arp_malformed", "not a valid ARP request or reply")                          \
    X(ARP_OTHER_HOST, "arp_other_host", "ARP that concerns neither us nor a neighbour")            \
    X(ARP_CONFLICT, "arp_conflict", "another station claims our address")                          \
    X(NDP_MALFORMED, "ndp_malformed", "not a valid neighbour solicitation or advertisement")       \
    X(NDP_OTHER_HOST, "ndp_other_host", "neighbour discovery that concerns another host")          \
    X(NDP_CONFLICT, "ndp_conflict", "another station claims our IPv6 address")                     \
    X(IP_MALFORMED, "ip_malformed", "wrong IP version or lengths")                                 \
    X(IP_CHECKSUM, "ip_checksum", "wrong IP header checksum")                                      \
    X(IP_OPTIONS, "ip_options", "bad IP options or extension headers, or a source route")          \
    X(IP_SOURCE, "ip_source", "a source address that no other host can have")                      \
    X(IP_OTHER_HOST, "ip_other_host", "for another IP address, or a group that nobody is in")      \
    X(IP_PROTOCOL, "ip_protocol", "neither UDP, ICMP, IGMP nor a raw socket's protocol")           \
    X(FRAGMENT_MALFORMED, "fragment_malformed", "a fragment that no datagram can contain")         \
    X(FRAGMENT_REPEATED, "fragment_repeated", "a copy of a fragment; its datagram is unharmed")    \
    X(FRAGMENT_OVERLAP, "fragment_overlap", "part of a datagram whose fragments conflict")         \
    X(FRAGMENT_EXPIRED, "fragment_expired", "part of a datagram that never became whole")          \
    X(FRAGMENT_EVICTED, "fragment_evicted", "pushed out of a full reassembly table")               \
    X(ICMP_MALFORMED, "icmp_malformed", "too short for ICMP or IGMP, or a wrong checksum")         \
    X(ICMP_IGNORED, "icmp_ignored", "ICMP or IGMP that asks nothing and concerns no socket")       \
    X(QUERY_MALFORMED, "query_malformed", "not a valid IGMP or MLD query")                         \
    X(UDP_MALFORMED, "udp_malformed", "wrong UDP length")                                          \
    X(UDP_CHECKSUM, "udp_checksum", "wrong UDP checksum")                                          \
    X(VXLAN_MALFORMED, "vxlan_malformed", "on a tunnel's UDP port, but not VXLAN from a link")     \
    X(VXLAN_VNI, "vxlan_vni", "for a VNI that no [vxlanN] has on that link and UDP port")          \
    X(NO_SOCKET, "no_socket", "no socket is bound to the port")                                    \
    X(SOCKET_FULL, "socket_full", "the receive buffer is full: read faster or raise SO_RCVBUF")    \
    X(SOCKET_SHARE, "socket_share", "the socket has its share of buffers, and memory is short")    \
    X(SOCKET_CLOSED, "socket_closed", "still queued when its socket was closed")                   \
    X(RULE, "rule", "a rule says so")                                                              \
    X(SLICE_FULL, "slice_full", "pushed out of its slice, since its socket or port is too slow")   \
    X(OVERFLOW_FULL, "overflow_full", "for another node, whose port had no room")                  \
    X(NO_BUFFER, "no_buffer", "no buffer was free for a copy or a reply")                          \
    X(NO_ROUTE, "no_route", "a reply to a host for which there is no route")                       \
    X(NEIGHBOUR_SILENT, "neighbour_silent",                                                        \
      "the next hop did not answer ARP or neighbour discovery")                                    \
    X(NEIGHBOUR_BACKLOG, "neighbour_backlog",                                                      \
      "too much is already waiting for the next hop's answer")                                     \
    X(NEIGHBOUR_TABLE, "neighbour_table", "the neighbour table is full")                           \
    X(QUEUE_BACKLOG, "queue_backlog", "for another queue, whose engine has too much waiting")      \
    X(HOST_POLICY, "host_policy", "for a tunnel that the host's firewall or IPsec may act on")     \
    X(LINK_DOWN, "link_down", "the link is down")                                                  \
    X(PORT_FULL, "port_full", "a message of our own for which the port had no room")               \
    X(PROCESS_DIED, "process_died", "in the hands of a process that died while it ran the engine") \
    X(PORT_REFUSED, "port_refused", "the driver refused the frame")

enum drop_reason {
#define X(id, name, meaning) DROP_##id,
    DROP_REASONS(X)
#undef X
        DROP_REASON_COUNT
};

/* Written under the engine's lock. */
struct drop_counters {
    uint64_t count[DROP_REASON_COUNT];
    struct tap *tap; /* the engine's, if it has one */
};

/* Counts and frees one packet. NULL is one that could not even be made. */
void drop(struct drop_counters *counters, enum drop_reason reason, struct rte_mbuf *mbuf)
    __attribute__((cold));

void drop_burst(struct drop_counters *counters, enum drop_reason reason, struct rte_mbuf **mbufs,
                unsigned count);

const char *drop_name(enum drop_reason reason);
const char *drop_meaning(enum drop_reason reason);
