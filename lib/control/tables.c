/* SPDX-License-Identifier: BSD-3-Clause */
/* The neighbour and route tables as JSON. */
#include "lib/base/json.h"
#include "lib/control/stats.h"
#include "poller/engine/instance.h"

#include <stdlib.h>

/* The reply has `list` under `key`, and the interfaces that use the kernel's table instead. */
static json_t *make_reply(const struct shared *shared, const char *key, json_t *list)
{
    json_t *names = json_array();

    for (unsigned i = 0; i < shared->interfaces.count; i++)
        if (shared->interfaces.entries[i].is_shared)
            json_array_append_new(names, json_text(shared->interfaces.entries[i].name));
    return json_pack("{s:o, s:o}", key, list, "kernel_interfaces", names);
}

static json_t *describe_neighbour(const struct shared *shared, const struct neighbour *neighbour,
                                  uint64_t now)
{
    bool is_fresh = within_ms(now, neighbour->confirmed_at, NEIGHBOUR_REACHABLE_MS);
    const char *known = neighbour->probes > 0 ? "probe" : is_fresh ? "reachable" : "stale";
    const char *unknown = neighbour->was_silent ? "failed" : "incomplete";
    uint64_t age_s = (now - RTE_MIN(now, neighbour->confirmed_at)) / ticks_from_ms(1000);

    return json_pack("{s:o, s:o, s:o, s:s, s:o, s:i}", "address",
                     json_address(&neighbour->key.address), "interface",
                     json_text(shared->interfaces.entries[neighbour->key.interface].name), "mac",
                     neighbour->resolved ? json_mac(&neighbour->mac) : json_null(), "state",
                     neighbour->resolved ? known : unknown, "age_s",
                     neighbour->resolved ? json_integer((json_int_t)age_s) : json_null(), "waiting",
                     neighbour->held.count);
}

/* Each engine has a table, and most entries are in all. Only the first copy of each is listed. */
static void add_engines(const struct shared *shared, struct neighbour *copy, json_t *list)
{
    json_t *seen = json_object();

    for (unsigned i = 0; i < shared->engine_count; i++) {
        struct engine *engine = shared->engines[i];
        bool is_locked = engine_lock(engine) == 0;
        unsigned count = engine->neighbours.high_water;

        memcpy(copy, engine->neighbours.entries, count * sizeof(*copy));
        if (is_locked)
            engine_unlock(engine);
        for (const struct neighbour *each = copy; each < copy + count; each++) {
            char key[2 * INET6_ADDRSTRLEN];

            inet_ntop(AF_INET6, &each->key.address, key, sizeof(key));
            snprintf(key + strlen(key), INET6_ADDRSTRLEN, "%%%u", (unsigned)each->key.interface);
            if (each->in_use && !json_object_get(seen, key)) {
                json_object_set_new(seen, key, json_true());
                json_array_append_new(list, describe_neighbour(shared, each, clock_now()));
            }
        }
    }
    json_decref(seen);
}

json_t *tables_neighbours(const struct shared *shared)
{
    struct neighbour *copy = malloc(MAX_NEIGHBOURS * sizeof(*copy));

    if (!copy)
        return NULL;

    json_t *list = json_array();

    for (unsigned i = 0; i < shared->interfaces.count; i++) {
        const struct interface *interface = &shared->interfaces.entries[i];

        if (interface->next_hop_fixed)
            json_array_append_new(list, json_pack("{s:n, s:o, s:o, s:s, s:n, s:i}", "address",
                                                  "interface", json_text(interface->name), "mac",
                                                  json_mac(&interface->next_hop_mac), "state",
                                                  "permanent", "age_s", "waiting", 0));
    }
    add_engines(shared, copy, list);
    free(copy);
    return make_reply(shared, "neighbours", list);
}

static json_t *json_network(struct ip_prefix prefix)
{
    struct ip_address mask = prefix_mask(&prefix);

    return json_address(
        &(struct ip_address){prefix.address.high & mask.high, prefix.address.low & mask.low});
}

json_t *tables_routes(const struct shared *shared)
{
    const struct interface_table *table = &shared->interfaces;
    json_t *list = json_array();

    for (const struct route_entry *route = table->routes;
         route < table->routes + table->route_count; route++)
        json_array_append_new(
            list,
            json_pack("{s:o, s:i, s:o, s:o}", "destination", json_network(route->prefix),
                      "prefix_length", route->prefix.length, "gateway",
                      ip_is_any(&route->gateway) ? json_null() : json_address(&route->gateway),
                      "interface", json_text(table->entries[route->interface].name)));
    return make_reply(shared, "routes", list);
}
