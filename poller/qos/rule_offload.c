/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/qos/rule_offload.h"

#include "poller/port/xdp.h"

#include <bpf/bpf.h>

static struct offload {
    struct program *programs[MAX_PORTS];
    unsigned program_count;
    uint32_t floor;                          /* the highest priority of a rule that does not drop */
    uint8_t subtables[RULES_DROP_SUBTABLES]; /* the fields of each, while it has users */
    unsigned users[RULES_DROP_SUBTABLES];
} offload;

/* A count rule must see every packet, so it ranks above all priorities. */
enum { PRIORITY_OF_COUNT = UINT16_MAX + 1 };

static uint32_t others_by_priority[PRIORITY_OF_COUNT + 1];

void offload_start(struct shared *shared)
{
    if (offload.floor > 0 || others_by_priority[0] > 0)
        memset(others_by_priority, 0, sizeof(others_by_priority));
    offload = (struct offload){0};
    for (unsigned port = 0; port < shared->port_count; port++) {
        if (!shared->ports[port].xdp)
            continue;

        struct program *program = offload.programs[offload.program_count++] =
            &shared->ports[port].xdp->program;

        for (unsigned i = 0; i < shared->tunnels.count; i++)
            program->rules->tunnel_ports[i] = shared->tunnels.entries[i].udp_port;
    }
}

static void publish(void)
{
    uint64_t subtables = 0;

    for (unsigned i = 0; i < RULES_DROP_SUBTABLES; i++)
        subtables = offload.users[i] ? subtables << CHAR_BIT | offload.subtables[i] : subtables;
    for (unsigned i = 0; i < offload.program_count; i++) {
        __atomic_store_n(&offload.programs[i]->rules->drop_floor, offload.floor, __ATOMIC_SEQ_CST);
        __atomic_store_n(&offload.programs[i]->rules->drop_subtables, subtables, __ATOMIC_SEQ_CST);
    }
}

/* Whether the rule must see packets that a drop rule of a lower priority matches. */
static bool needs_engine(const struct rule *rule)
{
    return !(rule->actions.which & ACTION_DROP) && !(rule->value.key.has & KEY_IS_SENT);
}

static uint32_t priority_of(const struct rule *rule)
{
    return rule->actions.which == ACTION_COUNT ? PRIORITY_OF_COUNT : rule->rank >> 16;
}

void offload_raise_floor(const struct rule *rule)
{
    if (offload.program_count == 0 || !needs_engine(rule))
        return;
    others_by_priority[priority_of(rule)]++;
    offload.floor = RTE_MAX(offload.floor, priority_of(rule));
    publish();
}

/* Clears a field in the mask `rest`, if the rule compares all of its bits. */
static bool take_exact(void *rest, size_t size, const void *full_mask)
{
    if (memcmp(rest, full_mask, size) != 0)
        return false;
    memset(rest, 0, size);
    return true;
}

/* Whether the rule drops incoming packets by exact values of fields that the program reads. */
static bool make_key(const struct rule *rule, const union key_words *mask, struct drop_key *key)
{
    static const uint64_t ones[] = {UINT64_MAX, UINT64_MAX};
    const struct flow_key *value = &rule->value.key;
    union key_words rest = *mask;
    struct flow_level *outer = &rest.key.outer;

    if (offload.program_count == 0 || rule->actions.which != ACTION_DROP || rule->has_ranges ||
        (value->has & KEY_IS_SENT))
        return false;
    *key = (struct drop_key){{value->outer.source.high, value->outer.source.low},
                             {value->outer.destination.high, value->outer.destination.low},
                             htonl(value->vni << 8),
                             htonl(value->teid),
                             htons(value->outer.source_port),
                             htons(value->outer.destination_port),
                             0};
    key->fields |= take_exact(&outer->source, sizeof(outer->source), ones) ? DROP_BY_SOURCE : 0;
    key->fields |=
        take_exact(&outer->destination, sizeof(outer->destination), ones) ? DROP_BY_DESTINATION : 0;
    key->fields |=
        take_exact(&outer->source_port, sizeof(uint16_t), ones) ? DROP_BY_SOURCE_PORT : 0;
    key->fields |= take_exact(&outer->destination_port, sizeof(uint16_t), ones) ? DROP_BY_PORT : 0;
    key->fields |= take_exact(&rest.key.teid, sizeof(uint32_t), ones) ? DROP_BY_TEID : 0;
    key->fields |=
        take_exact(&rest.key.vni, sizeof(uint32_t), &(uint32_t){VXLAN_MAX_VNI}) ? DROP_BY_VNI : 0;
    if (value->outer.protocol == IPPROTO_UDP)
        take_exact(&outer->protocol, 1, ones);
    outer->has &= key->fields & (DROP_BY_SOURCE | DROP_BY_DESTINATION) ? ~LEVEL_IPV6 : UINT8_MAX;
    rest.key.has &= ~(KEY_IS_SENT | (key->fields & DROP_BY_TEID ? KEY_GTPU : 0) |
                      (key->fields & DROP_BY_VNI ? KEY_VNI : 0));
    return key->fields != 0 &&
           memcmp(rest.words, (uint64_t[KEY_WORDS]){0}, sizeof(rest.words)) == 0;
}

/* The slot of the subtable with these fields, else an unused slot, else -1. */
static int slot_of(uint32_t fields)
{
    int unused = -1;

    for (int i = 0; i < RULES_DROP_SUBTABLES; i++) {
        if (offload.users[i] > 0 && offload.subtables[i] == fields)
            return i;
        unused = offload.users[i] == 0 ? i : unused;
    }
    return unused;
}

/* Whether the map's entry is this rule's. Two rules may have one key, and the first keeps it. */
static bool find(const struct program *program, const struct rule *rule, const struct drop_key *key,
                 struct drop_entry *entry)
{
    return bpf_map_lookup_elem(program->drops, key, entry) == 0 && entry->rule == rule->id;
}

void offload_add(const struct rule *rule, const union key_words *mask)
{
    struct drop_entry entry = {.rule = rule->id, .priority = rule->rank >> 16};
    struct drop_key key;
    int slot = make_key(rule, mask, &key) ? slot_of(key.fields) : -1;

    for (unsigned i = 0; slot >= 0 && i < offload.program_count; i++) {
        offload.subtables[slot] = (uint8_t)key.fields;
        if (bpf_map_update_elem(offload.programs[i]->drops, &key, &entry, BPF_NOEXIST) == 0 &&
            offload.users[slot]++ == 0)
            publish();
    }
}

void offload_remove(const struct rule *rule, const union key_words *mask)
{
    struct drop_entry entry;
    struct drop_key key;
    int slot = make_key(rule, mask, &key) ? slot_of(key.fields) : -1;

    for (unsigned i = 0; slot >= 0 && i < offload.program_count; i++)
        if (find(offload.programs[i], rule, &key, &entry) &&
            bpf_map_delete_elem(offload.programs[i]->drops, &key) == 0 &&
            --offload.users[slot] == 0)
            publish();
    if (offload.program_count > 0 && needs_engine(rule) &&
        --others_by_priority[priority_of(rule)] == 0) {
        while (offload.floor > 0 && others_by_priority[offload.floor] == 0)
            offload.floor--;
        publish();
    }
}

bool offload_count(const struct rule *rule, const union key_words *mask, uint64_t *packets,
                   uint64_t *bytes)
{
    struct drop_entry entry;
    struct drop_key key;
    bool is_applied = false;

    for (unsigned i = make_key(rule, mask, &key) ? 0 : offload.program_count;
         i < offload.program_count; i++) {
        if (find(offload.programs[i], rule, &key, &entry)) {
            *packets += entry.packets;
            *bytes += entry.bytes;
            is_applied = entry.priority >= offload.floor;
        }
    }
    return is_applied;
}
