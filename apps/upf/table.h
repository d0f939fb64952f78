/* SPDX-License-Identifier: BSD-3-Clause */
/* All sessions, by SEID, TEID and UE address. It has no lock of its own. */
#pragma once

#include "apps/upf/index.h"
#include "apps/upf/session.h"

struct table {
    struct index by_seid;
    struct index by_teid;
    struct index by_ue4;
    struct index by_ue6;
    uint64_t last_seid;
    uint32_t last_teid;
};

/* Returns an unused TEID, above those that SMFs usually choose. */
uint32_t table_new_teid(struct table *table);

/* Puts a copy of `draft` in the place of `old`, if any, which stays the caller's to free. NULL, and
 * no change, if memory is short. */
struct session *table_put(struct table *table, struct session *old, const struct session *draft);

/* Removes a session. The caller frees it. */
void table_remove(struct table *table, const struct session *session);

/* Frees an empty table. */
void table_release(struct table *table);
