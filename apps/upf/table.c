/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/table.h"

#include <stdlib.h>

uint32_t table_new_teid(struct table *table)
{
    /* An odd step visits each number once before any comes again. */
    const uint32_t step = 0x2545f491;

    do
        table->last_teid = (table->last_teid + step) | UINT32_C(1) << 31;
    while (index_find(&table->by_teid, table->last_teid));
    return table->last_teid;
}

/* A route that is as long as a UE's address counts as one. */
static bool is_as_long_as_a_ue(const struct prefix *route)
{
    return route->length == (route->family == AF_INET ? 32 : 64);
}

/* The prefix's bits, and a 1 behind them. */
static uint64_t route_key(int family, const void *address, unsigned length)
{
    uint64_t key = table_ue_key(family, address);
    uint64_t bits = family == AF_INET ? (uint64_t)ntohl((in_addr_t)key) << 32 : be64toh(key);

    return (bits >> (63 - length) | 1) << (63 - length);
}

struct session *table_find_address(const struct table *table, int family, const void *address)
{
    bool is_v6 = family == AF_INET6;
    struct session *session = index_find(&table->by_ue[is_v6], table_ue_key(family, address));

    for (uint64_t lengths = table->route_lengths[is_v6]; !session && lengths;) {
        unsigned longest = 63 - (unsigned)__builtin_clzll(lengths);

        session = index_find(&table->by_route[is_v6], route_key(family, address, longest));
        lengths ^= UINT64_C(1) << longest;
    }
    return session;
}

struct session *table_find_route(const struct table *table, const struct prefix *route)
{
    bool is_v6 = route->family == AF_INET6;

    if (is_as_long_as_a_ue(route))
        return index_find(&table->by_ue[is_v6], table_ue_key(route->family, route->bytes));
    return index_find(&table->by_route[is_v6],
                      route_key(route->family, route->bytes, route->length));
}

static void point_route(struct table *table, const struct prefix *route, struct session *to)
{
    bool is_v6 = route->family == AF_INET6;

    if (is_as_long_as_a_ue(route)) {
        index_set(&table->by_ue[is_v6], table_ue_key(route->family, route->bytes), to);
        return;
    }
    index_set(&table->by_route[is_v6], route_key(route->family, route->bytes, route->length), to);
    table->route_lengths[is_v6] |= UINT64_C(1) << route->length;
}

static uint64_t tunnel_key(const struct tunnel *tunnel)
{
    return ip_addr_hash(tunnel->peer) ^ (uint64_t)tunnel->teid << 32;
}

struct session *table_find_tunnel(const struct table *table, const struct tunnel *tunnel)
{
    return index_find(&table->by_tunnel, tunnel_key(tunnel));
}

static bool has_path(const struct rule *rule)
{
    return rule->kind == RULE_FAR && tunnel_exists(&rule->far.tunnel) &&
           rule->far.destination != INTERFACE_CP;
}

static void point_keys(struct table *table, const struct session *keys, struct session *to)
{
    index_set(&table->by_seid, keys->seid, to);
    if (keys->is_on_n6 && keys->ue4)
        index_set(&table->by_ue[0], keys->ue4, to);
    if (keys->is_on_n6 && keys->ue6)
        index_set(&table->by_ue[1], keys->ue6, to);
    for (const struct rule *rule = keys->rules; rule < keys->rules + keys->rule_count; rule++) {
        if (rule->kind == RULE_PDR && rule->pdr.teid)
            index_set(&table->by_teid, rule->pdr.teid, to);
        else if (rule->kind == RULE_ROUTE && keys->is_on_n6)
            point_route(table, &rule->route.prefix, to);
        else if (has_path(rule) && (to || table_find_tunnel(table, &rule->far.tunnel) == keys))
            index_set(&table->by_tunnel, tunnel_key(&rule->far.tunnel), to);
    }
}

static bool make_room(struct table *table)
{
    bool has_room = index_reserve(&table->by_seid, 1) &&
                    index_reserve(&table->by_teid, MAX_RULES) &&
                    index_reserve(&table->by_tunnel, MAX_RULES) &&
                    timers_reserve(&table->timers, table->by_seid.count + 1);

    for (unsigned i = 0; has_room && i < FAMILIES; i++)
        has_room = index_reserve(&table->by_ue[i], MAX_RULES + 1) &&
                   index_reserve(&table->by_route[i], MAX_RULES);
    return has_room;
}

struct session *table_put(struct table *table, struct session *old, const struct session *draft)
{
    size_t size = session_size(draft->rule_count);
    size_t usages_size = draft->usage_count * sizeof(struct usage);
    struct session *session = make_room(table) ? malloc(size + usages_size) : NULL;

    if (!session)
        return NULL;
    memcpy(mempcpy(session, draft, size), draft->usages, usages_size);
    session->usages = (struct usage *)(session->rules + session->rule_count);
    session->timer = 0;
    /* Before the old one goes, so that a path that both have keeps its state. */
    for (const struct rule *rule = draft->rules; rule < draft->rules + draft->rule_count; rule++)
        if (has_path(rule))
            paths_add_tunnel(&table->paths, rule->far.tunnel.peer, draft->association);
    if (old)
        table_remove(table, old);
    else
        table->last_seid = session->seid;
    point_keys(table, session, session);
    return session;
}

void table_remove(struct table *table, struct session *session)
{
    point_keys(table, session, NULL);
    timers_set(&table->timers, session, NEVER);
    for (const struct rule *rule = session->rules; rule < session->rules + session->rule_count;
         rule++)
        if (has_path(rule))
            paths_remove_tunnel(&table->paths, rule->far.tunnel.peer);
}

void table_release(struct table *table)
{
    for (unsigned i = 0; i < FAMILIES; i++) {
        free(table->by_ue[i].entries);
        free(table->by_route[i].entries);
    }
    free(table->by_seid.entries);
    free(table->by_teid.entries);
    free(table->by_tunnel.entries);
    free(table->paths.entries);
    free(table->timers.heap);
}
