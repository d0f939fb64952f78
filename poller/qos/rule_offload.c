/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/qos/rule_offload.h"

#include "poller/port/nic_drops.h"
#include "poller/port/xdp.h"
#include "wire/gtpu.h"

#include <bpf/bpf.h>

static struct offload {
    struct program *programs[MAX_PORTS];
    unsigned program_count;
    bool has_nics;
    const struct shared *shared;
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
    offload = (struct offload){.has_nics = nic_drops_have_ports(), .shared = shared};
    for (unsigned port = 0; port < shared->port_count; port++) {
        if (!shared->ports[port].xdp)
            continue;

        struct program *program = offload.programs[offload.program_count++] =
            &shared->ports[port].xdp->program;

        for (unsigned i = 0; i < shared->tunnels.count; i++)
            program->rules->tunnel_ports[i] = shared->tunnels.entries[i].udp_port;
    }
}

void offload_stop(void)
{
    if (offload.has_nics)
        nic_drops_forget();
}

static bool has_devices(void)
{
    return offload.program_count > 0 || offload.has_nics;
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
    if (offload.has_nics)
        nic_drops_set_floor(offload.floor);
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
    if (!has_devices() || !needs_engine(rule))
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

    if (!has_devices() || rule->actions.which != ACTION_DROP || rule->has_ranges ||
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

/* Adds the port at which alone a NIC may take a header for the rule's tunnel. False if it has
 * another. */
static bool narrow_to_port(struct drop_key *key, uint16_t port)
{
    bool has_other = (key->fields & DROP_BY_PORT) && key->port != htons(port);

    key->fields |= DROP_BY_PORT;
    key->port = htons(port);
    return !has_other;
}

/* Rules are about what is inside udpdk's own tunnels, so a NIC must not match their outside. */
static void offer_to_nics(struct drop_key key, const struct rule *rule)
{
    const struct shared *shared = offload.shared;
    bool fits = (!(key.fields & DROP_BY_TEID) || narrow_to_port(&key, UDPDK_GTPU_PORT)) &&
                (!(key.fields & DROP_BY_VNI) || narrow_to_port(&key, VXLAN_PORT));

    for (unsigned i = 0; i < shared->tunnels.count; i++)
        fits &= (key.fields & DROP_BY_PORT) && key.port != shared->tunnels.entries[i].udp_port;
    if (fits)
        nic_drops_add(&key, rule->id, rule->rank >> 16);
}

void offload_add(const struct rule *rule, const union key_words *mask)
{
    struct drop_entry entry = {.rule = rule->id, .priority = rule->rank >> 16};
    struct drop_key key;
    bool is_exact = make_key(rule, mask, &key);
    int slot = is_exact ? slot_of(key.fields) : -1;

    if (is_exact && offload.has_nics)
        offer_to_nics(key, rule);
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

    if (offload.has_nics && rule->actions.which == ACTION_DROP)
        nic_drops_remove(rule->id);
    for (unsigned i = 0; slot >= 0 && i < offload.program_count; i++)
        if (find(offload.programs[i], rule, &key, &entry) &&
            bpf_map_delete_elem(offload.programs[i]->drops, &key) == 0 &&
            --offload.users[slot] == 0)
            publish();
    if (has_devices() && needs_engine(rule) && --others_by_priority[priority_of(rule)] == 0) {
        while (offload.floor > 0 && others_by_priority[offload.floor] == 0)
            offload.floor--;
        publish();
    }
}

void offload_count(const struct rule *rule, const union key_words *mask, struct rule_info *info)
{
    struct drop_entry entry;
    struct drop_key key;

    if (!make_key(rule, mask, &key))
        return;
    for (unsigned i = 0; i < offload.program_count; i++) {
        if (find(offload.programs[i], rule, &key, &entry)) {
            info->packets += entry.packets;
            info->bytes += entry.bytes;
            info->is_in_xdp = entry.priority >= offload.floor;
        }
    }
    info->is_in_nic = offload.has_nics && nic_drops_count(rule->id, &info->packets, &info->bytes);
}
