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

void edit_refuse_rule(struct pfcp_ie request, enum rule_kind kind, uint32_t id)
{
    if (!request.fault->cause)
        *request.fault = (struct pfcp_fault){CAUSE_RULE_FAILURE, 0, kind, id};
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
    /* One that is removed and created again keeps its place, and so the PDRs that name it. */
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

static void free_places(struct session *draft, uint64_t bits)
{
    struct rule *rule;

    EACH_RULE (rule, draft, bits)
        *rule = (struct rule){.kind = RULE_NONE};
}

void edit_drop_filters(struct edit *edit, struct pdr *pdr)
{
    free_places(edit->draft, pdr->filters);
    pdr->filters = 0;
}

/* Carries out each element of `type`, which is one of the kind's three or a query. */
static void apply_each(struct edit *edit, struct pfcp_ie request, const struct kind *kind,
                       uint16_t type)
{
    for (struct pfcp_ie group; !request.fault->cause && pfcp_next(&request, type, &group);) {
        uint32_t id = (uint32_t)pfcp_number(pfcp_need(group, kind->id), kind->id_size);
        struct rule *rule = edit_find(edit, kind->kind, id);

        if (type == kind->create ? rule != NULL : rule == NULL) {
            edit_refuse_rule(request, kind->kind, id);
        } else if (!rule) {
            if ((rule = edit_add(edit, kind->kind, id, group)) != NULL)
                kind->read(edit, rule, group, true);
        } else if (type == kind->update) {
            kind->read(edit, rule, group, false);
        } else if (type == kind->remove) {
            edit->removed |= rule_bit(edit->draft, rule);
            edit->vacant |= rule_bit(edit->draft, rule);
            if (kind->kind == RULE_PDR)
                edit_drop_filters(edit, &rule->pdr);
        } else {
            edit->queried |= rule_bit(edit->draft, rule);
        }
    }
}

static bool is_anothers(const struct edit *edit, const struct index *index, uint64_t key)
{
    const struct session *owner = key ? index_find(index, key) : NULL;

    return owner && owner->seid != edit->draft->seid;
}

/* Whether N6's packets for the UE would come to this session. */
static bool is_reachable(const struct edit *edit)
{
    const struct session *draft = edit->draft;
    const uint64_t ue6[2] = {draft->ue6};
    bool is_in_a_pool = false;

    for (unsigned i = 0; i < edit->settings->pool_count; i++)
        is_in_a_pool |=
            (draft->ue4 && prefix_has(&edit->settings->pools[i], AF_INET, &draft->ue4)) ||
            (draft->ue6 && prefix_has(&edit->settings->pools[i], AF_INET6, ue6));
    return is_in_a_pool && !is_anothers(edit, &edit->table->by_ue4, draft->ue4) &&
           !is_anothers(edit, &edit->table->by_ue6, draft->ue6);
}

static void finish(struct edit *edit, struct pfcp_ie request)
{
    struct session *draft = edit->draft;
    struct rule *rule;

    free_places(draft, edit->vacant);
    draft->tunnel_pdrs = draft->n6_pdrs = 0;
    EACH_RULE (rule, draft, rules_of_kind(draft, RULE_PDR)) {
        struct pdr *pdr = &rule->pdr;

        pdr->qers &= ~edit->vacant;
        pdr->urrs &= ~edit->vacant;
        *(pdr->teid ? &draft->tunnel_pdrs : &draft->n6_pdrs) |= rule_bit(draft, rule);
        if (draft->rules[pdr->far].kind != RULE_FAR ||
            (pdr->teid ? is_anothers(edit, &edit->table->by_teid, pdr->teid) : !is_reachable(edit)))
            edit_refuse_rule(request, RULE_PDR, rule->id);
    }
}

void edit_apply(struct edit *edit, struct pfcp_ie request, bool is_establishment)
{
    for (const struct kind *kind = kinds; kind < kinds + sizeof(kinds) / sizeof(*kinds); kind++) {
        if (!is_establishment && kind->kind == RULE_URR)
            apply_each(edit, request, kind, IE_QUERY_URR);
        if (!is_establishment)
            apply_each(edit, request, kind, kind->remove);
        apply_each(edit, request, kind, kind->create);
        if (!is_establishment)
            apply_each(edit, request, kind, kind->update);
    }
    finish(edit, request);
}
