/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/start/interfaces.h"

#include "wire/ipv6.h"

/* Far above the kernel's, so that an index from if_nametoindex() never names the wrong one. */
enum { FIRST_OWN_INDEX = 1000000 };

static void give_name(struct interface *interface, unsigned number, const struct device *device)
{
    bool is_kernels = device->kernel.index > LOOPBACK_INDEX && !interface->vlan;

    interface->index = (int)(is_kernels ? device->kernel.index : FIRST_OWN_INDEX + number);
    if (is_kernels)
        snprintf(interface->name, sizeof(interface->name), "%s", device->kernel.name);
    else
        snprintf(interface->name, sizeof(interface->name), "port%u", number);
}

static void give_addresses(struct interface *interface, const struct port_settings *settings)
{
    bool needs_link_local = settings->addresses[FAMILY_IPV6].count > 0;

    for (enum ip_family family = 0; family < FAMILY_COUNT; family++) {
        for (unsigned i = 0; i < settings->addresses[family].count; i++) {
            const struct ip_prefix *prefix = &settings->addresses[family].entries[i];

            interface->addresses[interface->address_count++] = *prefix;
            needs_link_local &= !ip_needs_interface(&prefix->address);
        }
    }
    if (needs_link_local)
        interface->addresses[interface->address_count++] =
            (struct ip_prefix){ip_link_local_from_mac(&interface->mac), 64};
}

static void add_routes(struct interface_table *table, uint8_t place,
                       const struct port_settings *settings)
{
    const struct ip_prefix ipv6_multicast = {ip_from_halves(UINT64_C(0xff) << 56, 0), 8};

    for (unsigned i = 0; i < settings->route_count; i++) {
        struct route_entry route = settings->routes[i];

        route.interface = place;
        interface_table_add_route(table, &route);
    }
    if (settings->addresses[FAMILY_IPV6].count > 0)
        interface_table_add_route(
            table, &(struct route_entry){.prefix = ipv6_multicast, .interface = place});
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        if (!ip_is_any(&settings->gateways[family]))
            interface_table_add_route(
                table,
                &(struct route_entry){{ip_any(family), 0}, settings->gateways[family], place});
}

/* A fixed next hop is a gateway too, but any that was named as one goes first. */
static void add_last_resorts(struct interface_table *table, uint8_t place,
                             const struct port_settings *settings)
{
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        if (table->entries[place].next_hop_fixed && settings->addresses[family].count > 0)
            interface_table_add_route(
                table, &(struct route_entry){.prefix = {ip_any(family), 0}, .interface = place});
}

static int describe(struct interface *interface, unsigned number,
                    const struct port_settings *settings, const struct device *device,
                    struct problem *problem)
{
    problem->port = number;
    if (settings->mtu > interface->mtu)
        return PROBLEM(problem, EINVAL, "mtu", "its device has %u; raise that in [port%u]",
                       interface->mtu, device->index);
    if (settings->mtu)
        interface->mtu = (uint16_t)settings->mtu;
    if (settings->addresses[FAMILY_IPV6].count > 0 && interface->mtu < IPV6_LEAST_MTU)
        return PROBLEM(problem, EINVAL, "ip6_addr", "IPv6 needs an MTU of at least %d, not %u",
                       IPV6_LEAST_MTU, interface->mtu);
    interface->port = (uint8_t)settings->port;
    interface->vlan = (uint16_t)settings->vlan;
    interface->next_hop_mac = settings->next_hop_mac;
    interface->next_hop_fixed = mac_is_station(&settings->next_hop_mac);
    give_name(interface, number, device);
    give_addresses(interface, settings);
    return 0;
}

int interfaces_build(struct shared *shared, const struct config *config,
                     const struct device *devices, const struct interface *links,
                     struct problem *problem)
{
    for (unsigned i = 0; i < config->section_count; i++) {
        const struct port_settings *settings = &config->ports[i];
        struct interface interface = links[settings->port];
        int result = describe(&interface, i, settings, &devices[settings->port], problem);

        if (result < 0)
            return result;
        shared->ports[settings->port].interface = (uint8_t)devices[settings->port].index;
        interface_table_add(&shared->interfaces, &interface);
        groups_join_for_interface(shared->engines[0], (uint8_t)i);
    }
    for (unsigned i = 0; i < config->section_count; i++)
        add_routes(&shared->interfaces, (uint8_t)i, &config->ports[i]);
    for (unsigned i = 0; i < config->section_count; i++)
        add_last_resorts(&shared->interfaces, (uint8_t)i, &config->ports[i]);
    return 0;
}
