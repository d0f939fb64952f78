/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/shm/groups.h"

#include "poller/base/compiler.h"

#include <errno.h>
#include <rte_common.h>

int filter_find(const struct source_filter *filter, const struct ip_address *source)
{
    for (unsigned i = 0; i < filter->count; i++)
        if (ip_equal(&filter->sources[i], source))
            return (int)i;
    return -ENOENT;
}

bool group_is_all_hosts(const struct ip_address *address)
{
    struct ip_address all_nodes = IPV6_ALL_NODES;
    struct ip_address on_interface = ip_from_halves(UINT64_C(0xff01) << 48, 1);

    if (ip_is_v4(address))
        return ip_to_v4(address) == htonl(INADDR_ALLHOSTS_GROUP);
    return ip_equal(address, &all_nodes) || ip_equal(address, &on_interface);
}

static unsigned bucket_of(const struct ip_address *address)
{
    return ip_hash(address, 0) % GROUP_BUCKETS;
}

struct group *groups_find(const struct group_table *table, uint8_t interface,
                          const struct ip_address *address)
{
    struct group *group;

    LIST_FOREACH (group, &table->buckets[bucket_of(address)], in_bucket)
        if (group->interface == interface && ip_equal(&group->address, address))
            break;
    return group;
}

NOINLINE bool groups_admit(const struct group_table *table, uint8_t interface,
                           const struct ip_address *address, const struct ip_address *source)
{
    const struct group *group = groups_find(table, interface, address);

    return (group && filter_admits(&group->filter, source)) || group_is_all_hosts(address);
}

struct group *groups_find_or_add(struct group_table *table, uint8_t interface,
                                 const struct ip_address *address)
{
    struct group *group = groups_find(table, interface, address);

    for (unsigned i = 0; i < MAX_GROUPS && !group; i++) {
        if (ip_is_any(&table->entries[i].address)) {
            group = &table->entries[i];
            *group = (struct group){.address = *address, .interface = interface};
            LIST_INSERT_HEAD(&table->buckets[bucket_of(address)], group, in_bucket);
            table->high_water = RTE_MAX(table->high_water, i + 1);
        }
    }
    return group;
}

void groups_free_if_unused(struct group *group)
{
    if (LIST_EMPTY(&group->members) && !group->is_ours && !group->repeat_at) {
        LIST_REMOVE(group, in_bucket);
        group->address = ip_any(FAMILY_IPV6);
        group->answer_at = 0;
    }
}

int groups_add_member(struct group_table *table, struct membership *membership, uint8_t interface,
                      const struct ip_address *address)
{
    membership->group = groups_find_or_add(table, interface, address);
    if (!membership->group)
        return -ENOBUFS;
    LIST_INSERT_HEAD(&membership->group->members, membership, in_group);
    return 0;
}
