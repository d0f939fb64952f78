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
                edit_free_places(edit->draft, rule->pdr.filters);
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

/* 1 if a pool has it, -1 if others of its family exist, and else 0. */
static int fit_to_pools(const struct settings *settings, int family, const void *address)
{
    int fit = 0;

    for (const struct prefix *pool = settings->pools;
         fit < 1 && pool < settings->pools + settings->pool_count; pool++)
        if (pool->family == family)
            fit = prefix_has(pool, family, address) ? 1 : -1;
    return fit;
}

/* Whether N6's packets for the UE would come to this session. A family without a pool is not
 * served. */
static bool is_reachable(const struct edit *edit)
{
    const struct session *draft = edit->draft;
    int fit4 = draft->ue4 ? fit_to_pools(edit->settings, AF_INET, &draft->ue4) : 0;
    int fit6 = draft->ue6 ? fit_to_pools(edit->settings, AF_INET6, (uint64_t[2]){draft->ue6}) : 0;

    return fit4 + fit6 > 0 && !is_anothers(edit, &edit->table->by_ue4, draft->ue4) &&
           !is_anothers(edit, &edit->table->by_ue6, draft->ue6);
}

static bool knows_its_filters(const struct session *draft, const struct pdr *pdr)
{
    const struct rule *rule;

    EACH_RULE (rule, draft, pdr->filters)
        if (!rule->filter.is_known)
            return false;
    return true;
}

static bool finish_pdr(struct edit *edit, struct pdr *pdr)
{
    struct session *draft = edit->draft;
    const struct rule *far = &draft->rules[pdr->far];

    pdr->qers &= ~edit->vacant;
    pdr->urrs &= ~edit->vacant;
    if (far->kind != RULE_FAR || !knows_its_filters(draft, pdr) ||
        is_anothers(edit, &edit->table->by_teid, pdr->teid))
        return false;
    if (pdr->teid &&
        !(pdr->direction == UPLINK && far_leads_to_n6(&far->far) && (draft->ue4 || draft->ue6)))
        return true;
    draft->is_on_n6 = true;
    return is_reachable(edit);
}

static void finish(struct edit *edit, struct pfcp_ie request)
{
    struct session *draft = edit->draft;
    struct rule *rule;

    edit_free_places(draft, edit->vacant);
    draft->tunnel_pdrs = draft->n6_pdrs = 0;
    draft->is_on_n6 = false;
    EACH_RULE (rule, draft, rules_of_kind(draft, RULE_PDR)) {
        *(rule->pdr.teid ? &draft->tunnel_pdrs : &draft->n6_pdrs) |= rule_bit(draft, rule);
        if (!finish_pdr(edit, &rule->pdr))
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
