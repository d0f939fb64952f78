/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/host/links.h"

#include "poller/port/kernel.h"
#include "poller/port/xdp/steering.h"
#include "poller/port/xdp/xdp.h"

#include <ifaddrs.h>

bool links_init(struct links *links, const struct shared *shared, const struct device *devices)
{
    bool any = false;

    for (unsigned port = 0; port < shared->port_count; port++) {
        links->entries[port].device = devices[port].xdp ? &devices[port] : NULL;
        any |= devices[port].xdp != NULL;
    }
    return any;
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

/* A raw socket's prefix must leave them to the kernel, whichever interface has them. */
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

void links_read(struct links *links)
{
    struct ifaddrs *all;
    bool has_addresses = getifaddrs(&all) == 0;

    for (struct kernel_interface *link = links->entries; link < links->entries + MAX_PORTS;
         link++) {
        if (!link->device)
            continue;
        link->mac = kernel_link_mac(&link->device->kernel);
        link->mtu = kernel_link_mtu(&link->device->kernel);
        if (!has_addresses)
            continue;
        if (!link->device->settings->is_shared)
            reserve_addresses(&link->device->xdp->program, all);
        link->address_count = 0;
        for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
            if (link->address_count < MAX_HOST_ADDRESSES &&
                is_address_of(entry, link->device->kernel.name))
                link->addresses[link->address_count++] = prefix_of(entry);
    }
    if (has_addresses)
        freeifaddrs(all);
}

void links_apply(const struct links *links, struct shared *shared)
{
    for (unsigned port = 0; port < shared->port_count; port++) {
        const struct kernel_interface *link = &links->entries[port];

        if (!link->device)
            continue;
        if (link->device->settings->is_shared)
            shared->interfaces.entries[link->device->index].mac = link->mac;
        steering_set_mtu(&shared->ports[port], link->device->kernel.mtu, link->mtu);
        steering_set_addresses(shared, port, link->addresses, link->address_count);
    }
}

enum destination_kind links_classify(const struct links *links, const struct ip_address *address,
                                     int *place)
{
    for (const struct kernel_interface *link = links->entries; link < links->entries + MAX_PORTS;
         link++) {
        for (unsigned i = 0; i < link->address_count && link->device->settings->is_shared; i++) {
            bool is_local = ip_equal(&link->addresses[i].address, address);

            if (!is_local && !prefix_is_broadcast(&link->addresses[i], address))
                continue;
            if (place)
                *place = (int)link->device->index;
            return is_local ? DESTINATION_LOCAL : DESTINATION_BROADCAST;
        }
    }
    return DESTINATION_REMOTE;
}
