/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A session and its rules, in one block. A request edits a copy, which then replaces the block, so
 * a refused request changes nothing. Rules refer to each other by bitmaps of their slots.
 */
#pragma once

#include "apps/common/ip.h"
#include "apps/common/pfcp_numbers.h"

#include <stdatomic.h>

enum { MAX_RULES = 64 };

/* Of a time or an amount. Times are monotonic milliseconds, unless they are called otherwise. */
#define NEVER UINT64_MAX

enum direction { UPLINK, DOWNLINK, DIRECTIONS };

/* The first four are PFCP's numbers. A PDR's filters and framed routes lie among the rules too. */
enum rule_kind { RULE_PDR, RULE_FAR, RULE_QER, RULE_URR, RULE_FILTER, RULE_ROUTE, RULE_NONE };

struct pdr {
    uint32_t precedence;
    uint32_t teid; /* zero: it takes packets from N6 */
    uint64_t qfis; /* these two are zero if it takes any */
    uint64_t filters;
    uint64_t qers;
    uint64_t urrs;
    uint8_t far; /* its slot */
    uint8_t direction;
    uint16_t choose_id; /* the choose id plus one, or zero */
    uint8_t source;     /* INTERFACE_... */
    uint8_t container;  /* UDPDK_GTPU_HAS_QFI and UDPDK_GTPU_RQI, from its QERs */
    uint8_t qfi;
    bool is_marked; /* a QER or its FAR sets the DSCP */
};

struct tunnel {
    uint32_t teid;
    struct ip_addr peer; /* or none */
};

static inline bool tunnel_exists(const struct tunnel *tunnel)
{
    return ip_addr_is_set(tunnel->peer);
}

static inline bool tunnel_equal(const struct tunnel *a, const struct tunnel *b)
{
    return a->teid == b->teid && ip_addr_equal(a->peer, b->peer);
}

/* Of the type of service, or the traffic class. */
struct marking {
    uint8_t value;
    uint8_t mask;
};

struct far {
    struct tunnel tunnel;
    uint8_t action;
    uint8_t destination; /* INTERFACE_... */
    struct marking marking;
    _Atomic bool is_unknown_to_peer; /* an error indication has come for the tunnel */
    bool is_error_reported;
};

static inline bool interface_is_n6(unsigned interface)
{
    return interface == INTERFACE_CORE || interface == INTERFACE_N6;
}

static inline bool far_leads_to_n6(const struct far *far)
{
    return (far->action & ACTION_FORWARD) && !tunnel_exists(&far->tunnel) &&
           interface_is_n6(far->destination);
}

#define NS_PER_BYTE_AT_1_KBPS 8e6

struct qer {
    double ns_per_byte[DIRECTIONS]; /* zero: no maximum rate */
    /* When the traffic so far would have ended at that rate, in nanoseconds. */
    _Atomic uint64_t due_at[DIRECTIONS];
    uint32_t burst_ms;
    uint32_t guaranteed_kbps; /* the higher of the two directions' */
    bool is_closed[DIRECTIONS];
    bool has_qfi;
    uint8_t qfi;
    bool is_reflective;
    struct marking marking;
};

/* What each packet touches of a URR. The rest is its `struct usage`. */
struct urr {
    _Atomic uint64_t bytes[DIRECTIONS]; /* since it was created */
    _Atomic uint64_t packets[DIRECTIONS];
    _Atomic uint64_t
        review_at; /* no limit is reached before both directions' bytes add up to this */
    _Atomic uint32_t last_packet_at; /* the time's low bits */
    uint8_t usage;                   /* its index in the session's */
    bool is_before_qos;
    bool is_inactive;
};

/* The volumes are in the order of PFCP's flags. */
enum amount { AMOUNT_TOTAL, AMOUNT_UPLINK, AMOUNT_DOWNLINK, AMOUNT_TIME, AMOUNTS };

struct usage {
    /* All of these count from the URR's creation. */
    uint64_t reported[AMOUNTS];
    uint64_t reported_packets[DIRECTIONS];
    uint64_t threshold_from[AMOUNTS];
    uint64_t quota_end[AMOUNTS];
    uint64_t elapsed;

    uint64_t threshold[AMOUNTS]; /* zero: none */
    uint64_t elapsed_until;      /* zero while the duration does not run */
    uint64_t period;             /* zero: none */
    uint64_t period_end;
    uint64_t holding_time; /* zero: none */
    uint64_t time_quota;   /* these two as they were last granted */
    uint64_t validity;
    uint64_t valid_until;
    _Atomic uint64_t first_packet_at; /* since the last report, or zero */

    uint32_t triggers;
    uint32_t since; /* in PFCP's seconds */
    uint32_t reports;
    uint8_t method;      /* MEASURE_VOLUME and MEASURE_DURATION */
    uint8_t information; /* MEASURE_PACKETS and MEASURE_AT_ONCE */
    _Atomic bool has_traffic;
    bool is_start_reported;
    bool is_quota_reported;
    bool is_quota_void; /* its validity or holding time has ended */
};

/* A network behind the UE. Its rule's id is that of the PDR that has brought it. */
struct route {
    struct prefix prefix;
};

/* The ends are a downlink packet's source and destination. */
struct filter {
    struct filter_end {
        struct prefix prefix;
        uint16_t first_port;
        uint16_t last_port;
    } remote, ue;
    uint8_t protocol; /* zero: any */
    bool is_named;    /* by its rule's id. All of one name are equal. */
    bool is_known;    /* it has more than a name */
};

struct rule {
    uint32_t id;
    uint8_t kind;
    union {
        struct pdr pdr;
        struct far far;
        struct qer qer;
        struct urr urr;
        struct filter filter;
        struct route route;
    };
};

struct session {
    uint64_t seid;
    uint64_t smf_seid;
    struct ip_addr smf; /* its F-SEID's address */
    uint8_t association;
    bool is_on_n6; /* so its addresses are its own alone */
    bool has_chosen_address;
    uint8_t pools; /* a bit for each that its network instance may use */
    uint8_t usage_count;
    struct usage *usages; /* behind the rules */

    uint32_t timer;      /* see timers.h */
    _Atomic bool is_due; /* a worker has set that timer to now */

    /* Buffering, and its BAR. See held.h. */
    struct held_packet *held; /* the newest first */
    uint16_t held_count;
    uint16_t held_limit;
    uint16_t notice_delay;
    uint16_t notice_pdr;
    uint64_t notice_at;      /* when to report downlink data, or zero */
    _Atomic bool has_notice; /* since the SMF last set a FAR's action */

    /* From here on, each packet needs it. */
    uint64_t ue6; /* its /64, as in a packet. These two are zero if it has none. */
    in_addr_t ue4;
    uint8_t rule_count;
    uint64_t tunnel_pdrs;
    uint64_t n6_pdrs;
    _Atomic uint64_t bytes[DIRECTIONS];
    struct rule rules[];
};

/* Without its usages. */
static inline size_t session_size(unsigned rule_count)
{
    return sizeof(struct session) + rule_count * sizeof(struct rule);
}

static inline uint64_t session_pdrs(const struct session *session)
{
    return session->tunnel_pdrs | session->n6_pdrs;
}

static inline uint64_t rule_bit(const struct session *session, const struct rule *rule)
{
    return UINT64_C(1) << (rule - session->rules);
}

/* Iterates over the rules in the bitmap `bits`. */
#define EACH_RULE(rule, session, bits)                                              \
    for (uint64_t rule##_left = (bits);                                             \
         rule##_left && ((rule) = &(session)->rules[__builtin_ctzll(rule##_left)]); \
         rule##_left &= rule##_left - 1)

static inline uint64_t rules_of_kind(const struct session *session, enum rule_kind kind)
{
    uint64_t bits = 0;

    for (unsigned i = 0; i < session->rule_count; i++)
        bits |= (uint64_t)(session->rules[i].kind == kind) << i;
    return bits;
}
