/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One family's rules of nftables and iptables, in one form. What cannot be put in it errs towards
 * the kernel: a test of FIELD_UNKNOWN may or may not match, and an unknown statement touches.
 */
#pragma once

#include "lib/monitor/scope.h"

/* Each has the bytes that nftables would load. */
enum field {
    FIELD_UNKNOWN,
    FIELD_SOURCE,
    FIELD_DESTINATION,
    FIELD_SOURCE_PORT,
    FIELD_DESTINATION_PORT,
    FIELD_ZERO, /* padding; and the mark, since whatever sets one touches the packet */
    FIELD_FAMILY,
    FIELD_ETHER_TYPE,
    FIELD_PROTOCOL,
    FIELD_FRAGMENT, /* IPv4's flags and offset */
    FIELD_PACKET_TYPE,
    FIELD_IN_INDEX,
    FIELD_IN_NAME,
    FIELD_OUT_INDEX,
    FIELD_OUT_NAME,
    FIELD_CT_STATE,
    FIELD_CT_STATUS,
    FIELD_SOURCE_TYPE,
    FIELD_DESTINATION_TYPE,
    FIELD_ARRIVAL_TYPE,    /* the destination's, on the interface that the packet came by */
    FIELD_REVERSE_INDEX,   /* of the interface that leads to the source */
    FIELD_REVERSE_PRESENT, /* 1 if there is one */
    FIELDS
};

/* Matches if the field's masked value lies in the ranges. */
struct test {
    enum field field;
    bits mask;
    struct ranges ranges;
};

struct tests LIST_OF(struct test);

enum action {
    ACTION_ACCEPT,
    ACTION_RETURN,
    ACTION_JUMP,
    ACTION_GOTO,
    ACTION_TOUCH,
    ACTION_LOG,
    ACTION_DNAT
};

struct rule {
    struct tests tests;
    enum action action;
    const struct chain *target;
    const char *reason; /* for ACTION_TOUCH and ACTION_LOG */
    const struct dnat *dnat;
};

enum hook { HOOK_INGRESS, HOOK_PREROUTING, HOOK_INPUT, HOOK_OUTPUT, HOOK_POSTROUTING, HOOK_EGRESS };

struct chain {
    const char *place; /* in words */
    struct rules LIST_OF(struct rule) rules;
};

struct base_chain {
    const struct chain *chain;
    enum hook hook;
    int priority;
    bool drops;         /* its policy */
    struct tests tests; /* of the devices that it is on */
};

/* Where a rule sends a flow, which is then touched although the rule names another address. */
struct dnat {
    struct tests tests;
    struct range addresses;
    struct range ports;
    bool keeps_port;
    bool is_redirect; /* to this host, whichever address that is */
    const char *reason;
};

struct ruleset {
    int family;
    struct LIST_OF(struct base_chain) bases;
    struct LIST_OF(struct dnat) dnats;
    bool has_nat_chains;
    bool has_notrack;
    bool masquerades; /* some rule gives packets another source address */
    bool reads[FIELDS];
};

/* `ranges` need not be sorted. */
void ruleset_test(struct ruleset *ruleset, struct tests *tests, struct test test, bool is_negated);

/* The same for one masked value. */
void ruleset_test_value(struct ruleset *ruleset, struct tests *tests, enum field field, bits mask,
                        bits value, bool is_negated);

void ruleset_test_unknown(struct tests *tests);

/* Adds a rule that may `verb` what passes the tests, and returns its reason. */
const char *chain_touch(struct chain *chain, struct tests tests, const char *verb);

/* Follows the chain_touch() for a rule that applies DNAT. */
void chain_add_dnat(struct ruleset *ruleset, struct chain *chain, struct dnat dnat);

/* These add to the ruleset, and return 0 or a negative errno. */
int nftables_read(struct ruleset *ruleset);
int iptables_read(struct ruleset *ruleset);

/* The legacy back end announces no change. This changes with its rules. */
uint64_t iptables_digest(void);

/* Records the flows that any rule may touch. */
void ruleset_apply(const struct ruleset *ruleset, struct scope *scope);
