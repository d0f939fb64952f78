/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/edit.h"

/* A PDR names the others, so it comes last. */
static const struct kind {
    enum rule_kind kind;
    uint16_t create, update, remove, id;
    size_t id_size;
    rule_reader *read;
} kinds[] = {
    {RULE_FAR, IE_CREATE_FAR, IE_UPDATE_FAR, IE_REMOVE_FAR, IE_FAR_ID, 4, read_far},
    {RULE_QER, IE_CREATE_QER, IE_UPDATE_QER, IE_REMOVE_QER, IE_QER_ID, 4, read_qer},
    {RULE_URR, IE_CREATE_URR, IE_UPDATE_URR, IE_REMOVE_URR, IE_URR_ID, 4, read_urr},
    {RULE_PDR, IE_CREATE_PDR, IE_UPDATE_PDR, IE_REMOVE_PDR, IE_PDR_ID, 2, read_pdr},
};

void edit_refuse_rule(struct pfcp_ie request, enum rule_kind kind, uint32_t id, const char *why)
{
    if (!request.fault->cause)
        *request.fault = (struct pfcp_fault){CAUSE_RULE_FAILURE, 0, kind, id, why};
}

static struct rule *find_among(struct session *draft, uint64_t bits, enum rule_kind kind,
                               uint32_t id)
{
    for (struct rule *rule = draft->rules; rule < draft->rules + draft->rule_count; rule++)
        if (rule->kind == kind && rule->id == id && (bits & rule_bit(draft, rule)))
            return rule;
    return NULL;
}

struct rule *edit_find(const struct edit *edit, enum rule_kind kind, uint32_t id)
{
    return find_among(edit->draft, ~edit->vacant, kind, id);
}

struct rule *edit_add(struct edit *edit, enum rule_kind kind, uint32_t id, struct pfcp_ie blamed)
{
    struct session *draft = edit->draft;
    /* A rule that is removed and created again keeps its slot, so PDRs still refer to it. */
    struct rule *rule = find_among(draft, edit->vacant, kind, id);

    if (!rule)
        rule = find_among(draft, UINT64_MAX, RULE_NONE, 0);
    if (!rule && draft->rule_count == MAX_RULES) {
        pfcp_refuse(blamed, CAUSE_NO_RESOURCES);
        return NULL;
    }
    rule = rule ? rule : &draft->rules[draft->rule_count++];
    edit->vacant &= ~rule_bit(draft, rule);
    memset(rule, 0, sizeof(*rule));
    rule->id = id;
    rule->kind = kind;
    return rule;
}

void edit_free_places(struct session *draft, uint64_t bits)
{
    struct rule *rule;

    EACH_RULE (rule, draft, bits)
        *rule = (struct rule){.kind = RULE_NONE};
}

void edit_free_routes(struct session *draft, uint32_t pdr_id)
{
    for (struct rule *rule; (rule = find_among(draft, UINT64_MAX, RULE_ROUTE, pdr_id)) != NULL;)
        *rule = (struct rule){.kind = RULE_NONE};
}

static void remove_rule(struct edit *edit, struct rule *rule)
{
    edit->removed |= rule_bit(edit->draft, rule);
    edit->vacant |= rule_bit(edit->draft, rule);
    if (rule->kind == RULE_PDR) {
        edit_free_places(edit->draft, rule->pdr.filters);
        edit_free_routes(edit->draft, rule->id);
    }
}

/* OAI's SMF creates a rule again in order to change it. A URR then goes on measuring. */
static void create_rule(struct edit *edit, const struct kind *kind, uint32_t id,
                        struct pfcp_ie group)
{
    struct rule *rule = edit_find(edit, kind->kind, id);
    bool is_new = !rule || kind->kind != RULE_URR;

    if (rule && (edit->created & rule_bit(edit->draft, rule))) {
        edit_refuse_rule(group, kind->kind, id, "the request creates it twice");
        return;
    }
    if (rule && is_new)
        remove_rule(edit, rule);
    if (is_new && !(rule = edit_add(edit, kind->kind, id, group)))
        return;
    edit->created |= rule_bit(edit->draft, rule);
    kind->read(edit, rule, group, is_new);
}

/* Carries out each element of `type`, which is one of the kind's three or a query. */
static void apply_each(struct edit *edit, struct pfcp_ie request, const struct kind *kind,
                       uint16_t type)
{
    for (struct pfcp_ie group; !request.fault->cause && pfcp_next(&request, type, &group);) {
        uint32_t id = (uint32_t)pfcp_number(pfcp_need(group, kind->id), kind->id_size);
        struct rule *rule = edit_find(edit, kind->kind, id);

        if (type == kind->create)
            create_rule(edit, kind, id, group);
        else if (!rule)
            edit_refuse_rule(request, kind->kind, id, "the session has no such rule");
        else if (type == kind->update)
            kind->read(edit, rule, group, false);
        else if (type == kind->remove)
            remove_rule(edit, rule);
        else
            edit->queried |= rule_bit(edit->draft, rule);
    }
}

void edit_apply(struct edit *edit, struct pfcp_ie request, bool is_establishment)
{
    static const uint16_t unsupported[] = {IE_INACTIVITY_TIMER,
                                           IE_CREATE_TRAFFIC_ENDPOINT,
                                           IE_TRACE,
                                           IE_CREATE_MAR,
                                           IE_CREATE_BRIDGE,
                                           IE_CREATE_SRR,
                                           IE_ATSSS_CONTROL,
                                           IE_L2TP_TUNNEL,
                                           0};

    pfcp_refuse_any(request, unsupported);
    read_bar(edit->draft, request);
    for (const struct kind *kind = kinds; kind < kinds + sizeof(kinds) / sizeof(*kinds); kind++) {
        if (!is_establishment && kind->kind == RULE_URR)
            apply_each(edit, request, kind, IE_QUERY_URR);
        if (!is_establishment)
            apply_each(edit, request, kind, kind->remove);
        apply_each(edit, request, kind, kind->create);
        if (!is_establishment)
            apply_each(edit, request, kind, kind->update);
    }
    edit_finish(edit, request);
}
