/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of interfaces and their addresses. */
#include "poller/shm/route.h"

#include <errno.h>

void interface_table_init(struct interface_table *table)
{
    table->entries[INTERFACE_LOOPBACK] = (struct interface){
        .mtu = UINT16_MAX,
        .index = LOOPBACK_INDEX,
        .name = "lo",
        .address_count = 2,
        .addresses = {{ip_loopback(FAMILY_IPV4), 8}, {ip_loopback(FAMILY_IPV6), 128}},
    };
}

void interface_table_add(struct interface_table *table, const struct interface *interface)
{
    uint8_t slot = (uint8_t)table->count++;

    table->entries[slot] = *interface;
    for (unsigned i = 0; i < interface->address_count; i++) {
        const struct ip_prefix *prefix = &interface->addresses[i];

        table->known[table->known_count++] =
            (struct known_address){prefix->address, DESTINATION_LOCAL, slot};
        if (prefix_has_broadcast(prefix) && prefix->length > 0)
            table->known[table->known_count++] =
                (struct known_address){prefix_last(prefix), DESTINATION_BROADCAST, slot};
        interface_table_add_route(table,
                                  &(struct route_entry){.prefix = *prefix, .interface = slot});
    }
}

static int rank(const struct route_entry *route)
{
    return route->is_last_resort ? -1 : route->prefix.length;
}

void interface_table_add_route(struct interface_table *table, const struct route_entry *route)
{
    unsigned at = table->route_count++;

    for (; at > 0 && rank(&table->routes[at - 1]) < rank(route); at--)
        table->routes[at] = table->routes[at - 1];
    table->routes[at] = *route;
}

int interface_by_index(const struct interface_table *table, int index)
{
    for (unsigned i = 0; i < table->count; i++)
        if (table->entries[i].index == index)
            return (int)i;
    return index == LOOPBACK_INDEX ? INTERFACE_LOOPBACK : -ENODEV;
}

int interface_by_name(const struct interface_table *table, const char *name)
{
    for (unsigned i = 0; i < table->count; i++) {
        char section[IF_NAMESIZE];

        snprintf(section, sizeof(section), "port%u", i);
        if (strcmp(table->entries[i].name, name) == 0 ||
            (!table->entries[i].is_overlay && strcmp(section, name) == 0))
            return (int)i;
    }
    return strcmp(table->entries[INTERFACE_LOOPBACK].name, name) == 0 ? INTERFACE_LOOPBACK
                                                                      : -ENODEV;
}

int interface_by_address(const struct interface_table *table, const struct ip_address *address)
{
    for (unsigned i = 0; i < table->known_count; i++)
        if (ip_equal(&table->known[i].address, address))
            return table->known[i].interface;
    return ip_is_loopback(address) ? INTERFACE_LOOPBACK : -ENODEV;
}

bool interface_has_address(const struct interface *interface, const struct ip_address *address)
{
    for (unsigned i = 0; i < interface->address_count; i++)
        if (ip_equal(&interface->addresses[i].address, address))
            return true;
    return false;
}

static bool has_among(const struct interface *interface, unsigned mask,
                      const struct ip_address *address)
{
    for (; mask != 0; mask &= mask - 1)
        if (ip_equal(&interface->addresses[__builtin_ctz(mask)].address, address))
            return true;
    return false;
}

bool interface_shares_address(const struct interface *interface, const struct ip_address *address)
{
    return has_among(interface, interface->kernel.shared, address);
}

bool interface_kernel_answers(const struct interface *interface, const struct ip_address *address)
{
    return has_among(interface, interface->kernel.on_link, address);
}

bool interface_kernel_receives(const struct interface_table *table, const struct packet *packet)
{
    const struct interface *arrival = &table->entries[packet->interface];

    if (likely(!arrival->kernel.hears) || (packet->flags & PACKET_LOOPED))
        return false;
    if (ip_needs_interface(&packet->destination))
        return interface_kernel_answers(arrival, &packet->destination);
    for (unsigned i = 0; i < table->count; i++)
        if (has_among(&table->entries[i], table->entries[i].kernel.on_host, &packet->destination))
            return true;
    return false;
}

/* The right scope, then the same subnet, then for IPv6 the longest match (RFC 6724, section 5). */
static unsigned merit_as_source(const struct ip_prefix *own, const struct ip_address *destination)
{
    enum { USABLE = 1, SAME_SUBNET = 1 << 8, RIGHT_SCOPE = 1 << 9 };

    if (ip_family_of(&own->address) != ip_family_of(destination))
        return 0;
    return USABLE + (ip_is_v4(destination) ? 0 : ip_common_bits(&own->address, destination)) +
           (prefix_contains(own, destination) ? SAME_SUBNET : 0) +
           (ip_needs_interface(&own->address) == ip_needs_interface(destination) ? RIGHT_SCOPE : 0);
}

struct ip_address interface_source_for(const struct interface *interface,
                                       const struct ip_address *destination)
{
    struct ip_address best = ip_any(ip_family_of(destination));
    unsigned best_merit = 0;

    for (unsigned i = 0; i < interface->address_count; i++) {
        unsigned merit = merit_as_source(&interface->addresses[i], destination);

        if (merit > best_merit) {
            best_merit = merit;
            best = interface->addresses[i].address;
        }
    }
    return best;
}
