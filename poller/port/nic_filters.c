/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/port/nic_filters.h"

#include "poller/base/dpdk.h"
#include "poller/port/device.h"

static void add_group(struct multicast_list *list, const struct ip_address *group)
{
    struct mac_address mac = mac_from_multicast(group);

    for (unsigned i = 0; i < list->count; i++)
        if (memcmp(&list->addresses[i], &mac, sizeof(mac)) == 0)
            return;
    memcpy(&list->addresses[list->count++], &mac, sizeof(mac));
}

static bool is_on_port(const struct interface_table *interfaces, unsigned place, unsigned port)
{
    return place < interfaces->count && interfaces->entries[place].port == port &&
           !interfaces->entries[place].is_overlay;
}

/* Neighbour discovery's come first, for a device that has room for only some. */
void nic_filters_list(const struct interface_table *interfaces, const struct group_table *groups,
                      unsigned port, struct multicast_list *list)
{
    struct ip_address all_hosts = ip_from_v4(htonl(INADDR_ALLHOSTS_GROUP));
    struct ip_address all_nodes = IPV6_ALL_NODES;

    list->count = 0;
    add_group(list, &all_hosts);
    add_group(list, &all_nodes);
    for (int is_ours = 1; is_ours >= 0; is_ours--)
        for (const struct group *group = groups->entries;
             group < groups->entries + RTE_MIN(groups->high_water, (unsigned)MAX_GROUPS); group++)
            if (group->is_ours == is_ours && filter_admits_any(&group->filter) &&
                is_on_port(interfaces, group->interface, port))
                add_group(list, &group->address);
}

static void add_vlans(const struct device *device, const struct interface_table *interfaces)
{
    for (unsigned i = 0; i < interfaces->count; i++) {
        uint16_t vlan = interfaces->entries[i].vlan;
        int result = vlan && is_on_port(interfaces, i, device->port->number)
                         ? dpdk.rte_eth_dev_vlan_filter(device->port->id, vlan, 1)
                         : 0;

        /* These two: it filters no VLANs. */
        if (result < 0 && result != -ENOSYS && result != -ENOTSUP)
            log_warning("port%u's device does not take VLAN %u (%s); if it is a virtual function, "
                        "allow that on its physical one",
                        device->index, vlan, strerror(-result));
    }
}

void nic_filters_apply(struct device *device, const struct interface_table *interfaces,
                       struct multicast_list *wanted)
{
    struct nic_filters *told = &device->nic.filters;
    unsigned count = wanted->count;
    int result;

    if (!told->has_vlans)
        add_vlans(device, interfaces);
    told->has_vlans = true;
    if (count == told->multicast.count &&
        memcmp(wanted->addresses, told->multicast.addresses, count * RTE_ETHER_ADDR_LEN) == 0)
        return;
    told->multicast = *wanted;
    while ((result = dpdk.rte_eth_dev_set_mc_addr_list(device->port->id, wanted->addresses,
                                                       count)) < 0 &&
           result != -ENOTSUP && count > 1)
        count = count * 3 / 4;
    if (count < wanted->count)
        log_warning("port%u's device lists only %u of %u multicast addresses; if it is a virtual "
                    "function, it needs \"trust on\" for the others",
                    device->index, result < 0 ? 0 : count, wanted->count);
}
