/* SPDX-License-Identifier: BSD-3-Clause */
/* Applying a request's rules to the draft of a session. Faults go to the request. */
#pragma once

#include "apps/common/pfcp.h"
#include "apps/upf/table.h"

struct edit {
    struct session *draft; /* has room for MAX_RULES, and for as many usages */
    struct table *table;
    const struct settings *settings;
    uint64_t now;

    /* Results, with a bit for each slot. */
    uint64_t chosen_teids[FAMILIES]; /* PDRs whose F-TEID is ours, by the families that it has */
    uint64_t chosen_addresses[FAMILIES]; /* PDRs that have asked for a UE address */
    uint64_t removed;                    /* with those that have been created again */
    uint64_t queried;                    /* URRs */

    /* During the edit. */
    uint64_t vacant; /* removed, but still known by their id */
    uint64_t created;
};

/* An establishment can only create rules. */
void edit_apply(struct edit *edit, struct pfcp_ie request, bool is_establishment);

/* ---- Between edit.c and the readers ---- */

/* Each reads a Create or an Update element. */
typedef void rule_reader(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new);
rule_reader read_pdr, read_far, read_qer, read_urr;

/* Finds a rule by its id. NULL if there is none. */
struct rule *edit_find(const struct edit *edit, enum rule_kind kind, uint32_t id);

/* Adds a rule. If the session is full, returns NULL with `blamed` as the offending element. */
struct rule *edit_add(struct edit *edit, enum rule_kind kind, uint32_t id, struct pfcp_ie blamed);

void edit_free_places(struct session *draft, uint64_t bits);

void edit_refuse_rule(struct pfcp_ie request, enum rule_kind kind, uint32_t id, const char *why);

static inline struct pfcp_ie edit_element(struct pfcp_ie group, uint16_t type, bool is_needed)
{
    return is_needed ? pfcp_need(group, type) : pfcp_find(group, type);
}

/* Limits the session to the pools of the network instance that a group about N6 names. */
void read_instance(struct edit *edit, struct pfcp_ie group);

/* The session's one BAR. */
void read_bar(struct session *draft, struct pfcp_ie request);

/* Removes the framed routes that a PDR has brought. */
void edit_free_routes(struct session *draft, uint32_t pdr_id);

/* Checks the draft as a whole, and works out what follows from its rules. */
void edit_finish(struct edit *edit, struct pfcp_ie request);
