/* SPDX-License-Identifier: BSD-3-Clause */
/* What the [portN] and [vxlanN] sections must satisfy, each as a whole and all together. */
#include "lib/config/config.h"

#include "wire/ipv6.h"

static const char *const address_keys[FAMILY_COUNT] = {"ip_addr", "ip6_addr"};
static const char *const gateway_keys[FAMILY_COUNT] = {"gateway", "gateway6"};

static unsigned count_address(const struct port_settings *port, const struct ip_address *address)
{
    const struct address_list *list = &port->addresses[ip_family_of(address)];
    unsigned count = 0;

    for (unsigned i = 0; i < list->count; i++)
        count += ip_equal(&list->entries[i].address, address);
    return count;
}

static bool is_neighbour(const struct port_settings *port, const struct ip_address *address)
{
    const struct address_list *list = &port->addresses[ip_family_of(address)];
    bool on_link = list->count > 0 && ip_needs_interface(address);

    for (unsigned i = 0; i < list->count; i++)
        on_link |= prefix_contains(&list->entries[i], address) &&
                   !prefix_is_broadcast(&list->entries[i], address);
    return on_link && count_address(port, address) == 0;
}

static int check_gateway(const struct port_settings *port, enum ip_family family,
                         struct problem *problem)
{
    const struct address_list *list = &port->addresses[family];

    if (ip_is_any(&port->gateways[family]))
        return 0;
    if (list->count == 0)
        return PROBLEM(problem, EINVAL, gateway_keys[family], "it needs an %s in this section",
                       address_keys[family]);
    for (unsigned i = 0; i < list->count; i++)
        if (list->entries[i].length == 0)
            return PROBLEM(problem, EINVAL, gateway_keys[family],
                           "it would never be used, since %s puts every destination on the link; "
                           "give %s a prefix length, such as /%d",
                           address_keys[family], address_keys[family],
                           family == FAMILY_IPV4 ? 24 : 64);
    if (!is_neighbour(port, &port->gateways[family]))
        return PROBLEM(problem, EINVAL, gateway_keys[family],
                       "choose another host within %s's subnet", address_keys[family]);
    return 0;
}

static int check_routes(const struct port_settings *port, struct problem *problem)
{
    for (unsigned i = 0; i < port->route_count; i++) {
        const struct route_entry *route = &port->routes[i];
        enum ip_family family = ip_family_of(&route->prefix.address);

        if (port->addresses[family].count == 0)
            return PROBLEM(problem, EINVAL, "route", "route %u needs an %s in this section", i + 1,
                           address_keys[family]);
        if (!ip_is_any(&route->gateway) && !is_neighbour(port, &route->gateway))
            return PROBLEM(problem, EINVAL, "route",
                           "as the gateway of route %u, choose another host within %s's subnet",
                           i + 1, address_keys[family]);
    }
    return 0;
}

static int check_addresses(const struct config *config, unsigned index, enum ip_family family,
                           struct problem *problem)
{
    const struct address_list *list = &config->ports[index].addresses[family];
    char name[IF_NAMESIZE];

    for (unsigned i = 0; i < list->count; i++) {
        const struct ip_address *address = &list->entries[i].address;

        if (count_address(&config->ports[index], address) > 1)
            return PROBLEM(problem, EINVAL, address_keys[family], "give each address once");
        for (unsigned other = 0; other < index && !ip_needs_interface(address); other++)
            if (count_address(&config->ports[other], address) > 0)
                return PROBLEM(problem, EINVAL, address_keys[family],
                               "[%s] has it too; choose another", config_section_name(other, name));
    }
    return check_gateway(&config->ports[index], family, problem);
}

static int assign_port(struct config *config, unsigned index, struct problem *problem)
{
    struct port_settings *port = &config->ports[index];
    unsigned first = index;

    if (config->section_count > 1 && !port->device[0])
        return PROBLEM(problem, EINVAL, "device", "with several ports, name the device of each");
    for (unsigned other = index; other-- > 0;) {
        if (strcmp(config->ports[other].device, port->device) != 0)
            continue;
        if (config->ports[other].vlan == port->vlan)
            return PROBLEM(problem, EINVAL, "device",
                           "[port%u] has it too; choose another, or give each a vlan of its own",
                           other);
        first = other;
    }
    if (first == index && config->port_count == MAX_PORTS)
        return PROBLEM(problem, EINVAL, "device", "an instance has at most %d devices", MAX_PORTS);
    if (first != index && mac_is_station(&port->mac) &&
        !mac_equal(&port->mac, &config->ports[first].mac))
        return PROBLEM(problem, EINVAL, "mac_addr", "a device has one; set it in [port%u]", first);
    if (port->host_policy != HOST_POLICY_UNSET &&
        port->host_policy != config->ports[first].host_policy)
        return PROBLEM(problem, EINVAL, "host_policy", "a device has one; set it in [port%u]",
                       first);
    if (port->zero_copy != ZERO_COPY_AUTO && port->zero_copy != config->ports[first].zero_copy)
        return PROBLEM(problem, EINVAL, "zero_copy", "a device has one; set it in [port%u]", first);
    port->port = first == index ? config->port_count++ : config->ports[first].port;
    config->ports[first].has_vlans |= port->vlan != 0;
    return 0;
}

/* An address without a prefix length has no subnet. */
static bool is_in_a_subnet(const struct port_settings *port, const struct ip_address *address)
{
    const struct address_list *list = &port->addresses[ip_family_of(address)];

    for (unsigned i = 0; i < list->count; i++)
        if (list->entries[i].length > 0 && !ip_needs_interface(address) &&
            prefix_contains(&list->entries[i], address))
            return true;
    return count_address(port, address) > 0;
}

static int check_overlay(const struct config *config, unsigned index, struct problem *problem)
{
    const struct overlay_settings *overlay = &config->ports[index].overlay;

    if (!overlay->has_vni)
        return PROBLEM(problem, EINVAL, "vni", "add a line such as \"vni = 42\"");
    if (overlay->remote_count == 0)
        return PROBLEM(problem, EINVAL, "remote", "add a line such as \"remote = 192.0.2.2\"");
    for (unsigned i = 0; i < overlay->remote_count; i++)
        for (unsigned earlier = 0; earlier < i; earlier++)
            if (ip_equal(&overlay->remotes[i], &overlay->remotes[earlier]))
                return PROBLEM(problem, EINVAL, "remote", "give each address once");
    for (unsigned i = 0; i < overlay->remote_count; i++)
        if (is_in_a_subnet(&config->ports[index], &overlay->remotes[i]))
            return PROBLEM(problem, EINVAL, "remote",
                           "it lies in the overlay's own subnet; give the remote's address on a "
                           "[portN], and the overlay a subnet of its own");
    for (unsigned other = FIRST_OVERLAY; other < index; other++)
        if (config->ports[other].overlay.vni == overlay->vni &&
            overlay_udp_port(&config->ports[other].overlay) == overlay_udp_port(overlay))
            return PROBLEM(problem, EINVAL, "vni",
                           "[vxlan%u] has it too; list all of a VNI's remotes in one section",
                           other - FIRST_OVERLAY);
    return 0;
}

static int check_shared(const struct config *config, unsigned index, struct problem *problem)
{
    const struct port_settings *port = &config->ports[index];
    const char *key = port->vlan                                 ? "vlan"
                      : mac_is_station(&port->mac)               ? "mac_addr"
                      : mac_is_station(&port->next_hop_mac)      ? "fixed next hop"
                      : !ip_is_any(&port->gateways[FAMILY_IPV4]) ? "gateway"
                      : !ip_is_any(&port->gateways[FAMILY_IPV6]) ? "gateway6"
                      : port->route_count > 0                    ? "route"
                                                                 : NULL;

    if (key)
        return PROBLEM(problem, EINVAL, "ip_addr",
                       "it then shares the kernel's addresses, routes and neighbours; remove its "
                       "%s, or add an ip_addr",
                       key);
    for (unsigned other = 0; other < config->section_count; other++)
        if (other != index && strcmp(config->ports[other].device, port->device) == 0)
            return PROBLEM(problem, EINVAL, "device",
                           "[port%u] has it too; then give both an ip_addr", other);
    return 0;
}

static int check_port(struct config *config, unsigned index, struct problem *problem)
{
    struct port_settings *port = &config->ports[index];
    bool has_address = port->addresses[FAMILY_IPV4].count + port->addresses[FAMILY_IPV6].count > 0;

    problem->port = index;
    port->is_shared = !has_address && device_can_share(port->device);
    port->guards_host_traffic = port->is_shared || config->group[0];
    if (port->is_shared && check_shared(config, index, problem) < 0)
        return -EINVAL;
    if (!has_address && !port->is_shared)
        return PROBLEM(problem, EINVAL, "ip_addr", "add a line such as \"ip_addr = %s/24\"%s",
                       index < FIRST_OVERLAY ? "192.0.2.1" : "10.0.0.1",
                       config_interface_count(config) > 1
                           ? "; sections are numbered from 0, without gaps"
                           : "");

    int result = index < FIRST_OVERLAY ? assign_port(config, index, problem)
                                       : check_overlay(config, index, problem);

    for (enum ip_family family = 0; family < FAMILY_COUNT && result == 0; family++)
        result = check_addresses(config, index, family, problem);
    return result < 0 ? result : check_routes(port, problem);
}

/* An engine sends on every port, so all have as many queues. */
static int check_queues(struct config *config, struct problem *problem)
{
    for (unsigned i = 0; i < config->section_count; i++) {
        unsigned queues = config->ports[i].queues;

        problem->port = i;
        if (queues && config->queues && queues != config->queues)
            return PROBLEM(problem, EINVAL, "queues",
                           "an earlier section has %u; all ports have the same number",
                           config->queues);
        config->queues = queues ? queues : config->queues;
    }
    config->queues = RTE_MAX(config->queues, 1U);
    for (unsigned i = 0; i < config->section_count; i++)
        config->ports[i].queues = config->queues;
    return 0;
}

int config_check_ports(struct config *config, struct problem *problem)
{
    int result = check_queues(config, problem);

    for (unsigned i = 0; i < config_interface_count(config) && result == 0; i++)
        result = check_port(config, config_section_of(config, i), problem);
    return result;
}
