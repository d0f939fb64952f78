/* SPDX-License-Identifier: BSD-3-Clause */
/* All sessions, by SEID, TEID, address and tunnel. It has no lock of its own. */
#pragma once

#include "apps/upf/paths.h"
#include "apps/upf/settings.h"
#include "apps/upf/timers.h"

struct table {
    struct index by_seid;
    struct index by_teid;
    struct index by_ue[FAMILIES];     /* by an IPv4 address, or a /64 */
    struct index by_route[FAMILIES];  /* by a shorter prefix */
    uint64_t route_lengths[FAMILIES]; /* a bit for each that has been in use */
    struct index by_tunnel;           /* of a FAR. Of several sessions with one, the latest. */
    struct index paths;
    struct timers timers;
    uint64_t restoring_until; /* an unknown TEID may be that of a session from before a restart */
    uint64_t last_seid;
    uint32_t last_teid;
    uint64_t last_offsets[MAX_POOLS]; /* of the addresses that have been chosen */
};

/* Returns an unused TEID, above those that SMFs usually choose. */
uint32_t table_new_teid(struct table *table);

/* The key in `by_ue`. */
static inline uint64_t table_ue_key(int family, const void *address)
{
    in_addr_t v4;
    uint64_t v6;

    if (family == AF_INET) {
        memcpy(&v4, address, sizeof(v4));
        return v4;
    }
    memcpy(&v6, address, sizeof(v6));
    return v6;
}

/* These return NULL if there is none. The first takes the longest prefix, and the second only that.
 */
struct session *table_find_address(const struct table *table, int family, const void *address);
struct session *table_find_route(const struct table *table, const struct prefix *route);
struct session *table_find_tunnel(const struct table *table, const struct tunnel *tunnel);

/*
 * Puts a copy of `draft` in the place of `old`, if any, which stays the caller's to free. The copy
 * has no timer. NULL, and no change, if memory is short.
 */
struct session *table_put(struct table *table, struct session *old, const struct session *draft);

/* Removes a session. The caller frees it. */
void table_remove(struct table *table, struct session *session);

/* Frees an empty table. */
void table_release(struct table *table);
