/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What an instance's owner knows of the host, as it publishes that in shared memory, and what the
 * senders in any process report back. Nobody waits for another process here.
 */
#pragma once

#include "lib/host/host.h"
#include "lib/host/mailbox.h"
#include "lib/host/rtnetlink.h"
#include "lib/monitor/report.h"

/* The kernel's side of the xdp: and packet: ports' interfaces. */
struct link_view {
    struct kernel_interface {
        enum { LINK_OTHER, LINK_XDP, LINK_PACKET } kind;
        bool is_shared;
        bool is_narrowed;        /* the interface's MTU is more than udpdk's buffers hold */
        bool leaves_local_peers; /* to the kernel; see can_take() in filter.bpf.c */
        uint8_t slot;            /* among udpdk's interfaces */
        unsigned mtu;            /* the most that udpdk sends; zero while the port is detached */
        unsigned address_count;
        struct ip_prefix addresses[MAX_HOST_ADDRESSES];
    } entries[MAX_PORTS];
    struct kernel_overlap overlaps[MAX_INTERFACES]; /* by interface */
    struct fib_rule_ports rule_ports;
};

struct policy_view {
    bool bypasses[REPORT_LOOPBACK + 1];
    char reasons[REPORT_REASONS][REASON_SIZE];
    struct host_table tables[REPORT_LOOPBACK + 1]; /* those in force */
    struct host_table raw_tables[MAX_PORTS];
};

/* A question to the kernel, with its answer. */
struct answer {
    struct host_query query;
    bool is_neighbour; /* the query is for `neighbour`, not for `route` */
    uint32_t version;  /* of the instance's paths, when it was asked for */
    uint64_t asked_at; /* zero: there was no answer */
    struct kernel_route route;
    struct kernel_neighbour neighbour;
};

struct flow_record {
    struct host_flow flow;
    uint8_t port;
    bool is_sent;
};

enum {
    /* A sender trusts an answer for this long, and the owner checks it meanwhile. */
    ANSWER_LIFETIME_MS = 10000,
    ANSWER_SLOTS = 4096,
};

struct host_view {
    uint64_t namespace; /* the owner's cookie */
    bool has_links;

    /* The low bit of each tells which of two copies holds. The owner writes the other. */
    _Atomic uint32_t links_generation;
    _Atomic uint32_t policy_generation;
    struct link_view links[2];
    struct policy_view policy[2];

    _Atomic bool masquerades; /* on some port */
    _Atomic uint32_t epoch;
    _Atomic uint8_t translated[HOST_FLOW_SLOTS]; /* these two by host_flow_slot() */
    _Atomic uint8_t has_errors[HOST_FLOW_SLOTS];

    MAILBOX_OF(struct flow_record, 4096) flows;
    MAILBOX_OF(struct answer, 1024) answers;
};

/* For the owner. The senders' cached routes are the caller's to invalidate, afterwards. */
void view_publish_links(struct host_view *view, const struct link_view *links);
void view_publish_policy(struct host_view *view, const struct policy_view *policy);

/* Looks among the shared interfaces. Unless it is remote, sets `*slot`, which may be NULL. */
enum destination_kind links_classify(const struct link_view *links,
                                     const struct ip_address *address, int *slot);

/* Whether the kernel and udpdk have an address in common on the port, but for a link-local one. */
bool links_overlap(const struct link_view *links, const struct interface_table *interfaces,
                   unsigned port);

unsigned answer_slot(const struct answer *answer, uint64_t seed);
bool answer_has_question(const struct answer *answer, const struct answer *question);

/* Fills in the kernel's answer, and the version of `paths` that it holds for. */
void answer_ask(struct answer *answer, struct netlink *netlink, const struct path_table *paths);

static inline struct host_flow flow_between(struct endpoint local, struct endpoint peer)
{
    return (struct host_flow){{be64toh(local.address.high), be64toh(local.address.low)},
                              {be64toh(peer.address.high), be64toh(peer.address.low)},
                              ntohs(local.port),
                              ntohs(peer.port),
                              0};
}

/* Why nothing may be sent to the peer past the kernel, or NULL. Ports of zero stand for all. */
const char *policy_block_reason(const struct policy_view *policy, const struct host_table *table,
                                struct endpoint local, struct endpoint peer);
