/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk_if_nametoindex() and udpdk_if_indextoname(). */
#include "lib/socket/interface_names.h"

#include "lib/fd/call.h"

#include <udpdk/udpdk.h>

unsigned int udpdk_if_nametoindex(const char *ifname)
{
    struct call call;

    if (!call_begin_on_instance(&call))
        return 0;

    int result = !ifname       ? -EFAULT
                 : call.shared ? interface_by_name(&call.shared->interfaces, ifname)
                               : -ENETDOWN;

    if (result >= 0)
        result = call.shared->interfaces.entries[result].index;
    return call_end(&call, result) < 0 ? 0 : (unsigned)result;
}

char *udpdk_if_indextoname(unsigned int ifindex, char *ifname)
{
    struct call call;

    if (!call_begin_on_instance(&call))
        return NULL;

    int result = !ifname       ? -EFAULT
                 : call.shared ? interface_by_index(&call.shared->interfaces, (int)ifindex)
                               : -ENETDOWN;

    if (result >= 0)
        snprintf(ifname, IF_NAMESIZE, "%s", call.shared->interfaces.entries[result].name);
    return call_end(&call, result == -ENODEV ? -ENXIO : result) < 0 ? NULL : ifname;
}

unsigned interface_addresses(const struct interface *interface,
                             struct ip_prefix addresses[MAX_HOST_ADDRESSES])
{
    addresses[0].address = ip_any(FAMILY_IPV4);
    if (interface->is_shared)
        return host_addresses(interface->port, addresses);
    memcpy(addresses, interface->addresses, sizeof(interface->addresses));
    return interface->address_count;
}

static int list_addresses(const struct interface_table *table, struct udpdk_if_address *out,
                          unsigned room)
{
    unsigned found = 0;

    for (const struct interface *interface = table->entries;
         interface < table->entries + table->count; interface++) {
        struct ip_prefix prefixes[MAX_HOST_ADDRESSES];
        unsigned count = interface_addresses(interface, prefixes);

        for (unsigned i = 0; i < count && found + i < room; i++) {
            out[found + i] = (struct udpdk_if_address){.prefix_length = prefixes[i].length,
                                                       .ifindex = (unsigned)interface->index,
                                                       .mtu = interface->mtu,
                                                       .is_shared = interface->is_shared};
            memcpy(&out[found + i].address, &prefixes[i].address, sizeof(out->address));
        }
        found += count;
    }
    return (int)found;
}

int udpdk_if_addresses(struct udpdk_if_address *addresses, unsigned int count)
{
    struct call call;

    if (!addresses && count > 0)
        return (int)public_result(-EFAULT);
    if (!call_begin_on_instance(&call))
        return -1;
    return (int)call_end(&call, call.shared
                                    ? list_addresses(&call.shared->interfaces, addresses, count)
                                    : -ENETDOWN);
}
