/* SPDX-License-Identifier: BSD-3-Clause */
/* Multicast groups: which sockets have joined, and from which sources. Under the engine's lock. */
#pragma once

#include "poller/base/limits.h"
#include "wire/membership.h"

#include <sys/queue.h>

enum { MAX_GROUPS = 512, MAX_GROUP_SOURCES = 64, GROUP_BUCKETS = 256 };

/* Zero is a filter that lets nothing in: that of a socket that has not joined. */
struct source_filter {
    bool excludes; /* all but the sources, rather than only those */
    unsigned count;
    struct ip_address sources[MAX_GROUP_SOURCES];
};

/* One socket's, in one group. */
struct membership {
    LIST_ENTRY(membership) in_group;
    LIST_ENTRY(membership) in_sock;
    struct group *group;
    bool has_had_sources; /* then Linux no longer lets the filter's mode change */
    struct source_filter filter;
};

LIST_HEAD(membership_list, membership);

/* One address on one interface. It stays until its last report has gone. */
struct group {
    LIST_ENTRY(group) in_bucket;
    struct membership_list members;
    struct ip_address address; /* unspecified in an unused entry */
    uint8_t interface;
    bool is_ours;                /* the interface itself listens */
    struct source_filter filter; /* all members' together (RFC 3376, section 3.2) */

    /* For reports.c. A time is zero if nothing is due. */
    struct source_filter before; /* the last change */
    uint64_t repeat_at;
    uint64_t answer_at;
};

/* When an interface last had a query of each older version of IGMP or MLD. Zero if never. */
struct old_querier {
    uint64_t heard_at[MEMBERSHIP_VERSION];
};

struct group_table {
    LIST_HEAD(, group) buckets[GROUP_BUCKETS];
    unsigned high_water; /* no entry from here on has ever been used */
    struct old_querier queriers[MAX_INTERFACES][FAMILY_COUNT];
    struct group entries[MAX_GROUPS];
};

/* The source's place in the list, or -ENOENT. */
int filter_find(const struct source_filter *filter, const struct ip_address *source);

static inline bool filter_admits(const struct source_filter *filter,
                                 const struct ip_address *source)
{
    return (filter_find(filter, source) >= 0) != filter->excludes;
}

static inline bool filter_admits_any(const struct source_filter *filter)
{
    return filter->excludes || filter->count > 0;
}

/* Every interface is in these, and reports neither. */
bool group_is_all_hosts(const struct ip_address *address);

struct group *groups_find(const struct group_table *table, uint8_t interface,
                          const struct ip_address *address);

/* NULL if the table is full. */
struct group *groups_find_or_add(struct group_table *table, uint8_t interface,
                                 const struct ip_address *address);

/* Whether the interface takes this multicast datagram. */
bool groups_admit(const struct group_table *table, uint8_t interface,
                  const struct ip_address *address, const struct ip_address *source);

/* Adds a zeroed membership, which admits nothing yet. 0, or -ENOBUFS if the table is full. */
int groups_add_member(struct group_table *table, struct membership *membership, uint8_t interface,
                      const struct ip_address *address);

/* Frees the entry if nobody is in the group, and no report about it is due. */
void groups_free_if_unused(struct group *group);
