/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/qos/rule_store.h"

#include "poller/base/random.h"
#include "poller/qos/memory.h"
#include "poller/qos/rule_offload.h"

/* Twice the limit, so that all rules can be replaced at once. */
enum { CHUNK_RULES = 2048, MAX_CHUNKS = 2 * MAX_RULES / CHUNK_RULES, RANK_OF_DROP = 1 << 15 };

/* A rule, with the state that only the writer needs. */
struct entry {
    struct rule rule;          /* `added_in` is zero in a free entry */
    struct entry *next_listed; /* in the free list, or in the list of changed entries */
    bool is_listed;
    bool is_held;
};

static struct store {
    struct rule_table *table;
    struct entry *chunks[MAX_CHUNKS];
    uint32_t id_count;      /* ids run from 1 to this */
    uint32_t committed_ids; /* the same, before the change */
    struct entry *unused;
    struct entry *changed;
    unsigned count;
    unsigned staged_count; /* the count after the staged change */
    unsigned in_direction[DIRECTIONS];
    unsigned in_subtable[MAX_SUBTABLES]; /* rules in the hash chains */
    unsigned in_slice[MAX_SLICES];
} store;

void rule_store_start(struct shared *shared)
{
    store = (struct store){0};
    offload_start(shared);
}

void rule_store_stop(void)
{
    offload_stop();
    for (unsigned i = 0; i < MAX_CHUNKS; i++)
        qos_free(store.chunks[i]);
    qos_free(store.table);
    store = (struct store){0};
}

static struct entry *entry_of(uint32_t id)
{
    return &store.chunks[(id - 1) / CHUNK_RULES][(id - 1) % CHUNK_RULES];
}

static uint32_t next_generation(void)
{
    return load_relaxed(&store.table->generation) + 1;
}

static bool will_exist(const struct rule *rule)
{
    return rule->added_in != 0 && load_relaxed(&rule->deleted_in) == NOT_DELETED;
}

static struct entry *take_entry(void)
{
    struct entry *entry = store.unused;

    if (entry) {
        store.unused = entry->next_listed;
        return entry;
    }
    if (store.id_count == MAX_CHUNKS * CHUNK_RULES)
        return NULL;

    struct entry **chunk = &store.chunks[store.id_count / CHUNK_RULES];

    if (!*chunk && !(*chunk = qos_alloc(CHUNK_RULES * sizeof(**chunk))))
        return NULL;
    entry = entry_of(++store.id_count);
    entry->rule.id = store.id_count;
    return entry;
}

static void stage(struct rule *rule, bool is_kept)
{
    struct entry *entry = container_of(rule, struct entry, rule);

    store_relaxed(&rule->deleted_in, is_kept ? NOT_DELETED : next_generation());
    store.staged_count += is_kept ? 1 : -1U;
    if (!entry->is_listed) {
        entry->next_listed = store.changed;
        store.changed = entry;
    }
    entry->is_listed = true;
}

/* The subtable with this mask; else with `may_create` an unused one, which gets it; else -1. */
static int find_subtable(const union key_words *mask, bool may_create)
{
    struct subtable *subtables = store.table->subtables;
    int unused = -1;

    for (int i = MAX_SUBTABLES; i-- > 0;) {
        if (store.in_subtable[i] == 0)
            unused = i;
        else if (memcmp(subtables[i].mask.words, mask->words, sizeof(mask->words)) == 0)
            return i;
    }
    if (!may_create || unused < 0)
        return -1;
    subtables[unused].mask = *mask;
    subtables[unused].word_count = 0;
    for (unsigned word = 0; word < KEY_WORDS; word++)
        if (mask->words[word])
            subtables[unused].words[subtables[unused].word_count++] = (uint8_t)word;
    return unused;
}

/* Between equal priorities a drop wins, and then the rule that asks for more bits. */
static uint32_t rank_of(const struct rule_spec *spec)
{
    unsigned bits = 0;

    for (unsigned word = 0; word < KEY_WORDS; word++)
        bits += (unsigned)__builtin_popcountll(spec->mask.words[word]);
    for (unsigned i = 0; i < RULE_RANGES; i++)
        bits += (unsigned)__builtin_clz(spec->ranges[i].span * 2U + 1) - 15;
    return (uint32_t)spec->priority << 16 | (spec->actions.which & ACTION_DROP ? RANK_OF_DROP : 0) |
           bits;
}

static bool has_actions(const struct rule *rule, const struct rule_actions *actions)
{
    return memcmp(&rule->actions, actions, sizeof(*actions)) == 0;
}

struct same_match {
    struct rule *kept;    /* with the same match and priority */
    struct rule *deleted; /* the same, with the same actions too */
    unsigned alike;
};

static struct same_match find_same_match(const struct rule_spec *spec, unsigned subtable)
{
    struct same_match same = {0};

    for (struct rule *rule = load_relaxed(
             &store.table->buckets[rules_bucket(rules_hash(store.table, subtable, &spec->value))]);
         rule; rule = load_relaxed(&rule->next)) {
        if (rule->subtable != subtable ||
            memcmp(rule->value.words, spec->value.words, sizeof(spec->value.words)) != 0)
            continue;
        same.alike += will_exist(rule);
        if (entry_of(rule->id)->is_held != spec->is_held ||
            (spec->is_held && rule->actions.slice != spec->actions.slice) ||
            rule->rank >> 16 != spec->priority ||
            memcmp(rule->ranges, spec->ranges, sizeof(spec->ranges)) != 0 ||
            (rule->actions.which == ACTION_COUNT) != (spec->actions.which == ACTION_COUNT))
            continue;
        if (will_exist(rule))
            same.kept = rule;
        else if (has_actions(rule, &spec->actions))
            same.deleted = rule;
    }
    return same;
}

static void link_rule(struct rule *rule, const struct rule_spec *spec, unsigned subtable)
{
    struct rule_table *table = store.table;

    *rule = (struct rule){.added_in = next_generation(),
                          .rank = rank_of(spec),
                          .id = rule->id,
                          .hash = rules_hash(table, subtable, &spec->value),
                          .subtable = (uint8_t)subtable,
                          .actions = spec->actions,
                          .value = spec->value};
    memcpy(rule->ranges, spec->ranges, sizeof(rule->ranges));
    for (unsigned i = 0; i < RULE_RANGES; i++)
        rule->has_ranges |= spec->ranges[i].span != UINT16_MAX;
    store_relaxed(&rule->next, load_relaxed(&table->buckets[rules_bucket(rule->hash)]));
    store_release(&table->buckets[rules_bucket(rule->hash)], rule);
    store.in_subtable[subtable]++;
    store_release(&table->subtables[subtable].is_used, true);
    store_release(&table->subtable_count,
                  RTE_MAX(load_relaxed(&table->subtable_count), subtable + 1));
}

int rule_store_add(const struct rule_spec *spec, struct problem *problem)
{
    if (!store.table) {
        if (!(store.table = qos_alloc(sizeof(*store.table))))
            return -ENOMEM;
        store.table->seed = random_u64();
    }

    int subtable = find_subtable(&spec->mask, true);

    if (subtable < 0)
        return PROBLEM(problem, ENOSPC, NULL,
                       "rules can have %d different sets of fields, prefix lengths and masks, and "
                       "this is one more",
                       MAX_SUBTABLES);

    struct same_match same = find_same_match(spec, (unsigned)subtable);

    if (same.kept && has_actions(same.kept, &spec->actions))
        return (int)same.kept->id;
    if (!same.kept && store.staged_count == MAX_RULES)
        return PROBLEM(problem, ENOSPC, NULL, "there can be %d rules, and this is one more",
                       MAX_RULES);
    if (!same.kept && same.alike == MAX_ALIKE_RULES)
        return PROBLEM(
            problem, ENOSPC, NULL,
            "%d rules can differ in only their port ranges and priority, and this is one more",
            MAX_ALIKE_RULES);

    struct entry *entry =
        same.deleted ? container_of(same.deleted, struct entry, rule) : take_entry();

    if (!entry)
        return -ENOMEM;
    if (same.kept)
        stage(same.kept, false);
    if (!same.deleted)
        link_rule(&entry->rule, spec, (unsigned)subtable);
    entry->is_held = spec->is_held;
    stage(&entry->rule, true);
    return (int)entry->rule.id;
}

int rule_store_remove(const struct rule_spec *spec)
{
    int subtable = store.table ? find_subtable(&spec->mask, false) : -1;
    const struct rule *rule = subtable < 0 ? NULL : find_same_match(spec, (unsigned)subtable).kept;

    return rule ? rule_store_remove_id(rule->id) : 0;
}

int rule_store_remove_id(uint32_t id)
{
    if (id == 0 || id > store.id_count || !will_exist(&entry_of(id)->rule) || entry_of(id)->is_held)
        return 0;
    stage(&entry_of(id)->rule, false);
    return 1;
}

int rule_store_remove_all(void)
{
    int count = 0;

    for (uint32_t id = 1; id <= store.id_count; id++)
        count += rule_store_remove_id(id);
    return count;
}

int rule_store_remove_slice(unsigned slice)
{
    int count = 0;

    for (uint32_t id = 1; store.in_slice[slice] > 0 && id <= store.id_count; id++) {
        struct rule *rule = &entry_of(id)->rule;

        if (will_exist(rule) && (rule->actions.which & ACTION_SLICE) &&
            rule->actions.slice == slice) {
            stage(rule, false);
            count++;
        }
    }
    return count;
}

static void unlink_rule(struct rule *rule)
{
    _Atomic(struct rule *) *link = &store.table->buckets[rules_bucket(rule->hash)];

    while (load_relaxed(link) != rule)
        link = &load_relaxed(link)->next;
    store_release(link, load_relaxed(&rule->next));
    if (--store.in_subtable[rule->subtable] == 0)
        store_relaxed(&store.table->subtables[rule->subtable].is_used, false);
}

unsigned rule_store_unlink_dead(void)
{
    unsigned count = 0;

    for (struct entry *entry = store.changed; entry; entry = entry->next_listed) {
        if (!will_exist(&entry->rule)) {
            unlink_rule(&entry->rule);
            count++;
        }
    }
    return count;
}

void rule_store_reclaim(void)
{
    for (struct entry *entry; (entry = store.changed) != NULL;) {
        store.changed = entry->next_listed;
        entry->is_listed = false;
        if (will_exist(&entry->rule))
            continue;
        entry->rule.added_in = 0;
        if (entry->rule.id <= store.committed_ids) {
            entry->next_listed = store.unused;
            store.unused = entry;
        }
    }
    store.staged_count = store.count;
    /* A reverted change gives back the chunks that it has allocated. */
    store.id_count = store.committed_ids;
    for (unsigned i = MAX_CHUNKS; i-- > 0 && i * CHUNK_RULES >= store.id_count;) {
        qos_free(store.chunks[i]);
        store.chunks[i] = NULL;
    }
}

static void account(const struct rule *rule, unsigned change)
{
    uint8_t either = store.table->subtables[rule->subtable].mask.key.has & KEY_IS_SENT ? 0 : 1;
    bool is_for_sent = rule->value.key.has & KEY_IS_SENT;

    store.count += change;
    store.in_direction[INBOUND] += either || !is_for_sent ? change : 0;
    store.in_direction[OUTBOUND] += either || is_for_sent ? change : 0;
    store.in_slice[rule->actions.slice] += rule->actions.which & ACTION_SLICE ? change : 0;
}

static const union key_words *mask_of(const struct rule *rule)
{
    return &store.table->subtables[rule->subtable].mask;
}

bool rule_store_has_staged(void)
{
    return store.changed != NULL;
}

void rule_store_publish(void)
{
    uint32_t generation = next_generation();

    for (const struct entry *entry = store.changed; entry; entry = entry->next_listed) {
        if (entry->rule.added_in == generation && will_exist(&entry->rule)) {
            account(&entry->rule, 1);
            offload_raise_floor(&entry->rule);
        }
    }
    store_release(&store.table->generation, generation);
    store.committed_ids = store.id_count;
}

void rule_store_export(struct policy *policy)
{
    policy->rules = store.table;
    for (enum direction direction = 0; direction < DIRECTIONS; direction++)
        policy->has_rules[direction] = store.in_direction[direction] > 0;
}

void rule_store_finish_commit(void)
{
    uint32_t generation = load_relaxed(&store.table->generation);

    for (const struct entry *entry = store.changed; entry; entry = entry->next_listed) {
        if (entry->rule.added_in != generation && !will_exist(&entry->rule)) {
            account(&entry->rule, -1U);
            offload_remove(&entry->rule, mask_of(&entry->rule));
        }
    }
    for (const struct entry *entry = store.changed; entry; entry = entry->next_listed)
        if (entry->rule.added_in == generation && will_exist(&entry->rule))
            offload_add(&entry->rule, mask_of(&entry->rule));
}

void rule_store_revert(void)
{
    for (struct entry *entry = store.changed; entry; entry = entry->next_listed)
        store_relaxed(&entry->rule.deleted_in, entry->rule.added_in == next_generation()
                                                   ? entry->rule.added_in
                                                   : NOT_DELETED);
}

unsigned rule_store_count(void)
{
    return store.count;
}

unsigned rule_store_slice_users(unsigned slice)
{
    return store.in_slice[slice];
}

int rule_store_next(uint32_t id, struct rule_info *info)
{
    for (id = RTE_MAX(id, 1U); id <= store.id_count; id++) {
        const struct rule *rule = &entry_of(id)->rule;

        if (!will_exist(rule))
            continue;
        *info = (struct rule_info){.spec = {.value = rule->value,
                                            .mask = *mask_of(rule),
                                            .priority = (uint16_t)(rule->rank >> 16),
                                            .actions = rule->actions},
                                   .packets = load_relaxed(&rule->packets),
                                   .bytes = load_relaxed(&rule->bytes)};
        memcpy(info->spec.ranges, rule->ranges, sizeof(rule->ranges));
        offload_count(rule, mask_of(rule), info);
        return (int)id;
    }
    return -ENOENT;
}
