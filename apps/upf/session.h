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

enum direction { UPLINK, DOWNLINK, DIRECTIONS };

/* The first four are PFCP's numbers. A PDR's SDF filters lie among the rules too. */
enum rule_kind { RULE_PDR, RULE_FAR, RULE_QER, RULE_URR, RULE_FILTER, RULE_NONE };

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
};

struct tunnel {
    uint32_t teid;
    in_addr_t peer; /* zero: there is none */
};

struct far {
    struct tunnel tunnel;
    uint8_t action;
    uint8_t destination; /* INTERFACE_... */
};

static inline bool far_leads_to_n6(const struct far *far)
{
    return (far->action & ACTION_FORWARD) && !far->tunnel.peer &&
           (far->destination == INTERFACE_CORE || far->destination == INTERFACE_N6);
}

struct qer {
    double ns_per_byte[DIRECTIONS]; /* zero: no maximum rate */
    _Atomic uint64_t
        due_at[DIRECTIONS]; /* when the traffic so far would have ended, at that rate */
    bool is_closed[DIRECTIONS];
    bool has_qfi;
    uint8_t qfi;
};

struct urr {
    _Atomic uint64_t bytes[DIRECTIONS];
    uint32_t since;
    uint32_t reports;
    bool measures_volume;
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
    };
};

struct session {
    uint64_t ue6; /* its /64, as in a packet. These two are zero if it has none. */
    in_addr_t ue4;
    uint8_t rule_count;
    uint8_t association;
    bool is_on_n6; /* so its addresses are its own alone */
    uint64_t tunnel_pdrs;
    uint64_t n6_pdrs;

    uint64_t seid;
    uint64_t smf_seid;
    in_addr_t smf;            /* its F-SEID's address */
    in_addr_t established_by; /* where the establishment came from */

    /* See held.h. */
    uint32_t notice;
    struct held_packet *held; /* the newest first */
    uint16_t held_count;
    bool is_notice_answered;

    struct rule rules[];
};

static inline size_t session_size(unsigned rule_count)
{
    return sizeof(struct session) + rule_count * sizeof(struct rule);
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
