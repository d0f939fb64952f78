/* SPDX-License-Identifier: BSD-3-Clause */
/* What concerns a session's rules together: its addresses, its TEIDs, and each PDR's QFI. */
#include "apps/upf/edit.h"
#include "apps/upf/pools.h"

#include <udpdk/gtpu.h>

static bool is_anothers(const struct edit *edit, const struct session *owner)
{
    return owner && owner->seid != edit->draft->seid;
}

static void choose_addresses(struct edit *edit, struct pfcp_ie request)
{
    struct session *draft = edit->draft;
    bool needs_v4 = edit->chosen_addresses[0] && !draft->ue4;
    bool needs_v6 = edit->chosen_addresses[1] && !draft->ue6;

    if (needs_v4)
        draft->ue4 = (in_addr_t)pools_choose(edit->settings, edit->table, draft->pools, AF_INET);
    if (needs_v6)
        draft->ue6 = pools_choose(edit->settings, edit->table, draft->pools, AF_INET6);
    draft->has_chosen_address |= needs_v4 || needs_v6;
    if ((needs_v4 && !draft->ue4) || (needs_v6 && !draft->ue6))
        pfcp_refuse_since(request, CAUSE_NO_ADDRESS,
                          "ue_pool has none left of that family and network instance");
}

/* 1 if a pool of the session's has it, -1 if others of its family exist, and else 0. */
static int fit_to_pools(const struct edit *edit, int family, const void *address)
{
    if (pools_with(edit->settings, family, address) & edit->draft->pools)
        return 1;
    for (unsigned i = 0; i < edit->settings->pool_count; i++)
        if (edit->settings->pools[i].prefix.family == family)
            return -1;
    return 0;
}

static bool has_pool_for(const struct settings *settings, const struct prefix *route)
{
    for (const struct pool *pool = settings->pools; pool < settings->pools + settings->pool_count;
         pool++)
        if (pool->prefix.length <= route->length &&
            prefix_has(&pool->prefix, route->family, route->bytes))
            return true;
    return false;
}

/* Why N6's packets would not come to this session, or NULL. A family without a pool is not served.
 */
static const char *check_addresses(const struct edit *edit)
{
    const struct session *draft = edit->draft;
    const struct rule *rule;
    int fit4 = draft->ue4 ? fit_to_pools(edit, AF_INET, &draft->ue4) : 0;
    int fit6 = draft->ue6 ? fit_to_pools(edit, AF_INET6, (uint64_t[2]){draft->ue6}) : 0;

    if (fit4 + fit6 <= 0)
        return "ue_pool lacks the UE's address, or has it for another network instance";
    if ((draft->ue4 && is_anothers(edit, index_find(&edit->table->by_ue[0], draft->ue4))) ||
        (draft->ue6 && is_anothers(edit, index_find(&edit->table->by_ue[1], draft->ue6))))
        return "another session has the UE's address";
    EACH_RULE (rule, draft, rules_of_kind(draft, RULE_ROUTE)) {
        if (!has_pool_for(edit->settings, &rule->route.prefix))
            return "ue_pool lacks a framed route";
        if (is_anothers(edit, table_find_route(edit->table, &rule->route.prefix)))
            return "another session has a framed route";
    }
    return NULL;
}

/* What is wrong with it, or NULL. */
static const char *check_pdr(struct edit *edit, const struct pdr *pdr)
{
    struct session *draft = edit->draft;
    const struct rule *far = &draft->rules[pdr->far];
    const struct rule *rule;

    if (far->kind != RULE_FAR)
        return "its FAR is gone";
    EACH_RULE (rule, draft, pdr->filters)
        if (!rule->filter.is_known)
            return "no PDR describes a filter that it names";
    if (pdr->teid && is_anothers(edit, index_find(&edit->table->by_teid, pdr->teid)))
        return "another session has its TEID";

    bool uses_n6 =
        !pdr->teid || draft->has_chosen_address ||
        (pdr->direction == UPLINK && far_leads_to_n6(&far->far) && (draft->ue4 || draft->ue6));

    if (!uses_n6 || draft->is_on_n6)
        return NULL;
    draft->is_on_n6 = true;
    return check_addresses(edit);
}

/*
 * free5GC gives a PDR the session's QER too, which has the default flow's QFI. The flow's own QER
 * is the one whose QFI the PDR matches, or else the one that the fewest PDRs share.
 */
static uint64_t rank_qer(const struct session *draft, const struct pdr *pdr, const struct rule *qer)
{
    const struct rule *rule;
    uint64_t others = MAX_RULES;

    EACH_RULE (rule, draft, session_pdrs(draft))
        others -= (rule->pdr.qers & rule_bit(draft, qer)) != 0;
    return (uint64_t)(qer->qer.qfi != 0) << 42 | (pdr->qfis >> qer->qer.qfi & 1) << 41 |
           others << 33 | (uint64_t)(qer->qer.guaranteed_kbps != 0) << 32 | qer->id;
}

static void apply_qers(const struct session *draft, struct pdr *pdr)
{
    const struct rule *best = NULL;
    const struct rule *rule;
    bool is_reflective = false;

    pdr->is_marked = draft->rules[pdr->far].far.marking.mask;
    EACH_RULE (rule, draft, pdr->qers) {
        is_reflective |= rule->qer.is_reflective;
        pdr->is_marked |= rule->qer.marking.mask != 0;
        if (rule->qer.has_qfi && (!best || rank_qer(draft, pdr, rule) > rank_qer(draft, pdr, best)))
            best = rule;
    }
    pdr->container = !best ? 0 : UDPDK_GTPU_HAS_QFI | (is_reflective ? UDPDK_GTPU_RQI : 0);
    pdr->qfi = best ? best->qer.qfi : 0;
}

/* The SMF's own packets, such as router advertisements, go in the default flow of their FAR. */
static void borrow_qfi(const struct session *draft, struct pdr *pdr)
{
    const struct rule *rule;
    uint32_t precedence = 0;

    EACH_RULE (rule, draft, session_pdrs(draft)) {
        if (rule->pdr.source != INTERFACE_CP && rule->pdr.far == pdr->far && rule->pdr.container &&
            rule->pdr.precedence >= precedence) {
            precedence = rule->pdr.precedence;
            pdr->container = UDPDK_GTPU_HAS_QFI;
            pdr->qfi = rule->pdr.qfi;
        }
    }
}

void edit_finish(struct edit *edit, struct pfcp_ie request)
{
    struct session *draft = edit->draft;
    struct rule *rule;

    edit_free_places(draft, edit->vacant);
    draft->tunnel_pdrs = draft->n6_pdrs = 0;
    draft->is_on_n6 = false;
    if (!request.fault->cause)
        choose_addresses(edit, request);
    EACH_RULE (rule, draft, rules_of_kind(draft, RULE_PDR)) {
        const char *fault = check_pdr(edit, &rule->pdr);

        *(rule->pdr.teid ? &draft->tunnel_pdrs : &draft->n6_pdrs) |= rule_bit(draft, rule);
        rule->pdr.qers &= ~edit->vacant;
        rule->pdr.urrs &= ~edit->vacant;
        if (fault)
            edit_refuse_rule(request, RULE_PDR, rule->id, fault);
    }
    if (request.fault->cause)
        return;
    EACH_RULE (rule, draft, session_pdrs(draft))
        apply_qers(draft, &rule->pdr);
    EACH_RULE (rule, draft, draft->tunnel_pdrs)
        if (rule->pdr.source == INTERFACE_CP && !rule->pdr.container)
            borrow_qfi(draft, &rule->pdr);
}
