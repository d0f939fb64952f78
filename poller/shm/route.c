/* SPDX-License-Identifier: BSD-3-Clause */
/* Choosing the interface, next hop and source address for a destination. */
#include "poller/shm/route.h"

#include <errno.h>

enum { ANY_INTERFACE = -1 };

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

static const struct route_entry *longest_match(const struct interface_table *table,
                                               const struct ip_address *destination, int wanted)
{
    for (const struct route_entry *entry = table->routes;
         entry < table->routes + table->route_count; entry++)
        if ((wanted == ANY_INTERFACE || entry->interface == wanted) &&
            prefix_contains(&entry->prefix, destination))
            return entry;
    return NULL;
}

/* The interface that has the destination as its own or its broadcast address, if it may be used. */
static int find_owner(const struct interface_table *table, const struct ip_address *destination,
                      int wanted)
{
    if (wanted != ANY_INTERFACE && interface_has_address(&table->entries[wanted], destination))
        return wanted;

    int owner = interface_by_address(table, destination);

    return wanted == ANY_INTERFACE || owner == wanted ? owner : -ENODEV;
}

/* What is sent from an overlay's address must never leave outside its tunnel. */
static int confinement(const struct interface_table *table, const struct route_query *query,
                       int wanted)
{
    int owner = wanted == ANY_INTERFACE ? interface_by_address(table, &query->source) : -ENODEV;

    return owner >= 0 && table->entries[owner].is_overlay ? owner : wanted;
}

/* Sets all of the route but its source. */
static int find_interface(const struct interface_table *table, const struct route_query *query,
                          int wanted, struct route *route)
{
    const struct ip_address *destination = &query->destination;
    bool is_group = ip_is_multicast(destination) || ip_is_limited_broadcast(destination);
    int slot = find_owner(table, destination, wanted);

    *route = (struct route){.next_hop = *destination};
    route->kind = slot >= 0 || is_group ? route_classify(table, destination) : DESTINATION_REMOTE;
    if (is_group && wanted == ANY_INTERFACE && !ip_is_any(&query->source))
        slot = interface_by_address(table, &query->source);
    if (slot < 0 || (slot == INTERFACE_LOOPBACK && is_group && !ip_is_v4(destination))) {
        const struct route_entry *entry =
            longest_match(table, destination, confinement(table, query, wanted));

        /* IPv4 takes a destination without a route to be on the link that was asked for. */
        if (!entry && (wanted == ANY_INTERFACE || !ip_is_v4(destination)))
            return -ENETUNREACH;
        slot = entry ? entry->interface : wanted;
        route->is_default = entry && entry->prefix.length == 0;
        if (entry && !is_group && !ip_is_any(&entry->gateway))
            route->next_hop = entry->gateway;
    }
    if (slot == INTERFACE_LOOPBACK && route->kind == DESTINATION_REMOTE)
        route->kind = DESTINATION_LOCAL;
    route->interface = (uint8_t)slot;
    return 0;
}

/* The longest match among all interfaces' IPv6 addresses of wider scope, or else `link_local`. */
static struct ip_address borrow_source(const struct interface_table *table,
                                       const struct ip_address *destination,
                                       struct ip_address link_local)
{
    struct ip_address best = link_local;

    for (unsigned i = 0; i < table->known_count; i++) {
        const struct ip_address *own = &table->known[i].address;

        if (!ip_is_v4(own) && !ip_needs_interface(own) &&
            (ip_needs_interface(&best) ||
             ip_common_bits(own, destination) > ip_common_bits(&best, destination)))
            best = *own;
    }
    return best;
}

static struct ip_address choose_source(const struct interface_table *table,
                                       const struct ip_address *destination,
                                       const struct route *route)
{
    const struct interface *interface = &table->entries[route->interface];

    if (route->kind == DESTINATION_LOCAL && route->interface != INTERFACE_LOOPBACK)
        return *destination;

    /* An IPv6 router is known by an address whose scope says nothing of the destination's. */
    struct ip_address source =
        interface_source_for(interface, ip_is_v4(destination) ? &route->next_hop : destination);

    /* No router forwards what has a link-local source (RFC 6724, section 5, rule 2). */
    return ip_needs_interface(&source) && !ip_needs_interface(destination)
               ? borrow_source(table, destination, source)
               : source;
}

int route_find(const struct interface_table *table, const struct route_query *query,
               struct route *route)
{
    int wanted = query->index ? interface_by_index(table, query->index) : ANY_INTERFACE;

    if (wanted == -ENODEV)
        return ip_is_v4(&query->destination) ? -ENODEV : -ENETUNREACH;

    int result = find_interface(table, query, wanted, route);

    if (result < 0)
        return result;
    route->source = ip_is_any(&query->source) ? choose_source(table, &query->destination, route)
                                              : query->source;
    if (ip_is_any(&route->source))
        return -ENETUNREACH; /* the interface has no address of this family */

    bool leaves = route->kind != DESTINATION_LOCAL && route->interface != INTERFACE_LOOPBACK;

    return leaves && ip_is_v4(&query->destination) && ip_is_loopback(&route->source) ? -EINVAL : 0;
}

int route_onward(const struct interface_table *table, const struct ip_address *destination,
                 int index, struct route *route)
{
    int wanted = index ? interface_by_index(table, index) : ANY_INTERFACE;
    const struct route_entry *entry = longest_match(table, destination, wanted);

    if (!entry || route_classify(table, destination) != DESTINATION_REMOTE ||
        ip_is_any(destination) || ip_needs_interface(destination))
        return -ENETUNREACH;
    *route = (struct route){.next_hop = ip_is_any(&entry->gateway) ? *destination : entry->gateway,
                            .interface = entry->interface};
    return 0;
}
