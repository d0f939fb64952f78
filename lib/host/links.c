/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/links.h"

#include "poller/engine/devices.h"

#include <ifaddrs.h>
#include <linux/if_vlan.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

unsigned links_init(struct links *links, const struct shared *shared, const struct device *devices)
{
    unsigned count = 0;

    for (unsigned port = 0; port < shared->port_count; port++) {
        const struct device *device = &devices[port];

        if (!device->xdp && device->driver->io != PORT_IO_PACKET)
            continue;
        links->devices[port] = device;
        links->view.entries[port] =
            (struct kernel_interface){.kind = device->xdp ? LINK_XDP : LINK_PACKET,
                                      .is_shared = device->settings->is_shared,
                                      .slot = (uint8_t)device->index};
        count++;
    }
    links->interfaces = &shared->interfaces;
    return count;
}

static struct ip_address address_in(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ip_read(FAMILY_IPV4, (const char *)address + offsetof(struct sockaddr_in, sin_addr));
    return ip_read(FAMILY_IPV6, (const char *)address + offsetof(struct sockaddr_in6, sin6_addr));
}

static struct ip_prefix prefix_of(const struct ifaddrs *entry)
{
    struct ip_address mask = address_in(entry->ifa_netmask);
    int length = entry->ifa_addr->sa_family == AF_INET
                     ? __builtin_popcount(ip_to_v4(&mask))
                     : __builtin_popcountll(mask.high) + __builtin_popcountll(mask.low);

    return (struct ip_prefix){address_in(entry->ifa_addr), (uint8_t)length};
}

static bool is_ip(const struct ifaddrs *entry)
{
    return entry->ifa_addr && entry->ifa_netmask &&
           (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6);
}

/* The kernel's addresses, on any interface, are exempt from a raw socket's prefix. */
static void reserve_addresses(struct program *program, const struct ifaddrs *all)
{
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        if (is_ip(entry)) {
            struct ip_address address = address_in(entry->ifa_addr);

            program_add_kernel_address(program, &address);
        }
    }
    program_sweep_kernel_addresses(program);
}

/* An IPv4 address may have a label, such as eth0:1. */
static bool is_address_of(const struct ifaddrs *entry, const char *name)
{
    size_t length = strcspn(entry->ifa_name, ":");

    return is_ip(entry) && length == strlen(name) && strncmp(entry->ifa_name, name, length) == 0;
}

/* Zero unless the kernel's interface of that name is a VLAN on the link. */
static unsigned vlan_of(const struct kernel_link *link, const char *name)
{
    struct vlan_ioctl_args parent = {.cmd = GET_VLAN_REALDEV_NAME_CMD};

    snprintf(parent.device1, sizeof(parent.device1), "%.*s", (int)strcspn(name, ":"), name);

    struct vlan_ioctl_args id = parent;

    id.cmd = GET_VLAN_VID_CMD;
    if (ioctl(link->control, SIOCGIFVLAN, &parent) < 0 ||
        ioctl(link->control, SIOCGIFVLAN, &id) < 0)
        return 0;
    return strcmp(parent.u.device2, link->name) == 0 ? (unsigned)id.u.VID : 0;
}

static bool is_on_link(const struct ifaddrs *entry, const struct kernel_link *link, unsigned vlan)
{
    return vlan ? vlan_of(link, entry->ifa_name) == vlan : is_address_of(entry, link->name);
}

static struct kernel_overlap find_overlap(const struct interface *interface,
                                          const struct device *device, const struct ifaddrs *all)
{
    bool is_packet = device && !device->xdp && !interface->is_overlay;
    bool is_xdp = device && device->xdp && !interface->is_overlay && !interface->vlan;
    struct kernel_overlap overlap = {0};

    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        for (unsigned i = 0; is_ip(entry) && i < interface->address_count; i++) {
            struct ip_address address = address_in(entry->ifa_addr);

            if (!ip_equal(&address, &interface->addresses[i].address))
                continue;
            overlap.on_host |= 1U << i;
            if (is_packet && is_on_link(entry, &device->kernel, interface->vlan))
                overlap.on_link |= 1U << i;
            if (!ip_needs_interface(&address) &&
                (is_packet || (is_xdp && is_address_of(entry, device->kernel.name))))
                overlap.shared |= 1U << i;
        }
    }
    overlap.hears = is_packet && mac_equal(&interface->mac, &device->kernel.mac) &&
                    (!interface->vlan || overlap.on_link);
    if (is_packet && !overlap.hears)
        overlap.shared = 0;
    return overlap;
}

void links_read(struct links *links)
{
    struct ifaddrs *all;
    bool has_addresses = getifaddrs(&all) == 0;

    for (unsigned port = 0; port < MAX_PORTS; port++) {
        const struct device *device = links->devices[port];
        struct kernel_interface *link = &links->view.entries[port];

        if (!device)
            continue;
        link->mtu = device->port->attached ? device->mtu : 0;
        link->is_narrowed = device->kernel.mtu > device->mtu && !device->settings->mtu;
        link->leaves_local_peers = (device->port->modes & PORT_GENERIC_XDP) &&
                                   !device->xdp->program.rules->has_packet_sockets;
        if (!has_addresses)
            continue;
        if (device->xdp && !device->settings->is_shared)
            reserve_addresses(&device->xdp->program, all);
        link->address_count = 0;
        for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
            if (link->address_count < MAX_HOST_ADDRESSES &&
                is_address_of(entry, device->kernel.name))
                link->addresses[link->address_count++] = prefix_of(entry);
    }
    if (!has_addresses)
        return;
    for (unsigned i = 0; i < links->interfaces->count; i++) {
        const struct interface *interface = &links->interfaces->entries[i];

        links->view.overlaps[i] = find_overlap(interface, links->devices[interface->port], all);
    }
    freeifaddrs(all);
}

void links_apply(const struct links *links, struct shared *shared)
{
    for (unsigned i = 0; i < shared->interfaces.count; i++)
        shared->interfaces.entries[i].kernel = links->view.overlaps[i];
    for (unsigned port = 0; port < shared->port_count; port++) {
        const struct kernel_interface *link = &links->view.entries[port];
        const struct device *device = links->devices[port];

        if (!device || !device->xdp)
            continue;
        steering_set_mtu(&shared->ports[port], device->kernel.mtu);
        steering_set_addresses(shared, port, link->addresses, link->address_count);
    }
}
