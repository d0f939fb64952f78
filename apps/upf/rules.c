/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reading PDRs, FARs, QERs and URRs (TS 29.244, clauses 7.5.2 and 7.5.4). An update changes only
 * what it has, and an empty element in it removes its setting.
 */
#include "apps/upf/edit.h"
#include "apps/upf/filter.h"

enum {
    INTERFACE_MASK = 0x0f,
    SDF_DESCRIPTION = 0x01,
    SDF_OTHER_FIELDS = 0x0e,
    SDF_ID = 0x10,
    MAX_DESCRIPTION = 255,
    ONE_ACTION = ACTION_DROP | ACTION_FORWARD | ACTION_BUFFER,
};

static struct pfcp_ie find(struct pfcp_ie group, uint16_t type, bool is_needed)
{
    return is_needed ? pfcp_need(group, type) : pfcp_find(group, type);
}

/* To skip one of these would send packets where the SMF does not want them. */
static void refuse_if_there(struct pfcp_ie group, uint16_t type, enum pfcp_cause cause)
{
    struct pfcp_ie ie = pfcp_find(group, type);

    if (ie.left > 0)
        pfcp_refuse(ie, cause);
}

static void read_f_teid(struct edit *edit, struct rule *rule, struct pfcp_ie ie)
{
    struct pdr *pdr = &rule->pdr;
    unsigned flags = (unsigned)pfcp_take(&ie, 1);
    const struct rule *other;

    if (!(flags & F_TEID_CHOOSE)) {
        pdr->teid = (uint32_t)pfcp_take(&ie, 4);
        pdr->choose_id = 0;
        pfcp_take_bytes(&ie, (flags & F_TEID_V4 ? 4 : 0) + (flags & F_TEID_V6 ? 16 : 0));
        if (pdr->teid == 0 || !(flags & (F_TEID_V4 | F_TEID_V6)))
            pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
        else if (!(flags & F_TEID_V4))
            pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
        return;
    }
    if (!(flags & F_TEID_V4))
        pfcp_refuse(ie, CAUSE_INVALID_ALLOCATION);

    uint16_t choose_id = flags & F_TEID_CHOOSE_ID ? (uint16_t)(pfcp_take(&ie, 1) + 1) : 0;
    uint32_t teid = table_new_teid(edit->table);

    /* Open5GS also refers to the choose ids of earlier requests. */
    EACH_RULE (other, edit->draft, choose_id ? rules_of_kind(edit->draft, RULE_PDR) : 0)
        teid = other->pdr.choose_id == choose_id ? other->pdr.teid : teid;
    pdr->choose_id = choose_id;
    pdr->teid = teid;
    edit->chosen |= rule_bit(edit->draft, rule);
}

/* The UE address holds for the whole session, since SMFs leave it out of some PDRs. */
static void read_ue_address(struct session *draft, const struct rule *rule, struct pfcp_ie ie)
{
    unsigned flags = (unsigned)pfcp_take(&ie, 1);

    if (flags & UE_OTHER_FLAGS)
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);

    in_addr_t ue4 = flags & HAS_V4 ? pfcp_take_ipv4(&ie) : draft->ue4;
    const uint8_t *bytes = flags & HAS_V6 ? pfcp_take_bytes(&ie, sizeof(struct in6_addr)) : NULL;
    uint64_t ue6 = draft->ue6;

    if (bytes)
        memcpy(&ue6, bytes, sizeof(ue6));
    if ((draft->ue4 && ue4 != draft->ue4) || (draft->ue6 && ue6 != draft->ue6))
        edit_refuse_rule(ie, RULE_PDR, rule->id);
    draft->ue4 = ue4;
    draft->ue6 = ue6;
}

/* A description holds for all filters of its name, as for both directions of a flow. */
static void share_filter(struct session *draft, struct rule *rule)
{
    struct rule *other;
    bool is_described = rule->filter.is_known;

    EACH_RULE (other, draft, rules_of_kind(draft, RULE_FILTER)) {
        if (other == rule || other->id != rule->id || !other->filter.is_named)
            continue;
        if (is_described)
            other->filter = rule->filter;
        else
            rule->filter = other->filter;
    }
}

static void read_filter(struct edit *edit, struct pdr *pdr, struct pfcp_ie ie)
{
    unsigned flags = (unsigned)(pfcp_take(&ie, 2) >> 8);
    size_t length = flags & SDF_DESCRIPTION ? pfcp_take(&ie, 2) : 0;
    const uint8_t *bytes = pfcp_take_bytes(&ie, length);
    struct rule *rule =
        edit_add(edit, RULE_FILTER, flags & SDF_ID ? (uint32_t)pfcp_take(&ie, 4) : 0, ie);
    char text[MAX_DESCRIPTION + 1] = "";

    if (!bytes || !rule)
        return;

    struct filter *filter = &rule->filter;

    filter->is_named = flags & SDF_ID;
    filter->is_known = !filter->is_named || (flags & SDF_DESCRIPTION);
    if ((flags & SDF_OTHER_FIELDS) || length > MAX_DESCRIPTION ||
        (filter->is_known && !filter_read(memcpy(text, bytes, length), filter)))
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
    if (filter->is_named)
        share_filter(edit->draft, rule);
    pdr->filters |= rule_bit(edit->draft, rule);
}

/* A PDI replaces the earlier one, except its F-TEID, which Open5GS does not repeat. */
static void read_pdi(struct edit *edit, struct rule *rule, struct pfcp_ie pdi)
{
    struct pdr *pdr = &rule->pdr;
    struct pfcp_ie source = pfcp_need(pdi, IE_SOURCE_INTERFACE);
    unsigned interface = pfcp_number(source, 1) & INTERFACE_MASK;
    struct pfcp_ie ie = pfcp_find(pdi, IE_F_TEID);
    uint64_t old_filters = pdr->filters; /* a new filter may only name one of these */

    refuse_if_there(pdi, IE_APPLICATION_ID, CAUSE_NOT_SUPPORTED);
    refuse_if_there(pdi, IE_TRAFFIC_ENDPOINT_ID, CAUSE_NOT_SUPPORTED);
    refuse_if_there(pdi, IE_ETHERNET_FILTER, CAUSE_NOT_SUPPORTED);
    if (interface > INTERFACE_CP)
        pfcp_refuse(source, CAUSE_NOT_SUPPORTED);
    pdr->qfis = pdr->filters = 0;
    pdr->direction = interface == INTERFACE_ACCESS ? UPLINK : DOWNLINK;
    if (ie.at)
        read_f_teid(edit, rule, ie);
    else if (interface == INTERFACE_CORE || interface == INTERFACE_N6)
        pdr->teid = pdr->choose_id = 0;
    else if (!pdr->teid)
        pfcp_refuse(ie, CAUSE_CONDITIONAL_MISSING);
    for (struct pfcp_ie rest = pdi; pfcp_next(&rest, IE_UE_ADDRESS, &ie);)
        read_ue_address(edit->draft, rule, ie);
    for (struct pfcp_ie rest = pdi; pfcp_next(&rest, IE_QFI, &ie);)
        pdr->qfis |= UINT64_C(1) << (pfcp_number(ie, 1) & QFI_MASK);
    for (struct pfcp_ie rest = pdi; pfcp_next(&rest, IE_SDF_FILTER, &ie);)
        read_filter(edit, pdr, ie);
    edit_free_places(edit->draft, old_filters);
}

/* The rules that a PDR's elements of `type` name. Without any, they stay the `earlier` ones. */
static uint64_t read_links(const struct edit *edit, const struct rule *pdr, struct pfcp_ie group,
                           uint16_t type, enum rule_kind kind, uint64_t earlier)
{
    uint64_t links = pfcp_find(group, type).at ? 0 : earlier;

    for (struct pfcp_ie ie; pfcp_next(&group, type, &ie);) {
        const struct rule *named =
            ie.left ? edit_find(edit, kind, (uint32_t)pfcp_number(ie, 4)) : NULL;

        if (named)
            links |= rule_bit(edit->draft, named);
        else if (ie.left)
            edit_refuse_rule(ie, RULE_PDR, pdr->id);
    }
    return links;
}

void read_pdr(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new)
{
    struct pdr *pdr = &rule->pdr;
    struct pfcp_ie ie = find(group, IE_PDI, is_new);

    if (ie.at)
        read_pdi(edit, rule, ie);
    if ((ie = pfcp_find(group, IE_PRECEDENCE)).at || is_new)
        pdr->precedence = ie.at ? (uint32_t)pfcp_number(ie, 4) : UINT32_MAX;
    if ((ie = pfcp_find(group, IE_OUTER_HEADER_REMOVAL)).left) {
        uint64_t removal = pfcp_number(ie, 1);

        if (removal != REMOVE_GTPU_V4 && removal != REMOVE_GTPU_V6 && removal != REMOVE_GTPU_ANY)
            pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
    }
    if ((ie = pfcp_find(group, IE_FAR_ID)).at) {
        const struct rule *far = edit_find(edit, RULE_FAR, (uint32_t)pfcp_number(ie, 4));

        if (far)
            pdr->far = (uint8_t)(far - edit->draft->rules);
        else
            edit_refuse_rule(ie, RULE_PDR, rule->id);
    } else if (is_new) {
        pfcp_refuse(ie, CAUSE_CONDITIONAL_MISSING);
    }
    pdr->qers = read_links(edit, rule, group, IE_QER_ID, RULE_QER, pdr->qers);
    pdr->urrs = read_links(edit, rule, group, IE_URR_ID, RULE_URR, pdr->urrs);
}

static struct tunnel read_tunnel(const struct edit *edit, const struct rule *rule,
                                 struct pfcp_ie ie)
{
    struct tunnel tunnel = {0};

    if (ie.left == 0)
        return tunnel;
    if (!(pfcp_take(&ie, 2) & CREATE_GTPU_V4))
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
    tunnel.teid = (uint32_t)pfcp_take(&ie, 4);
    tunnel.peer = pfcp_take_ipv4(&ie);
    if (!is_one_other_host(tunnel.peer))
        pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
    if (tunnel.peer == edit->settings->n3) /* a packet could go round for ever */
        edit_refuse_rule(ie, RULE_FAR, rule->id);
    return tunnel;
}

void read_far(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new)
{
    struct pfcp_ie ie = find(group, IE_APPLY_ACTION, is_new);

    if (ie.at) {
        rule->far.action = (uint8_t)pfcp_number(ie, 1);
        if (__builtin_popcount(rule->far.action & ONE_ACTION) != 1)
            pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
        if (rule->far.action & ~(ONE_ACTION | ACTION_NOTIFY))
            pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
        edit->draft->notice = 0;
    }

    /* free5GC leaves them out of a FAR that forwards to N6. */
    struct pfcp_ie forwarding = pfcp_find(group, is_new ? IE_FORWARDING : IE_UPDATE_FORWARDING);

    if ((ie = find(forwarding, IE_DESTINATION_INTERFACE, is_new)).at || is_new)
        rule->far.destination = ie.at ? pfcp_number(ie, 1) & INTERFACE_MASK : INTERFACE_CORE;
    if (rule->far.destination > INTERFACE_CP)
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
    refuse_if_there(forwarding, IE_REDIRECT, CAUSE_NOT_SUPPORTED);
    refuse_if_there(forwarding, IE_FORWARDING_POLICY, CAUSE_INVALID_POLICY);
    if ((ie = pfcp_find(forwarding, IE_OUTER_HEADER_CREATION)).at)
        rule->far.tunnel = read_tunnel(edit, rule, ie);
}

void read_qer(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new)
{
    const double ns_per_byte_at_1_kbps = 8e6;
    struct qer *qer = &rule->qer;
    struct pfcp_ie ie = find(group, IE_GATE_STATUS, is_new);

    (void)edit;
    if (ie.at) {
        qer->is_closed[UPLINK] = pfcp_number(ie, 1) & 0x0c;
        qer->is_closed[DOWNLINK] = pfcp_number(ie, 1) & 0x03;
    }
    ie = pfcp_find(group, IE_MBR);

    bool has_rates = ie.left > 0;

    for (enum direction direction = UPLINK; ie.at && direction < DIRECTIONS; direction++) {
        uint64_t kbps = has_rates ? pfcp_take(&ie, MBR_SIZE) : 0;

        qer->ns_per_byte[direction] = kbps ? ns_per_byte_at_1_kbps / (double)kbps : 0;
        qer->due_at[direction] = 0;
    }
    if ((ie = pfcp_find(group, IE_QFI)).at) {
        qer->has_qfi = ie.left > 0;
        qer->qfi = qer->has_qfi ? pfcp_number(ie, 1) & QFI_MASK : 0;
    }
}

void read_urr(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new)
{
    struct pfcp_ie ie = find(group, IE_MEASUREMENT_METHOD, is_new);

    (void)edit;
    if (ie.at)
        rule->urr.measures_volume = pfcp_number(ie, 1) & MEASURE_VOLUME;
    find(group, IE_REPORTING_TRIGGERS, is_new);
    if (is_new)
        rule->urr.since = pfcp_now();
}
