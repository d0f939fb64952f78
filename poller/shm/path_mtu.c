/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/path_mtu.h"

#include "poller/base/clock.h"
#include "wire/ipv6.h"

enum { WAYS = 8, MTU_MASK = 0xffff };

static unsigned first_slot(uint64_t hash)
{
    return (unsigned)(hash % (MAX_PATHS / WAYS)) * WAYS;
}

static bool is_for(uint64_t entry, uint64_t hash)
{
    return entry != 0 && (entry ^ hash) <= MTU_MASK;
}

unsigned path_mtu(const struct path_table *table, const struct ip_address *destination)
{
    if (load_relaxed(&table->count) == 0)
        return UINT16_MAX;

    uint64_t hash = ip_hash(destination, table->seed);

    for (unsigned i = first_slot(hash); i < first_slot(hash) + WAYS; i++) {
        uint64_t entry = load_relaxed(&table->entries[i]);

        if (is_for(entry, hash))
            return entry & MTU_MASK;
    }
    return UINT16_MAX;
}

void path_outdate(struct path_table *table)
{
    atomic_fetch_add(&table->version, 1);
}

static void set_entry(struct path_table *table, unsigned slot, uint64_t entry, uint64_t now)
{
    int change = (entry != 0) - (load_relaxed(&table->entries[slot]) != 0);

    store_relaxed(&table->entries[slot], entry);
    table->learnt_at[slot] = now;
    store_relaxed(&table->count, load_relaxed(&table->count) + (uint32_t)change);
    path_outdate(table);
}

void path_lower_mtu(struct path_table *table, const struct ip_address *destination, uint32_t mtu,
                    uint64_t now)
{
    uint64_t hash = ip_hash(destination, table->seed);
    unsigned slot = first_slot(hash);

    if (mtu >= path_mtu(table, destination) || (!ip_is_v4(destination) && mtu < IPV6_LEAST_MTU))
        return;
    for (unsigned i = slot, end = slot + WAYS; i < end; i++) {
        if (is_for(load_relaxed(&table->entries[i]), hash)) {
            slot = i;
            break;
        }
        if (table->learnt_at[i] < table->learnt_at[slot])
            slot = i;
    }
    /* Routers from before RFC 1191 report zero. */
    set_entry(table, slot, (hash & ~(uint64_t)MTU_MASK) | (mtu ? mtu : 1), now);
}

void path_expire(struct path_table *table, uint64_t now)
{
    for (unsigned i = 0; i < MAX_PATHS && load_relaxed(&table->count) > 0; i++)
        if (load_relaxed(&table->entries[i]) &&
            !within_ms(now, table->learnt_at[i], PATH_LIFETIME_MS))
            set_entry(table, i, 0, 0);
}

void path_repair(struct path_table *table)
{
    uint32_t count = 0;

    for (unsigned i = 0; i < MAX_PATHS; i++)
        count += load_relaxed(&table->entries[i]) != 0;
    store_relaxed(&table->count, count);
    path_outdate(table);
}
