/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/table.h"

#include <stdlib.h>

uint32_t table_new_teid(struct table *table)
{
    /* An odd step visits each number once before any comes again. */
    const uint32_t step = 0x2545f491;

    do
        table->last_teid = (table->last_teid + step) | UINT32_C(1) << 31;
    while (index_find(&table->by_teid, table->last_teid));
    return table->last_teid;
}

static void point_keys(struct table *table, const struct session *keys, struct session *to)
{
    const struct rule *rule;

    index_set(&table->by_seid, keys->seid, to);
    EACH_RULE (rule, keys, keys->tunnel_pdrs)
        index_set(&table->by_teid, rule->pdr.teid, to);
    if (keys->is_on_n6 && keys->ue4)
        index_set(&table->by_ue4, keys->ue4, to);
    if (keys->is_on_n6 && keys->ue6)
        index_set(&table->by_ue6, keys->ue6, to);
}

struct session *table_put(struct table *table, struct session *old, const struct session *draft)
{
    bool has_room = index_reserve(&table->by_seid, 1) &&
                    index_reserve(&table->by_teid, MAX_RULES) && index_reserve(&table->by_ue4, 1) &&
                    index_reserve(&table->by_ue6, 1);
    struct session *session = has_room ? malloc(session_size(draft->rule_count)) : NULL;

    if (!session)
        return NULL;
    memcpy(session, draft, session_size(draft->rule_count));
    if (old)
        table_remove(table, old);
    else
        session->seid = ++table->last_seid;
    point_keys(table, session, session);
    return session;
}

void table_remove(struct table *table, const struct session *session)
{
    point_keys(table, session, NULL);
}

void table_release(struct table *table)
{
    free(table->by_seid.entries);
    free(table->by_teid.entries);
    free(table->by_ue4.entries);
    free(table->by_ue6.entries);
}
