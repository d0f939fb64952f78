/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/init/interfaces.h"

#include "poller/engine/instance.h"
#include "wire/ipv6.h"

#include <sys/mman.h>

/* Far above the kernel's, so that an index from if_nametoindex() never names the wrong one. */
enum { FIRST_OWN_INDEX = 1000000 };

static void give_name(struct interface *interface, unsigned number, const struct device *device)
{
    bool is_kernels =
        device->kernel.index > LOOPBACK_INDEX && !interface->vlan && !interface->is_overlay;

    interface->index = (int)(is_kernels ? device->kernel.index : FIRST_OWN_INDEX + number);
    if (is_kernels)
        snprintf(interface->name, sizeof(interface->name), "%s", device->kernel.name);
    else
        config_section_name(number, interface->name);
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
                table, &(struct route_entry){
                           {ip_any(family), 0}, settings->gateways[family], place, false});
}

/* A fixed next hop is a gateway too, but any that was named as one goes first. */
static void add_last_resorts(struct interface_table *table, uint8_t place,
                             const struct port_settings *settings)
{
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++)
        if (table->entries[place].next_hop_fixed && settings->addresses[family].count > 0)
            interface_table_add_route(table, &(struct route_entry){.prefix = {ip_any(family), 0},
                                                                   .interface = place,
                                                                   .is_last_resort = true});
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
    interface->vlan = (uint16_t)settings->vlan;
    interface->next_hop_mac = settings->next_hop_mac;
    interface->next_hop_fixed = mac_is_station(&settings->next_hop_mac);
    give_name(interface, number, device);
    give_addresses(interface, settings);
    return 0;
}

static int add(struct shared *shared, const struct config *config, const struct device *devices,
               struct interface *link, struct problem *problem)
{
    uint8_t place = (uint8_t)shared->interfaces.count;
    unsigned section = config_section_of(config, place);
    int result = describe(link, section, &config->ports[section], &devices[link->port], problem);

    if (result == 0) {
        interface_table_add(&shared->interfaces, link);
        groups_join_for_interface(shared->engines[0], place);
    }
    return result;
}

static int add_ports(struct shared *shared, const struct config *config,
                     const struct device *devices, const struct interface *links,
                     struct problem *problem)
{
    for (unsigned i = 0; i < config->section_count; i++) {
        unsigned port = config->ports[i].port;
        struct interface link = links[port];

        link.port = (uint8_t)port;
        shared->ports[port].interface = (uint8_t)devices[port].index;

        int result = add(shared, config, devices, &link, problem);

        if (result < 0)
            return result;
    }
    for (unsigned i = 0; i < config->section_count; i++) {
        add_routes(&shared->interfaces, (uint8_t)i, &config->ports[i]);
        add_last_resorts(&shared->interfaces, (uint8_t)i, &config->ports[i]);
    }
    return 0;
}

/* The remotes are found by the ports' routes alone, so that no tunnel can run through itself. */
static int lay_tunnels(struct shared *shared, const struct config *config, struct interface *links,
                       struct problem *problem)
{
    int result = 0;

    for (unsigned i = 0; i < config->overlay_count && result == 0; i++) {
        problem->port = FIRST_OVERLAY + i;
        result = tunnel_build(shared, &config->ports[FIRST_OVERLAY + i],
                              (uint8_t)(config->section_count + i), &links[i], problem);
    }
    return result;
}

int interfaces_build(struct shared *shared, const struct config *config,
                     const struct device *devices, const struct interface *links,
                     struct problem *problem)
{
    struct interface overlays[MAX_OVERLAYS];
    int result = add_ports(shared, config, devices, links, problem);

    if (result == 0)
        result = lay_tunnels(shared, config, overlays, problem);
    for (unsigned i = 0; i < config->overlay_count && result == 0; i++)
        result = add(shared, config, devices, &overlays[i], problem);
    for (unsigned i = 0; i < config->overlay_count && result == 0; i++)
        add_routes(&shared->interfaces, (uint8_t)(config->section_count + i),
                   &config->ports[FIRST_OVERLAY + i]);
    return result;
}

int interfaces_check(const struct config *config, const struct device *devices,
                     struct problem *problem)
{
    struct sketch {
        struct shared shared;
        struct engine engine;
        struct device devices[MAX_PORTS];
    } *sketch =
        mmap(NULL, sizeof(*sketch), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct interface links[MAX_PORTS];

    if (sketch == MAP_FAILED)
        return PROBLEM(problem, ENOMEM, NULL, "out of memory");
    for (unsigned i = config->section_count; i-- > 0;) {
        unsigned port = config->ports[i].port;
        unsigned mtu = config->ports[i].mtu ? config->ports[i].mtu : DEFAULT_MTU;

        sketch->devices[port].index = i;
        links[port] = (struct interface){
            .mtu = (uint16_t)(devices && devices[port].mtu ? devices[port].mtu : mtu),
            .is_shared = config->ports[i].is_shared};
    }
    sketch->shared.engines[0] = &sketch->engine;
    sketch->engine.shared = &sketch->shared;
    interface_table_init(&sketch->shared.interfaces);

    int result = interfaces_build(&sketch->shared, config, sketch->devices, links, problem);

    munmap(sketch, sizeof(*sketch));
    return result;
}
