/* SPDX-License-Identifier: BSD-3-Clause */
/* Applying a request's rules to the draft of a session. Faults go to the request. */
#pragma once

#include "apps/common/pfcp.h"
#include "apps/upf/settings.h"
#include "apps/upf/table.h"

struct edit {
    struct session *draft; /* has room for MAX_RULES */
    struct table *table;
    const struct settings *settings;

    /* Results, with a bit for each slot. */
    uint64_t chosen;  /* PDRs whose TEID is ours */
    uint64_t removed; /* with those that have been created again */
    uint64_t queried; /* URRs */

    uint64_t vacant; /* during the edit: removed, but still known by their id */
};

/* An establishment can only create rules. */
void edit_apply(struct edit *edit, struct pfcp_ie request, bool is_establishment);

/* ---- Between edit.c and rules.c ---- */

/* Each reads a Create or an Update element. */
typedef void rule_reader(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new);
rule_reader read_pdr, read_far, read_qer, read_urr;

/* Finds a rule by its id. NULL if there is none. */
struct rule *edit_find(const struct edit *edit, enum rule_kind kind, uint32_t id);

/* Adds a rule. If the session is full, returns NULL with `blamed` as the offending element. */
struct rule *edit_add(struct edit *edit, enum rule_kind kind, uint32_t id, struct pfcp_ie blamed);

void edit_free_places(struct session *draft, uint64_t bits);

void edit_refuse_rule(struct pfcp_ie request, enum rule_kind kind, uint32_t id);
