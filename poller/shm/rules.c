/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/rules.h"

uint32_t rules_hash(const struct rule_table *table, unsigned subtable, const union key_words *key)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15); /* 2^64 over the golden ratio */
    const struct subtable *own = &table->subtables[subtable];
    uint64_t hash = table->seed + subtable;

    for (unsigned i = 0; i < own->word_count; i++) {
        hash = (hash ^ (key->words[own->words[i]] & own->mask.words[own->words[i]])) * odd;
        hash ^= hash >> 32;
    }
    return (uint32_t)(hash * odd >> 32);
}

static bool is_in_ranges(const struct rule *rule, const struct flow_key *key)
{
    const uint16_t ports[RULE_RANGES] = {key->outer.source_port, key->outer.destination_port,
                                         key->inner.source_port, key->inner.destination_port};

    for (unsigned i = 0; i < RULE_RANGES; i++)
        if ((uint16_t)(ports[i] - rule->ranges[i].first) > rule->ranges[i].span)
            return false;
    return true;
}

static bool matches(const struct rule *rule, const struct subtable *subtable,
                    const union key_words *key)
{
    uint64_t difference = 0;

    for (unsigned i = 0; i < subtable->word_count; i++) {
        unsigned word = subtable->words[i];

        difference |= (key->words[word] & subtable->mask.words[word]) ^ rule->value.words[word];
    }
    return difference == 0 && (!rule->has_ranges || is_in_ranges(rule, &key->key));
}

static void count(struct rule *rule, uint32_t bytes, bool is_only_engine)
{
    if (bytes == 0)
        return;
    if (is_only_engine) {
        counter_add(&rule->packets, 1);
        counter_add(&rule->bytes, bytes);
    } else {
        atomic_fetch_add_explicit(&rule->packets, 1, memory_order_relaxed);
        atomic_fetch_add_explicit(&rule->bytes, bytes, memory_order_relaxed);
    }
}

static bool beats(const struct rule *rule, const struct rule *best)
{
    return !best || rule->rank > best->rank || (rule->rank == best->rank && rule->id < best->id);
}

const struct rule *rules_apply(struct rule_table *table, const union key_words *key, uint32_t bytes,
                               bool is_only_engine)
{
    uint32_t generation = load_acquire(&table->generation);
    struct rule *best = NULL;

    for (unsigned subtable = 0, end = load_acquire(&table->subtable_count); subtable < end;
         subtable++) {
        if (!load_acquire(&table->subtables[subtable].is_used))
            continue;

        uint32_t hash = rules_hash(table, subtable, key);

        for (struct rule *rule = load_acquire(&table->buckets[rules_bucket(hash)]); rule;
             rule = load_acquire(&rule->next)) {
            if (rule->hash != hash || rule->subtable != subtable || rule->added_in > generation ||
                load_relaxed(&rule->deleted_in) <= generation ||
                !matches(rule, &table->subtables[subtable], key))
                continue;
            if (rule->actions.which == ACTION_COUNT)
                count(rule, bytes, is_only_engine);
            else if (beats(rule, best))
                best = rule;
        }
    }
    if (best)
        count(best, bytes, is_only_engine);
    return best;
}
