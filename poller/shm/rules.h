/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The rules, as the engines read them: a tuple space search. Rules with the same mask form a
 * subtable, and a look-up costs one hash for each subtable, whatever the number of rules. (rte_acl
 * would have to be built anew for each change.)
 *
 * One thread writes, without an engine's lock. A rule applies from the generation `added_in` until
 * the generation `deleted_in`, so any number of changes take effect with one store.
 */
#pragma once

#include "poller/base/atomic.h"
#include "wire/flow_key.h"

enum {
    MAX_RULES = 1 << 18,
    MAX_SUBTABLES = 64,
    RULE_BUCKET_BITS = 18,
    KEY_WORDS = sizeof(struct flow_key) / sizeof(uint64_t),
    RULE_RANGES = 4, /* the outer source and destination ports, and the inner ones */
    NOT_DELETED = INT32_MAX,
};

union key_words {
    struct flow_key key;
    uint64_t words[KEY_WORDS];
};

enum rule_action {
    ACTION_DROP = 1 << 0,
    ACTION_SOCKET = 1 << 1,
    ACTION_SLICE = 1 << 2,
    ACTION_LANE = 1 << 3,
    ACTION_DSCP = 1 << 4,
    ACTION_COUNT = 1 << 5, /* alone; it hides no other rule */
};

struct rule_actions {
    uint16_t socket;
    uint8_t which;
    uint8_t slice;
    uint8_t lane;
    uint8_t dscp;
};

/* Matches the ports from `first` to `first + span`. */
struct port_range {
    uint16_t first;
    uint16_t span;
};

struct rule {
    _Atomic(struct rule *) next; /* in its bucket */
    uint32_t added_in;
    _Atomic uint32_t deleted_in;
    uint32_t rank; /* the highest wins; its upper half is the priority */
    uint32_t id;
    uint32_t hash;
    uint8_t subtable;
    bool has_ranges;
    struct rule_actions actions;
    _Atomic uint64_t packets;
    _Atomic uint64_t bytes;
    struct port_range ranges[RULE_RANGES];
    union key_words value;
};

struct subtable {
    _Atomic bool is_used;
    uint8_t word_count; /* those in which the mask has any bit */
    uint8_t words[KEY_WORDS];
    union key_words mask;
};

struct rule_table {
    _Atomic uint32_t generation;
    _Atomic unsigned subtable_count; /* none from here on is used */
    uint64_t seed;
    struct subtable subtables[MAX_SUBTABLES];
    _Atomic(struct rule *) buckets[1 << RULE_BUCKET_BITS];
};

uint32_t rules_hash(const struct rule_table *table, unsigned subtable, const union key_words *key);

static inline unsigned rules_bucket(uint32_t hash)
{
    return hash >> (32 - RULE_BUCKET_BITS);
}

/*
 * Returns the rule that acts on the packet, or NULL. Unless `bytes` is zero, counts the packet in
 * that rule and in each matching count rule.
 */
const struct rule *rules_apply(struct rule_table *table, const union key_words *key, uint32_t bytes,
                               bool is_only_engine);
