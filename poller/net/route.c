/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/route.h"

#include <errno.h>

bool interface_has_address(const struct interface *interface, const struct ip_address *address)
{
    for (unsigned i = 0; i < interface->address_count; i++)
        if (ip_equal(&interface->addresses[i].address, address))
            return true;
    return false;
}

void interface_table_add(struct interface_table *table, const struct interface *interface)
{
    table->entries[table->count++] = *interface;
    for (unsigned i = 0; i < interface->address_count; i++) {
        const struct ip_prefix *prefix = &interface->addresses[i];
        struct ip_address last = ip_from_v4(ip_to_v4(&prefix->address) | prefix_host_mask(prefix));

        table->known[table->known_count++] =
            (struct known_address){prefix->address, DESTINATION_LOCAL};
        if (prefix_is_broadcast(prefix, &last))
            table->known[table->known_count++] =
                (struct known_address){last, DESTINATION_BROADCAST};
    }
}

enum destination_kind route_classify(const struct interface_table *table,
                                     const struct ip_address *address)
{
    for (unsigned i = 0; i < table->known_count; i++)
        if (ip_equal(&table->known[i].address, address))
            return table->known[i].kind;
    if (ip_is_loopback(address))
        return (ntohl(ip_to_v4(address)) & IN_CLASSA_HOST) == IN_CLASSA_HOST ? DESTINATION_BROADCAST
                                                                             : DESTINATION_LOCAL;
    if (ip_is_limited_broadcast(address))
        return DESTINATION_BROADCAST;
    return ip_is_multicast(address) ? DESTINATION_MULTICAST : DESTINATION_REMOTE;
}

static bool find_on_link(const struct interface_table *table, const struct ip_address *destination,
                         struct route *route)
{
    int longest = -1;

    for (unsigned i = 0; i < table->count; i++) {
        for (unsigned k = 0; k < table->entries[i].address_count; k++) {
            const struct ip_prefix *prefix = &table->entries[i].addresses[k];

            if (prefix->length > longest && prefix_contains(prefix, destination)) {
                longest = prefix->length;
                route->source = prefix->address;
                route->interface = (uint8_t)i;
            }
        }
    }
    return longest >= 0;
}

static bool find_default(const struct interface_table *table, struct route *route)
{
    for (unsigned i = 0; i < table->count; i++) {
        const struct interface *interface = &table->entries[i];

        if (!ip_is_any(&interface->gateway) || interface->next_hop_fixed) {
            route->source = interface->addresses[0].address;
            route->next_hop = interface->gateway;
            route->interface = (uint8_t)i;
            return true;
        }
    }
    return false;
}

int route_find(const struct interface_table *table, const struct ip_address *destination,
               struct route *route)
{
    route->kind = route_classify(table, destination);
    route->next_hop = *destination;
    if (unlikely(route->kind == DESTINATION_LOCAL)) {
        route->source =
            ip_is_loopback(destination) ? ip_from_v4(htonl(INADDR_LOOPBACK)) : *destination;
        route->interface = 0;
        return 0;
    }
    return find_on_link(table, destination, route) || find_default(table, route) ? 0 : -ENETUNREACH;
}
