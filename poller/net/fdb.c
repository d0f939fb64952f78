/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/fdb.h"

#include "poller/shm/handoff.h"

enum {
    FDB_WAYS = 4,
    /* An entry is not refreshed by every frame, since the other engines must be told. */
    FDB_REFRESH_MS = 1000,
};

static bool is_for(const struct fdb_entry *entry, uint8_t interface, const struct mac_address *mac)
{
    return entry->interface == interface && mac_equal(&entry->mac, mac);
}

/* The address's entry, or else the one that it may replace. */
static struct fdb_entry *find_slot(struct engine *engine, uint8_t interface,
                                   const struct mac_address *mac)
{
    struct ip_address key = {.high = interface};

    memcpy(&key.low, mac, sizeof(*mac));

    struct fdb_entry *set = &engine->fdb[ip_hash(&key, engine->shared->l4_switch.seed) %
                                         (MAX_FDB_ENTRIES / FDB_WAYS) * FDB_WAYS];
    struct fdb_entry *oldest = set;

    for (struct fdb_entry *entry = set; entry < set + FDB_WAYS; entry++) {
        if (is_for(entry, interface, mac))
            return entry;
        if (entry->heard_at < oldest->heard_at)
            oldest = entry;
    }
    return oldest;
}

static bool is_younger(const struct fdb_entry *entry, uint64_t now, unsigned ms)
{
    return entry->heard_at != 0 && within_ms(now, entry->heard_at, ms);
}

const struct fdb_entry *fdb_lookup(struct engine *engine, uint8_t interface,
                                   const struct mac_address *mac)
{
    const struct fdb_entry *entry = find_slot(engine, interface, mac);

    return is_for(entry, interface, mac) && is_younger(entry, engine->now, FDB_LIFETIME_MS) ? entry
                                                                                            : NULL;
}

/* As in Linux, the sender need not be one of the configured remotes. */
static int find_remote(const struct interface_table *interfaces, const struct tunnel *tunnel,
                       const struct packet *outer, struct remote *remote)
{
    struct route_query query = {outer->source, outer->destination,
                                interfaces->entries[outer->interface].index};

    for (unsigned i = 0; i < tunnel->remote_count; i++) {
        *remote = tunnel->remotes[i];
        if (ip_equal(&remote->address, &outer->source))
            return 0;
    }
    remote->address = outer->source;
    return outer->kind == DESTINATION_LOCAL ? route_find(interfaces, &query, &remote->route)
                                            : -ENETUNREACH;
}

static bool is_up_to_date(const struct engine *engine, const struct fdb_entry *entry,
                          const struct tunnel *tunnel, const struct mac_address *mac,
                          const struct packet *outer)
{
    return is_for(entry, tunnel->interface, mac) &&
           ip_equal(&entry->remote.address, &outer->source) &&
           is_younger(entry, engine->now, FDB_REFRESH_MS);
}

static NOINLINE void refresh(struct engine *engine, const struct tunnel *tunnel,
                             const struct mac_address *mac, const struct packet *outer)
{
    struct fdb_entry *entry = find_slot(engine, tunnel->interface, mac);
    struct remote remote;

    engine->fdb_last_heard = (uint16_t)(entry - engine->fdb);
    if (is_up_to_date(engine, entry, tunnel, mac, outer) || !mac_is_station(mac) ||
        find_remote(&engine->shared->interfaces, tunnel, outer, &remote) < 0)
        return;
    fdb_insert(engine, &(struct fdb_entry){*mac, tunnel->interface, engine->now, remote});
    handoff_announce(engine, HANDOFF_FDB_ENTRY, entry, sizeof(*entry));
}

void fdb_learn(struct engine *engine, const struct tunnel *tunnel, const struct mac_address *mac,
               const struct packet *outer)
{
    if (!is_up_to_date(engine, &engine->fdb[engine->fdb_last_heard], tunnel, mac, outer))
        refresh(engine, tunnel, mac, outer);
}

void fdb_insert(struct engine *engine, const struct fdb_entry *entry)
{
    const struct fdb_entry *old = fdb_lookup(engine, entry->interface, &entry->mac);

    if (!old || !ip_equal(&old->remote.address, &entry->remote.address))
        engine_invalidate_templates(engine);
    *find_slot(engine, entry->interface, &entry->mac) = *entry;
}
