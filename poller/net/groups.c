/* SPDX-License-Identifier: BSD-3-Clause */
#include "poller/net/groups.h"

#include "poller/net/reports.h"

static bool anybody_admits(const struct group *group, const struct ip_address *source)
{
    const struct membership *member;

    LIST_FOREACH (member, &group->members, in_group)
        if (filter_admits(&member->filter, source))
            return true;
    return group->is_ours;
}

/* -ENOBUFS if the result has too many sources. It then admits all, which loses nobody a datagram.
 */
static int merge_filters(const struct group *group, struct source_filter *merged)
{
    const struct membership *member;

    *merged = (struct source_filter){.excludes = group->is_ours};
    LIST_FOREACH (member, &group->members, in_group)
        merged->excludes |= member->filter.excludes;
    LIST_FOREACH (member, &group->members, in_group) {
        for (unsigned i = 0; i < member->filter.count; i++) {
            const struct ip_address *source = &member->filter.sources[i];

            if (anybody_admits(group, source) == filter_admits(merged, source))
                continue;
            if (merged->count == MAX_GROUP_SOURCES) {
                *merged = (struct source_filter){.excludes = true};
                return -ENOBUFS;
            }
            merged->sources[merged->count++] = *source;
        }
    }
    return 0;
}

void groups_join_for_interface(struct engine *engine, uint8_t interface)
{
    const struct interface *link = &engine->shared->interfaces.entries[interface];

    for (unsigned i = 0; i < link->address_count; i++) {
        if (ip_is_v4(&link->addresses[i].address))
            continue;

        struct ip_address address = ip_solicited_node(&link->addresses[i].address);
        struct group *group = groups_find_or_add(&engine->shared->groups, interface, &address);

        group->is_ours = true;
        merge_filters(group, &group->filter);
    }
}

int groups_set_filter(struct engine *engine, struct membership *membership,
                      const struct source_filter *filter)
{
    struct source_filter old = membership->filter;
    struct source_filter merged;

    membership->filter = *filter;
    if (merge_filters(membership->group, &merged) < 0 && filter->count > old.count) {
        membership->filter = old;
        return -ENOBUFS;
    }
    reports_change(engine, membership->group, &merged);
    return 0;
}

void groups_remove_member(struct engine *engine, struct membership *membership)
{
    struct source_filter merged;

    LIST_REMOVE(membership, in_group);
    merge_filters(membership->group, &merged);
    reports_change(engine, membership->group, &merged);
    groups_free_if_unused(membership->group);
}
