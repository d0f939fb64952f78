/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reading a PDR (TS 29.244, clauses 7.5.2.2 and 7.5.4.2). As with all rules, an update changes only
 * what it has, and an empty element in it removes its setting.
 */
#include "apps/upf/edit.h"
#include "apps/upf/filter.h"

enum {
    SDF_DESCRIPTION = 0x01,
    SDF_OTHER_FIELDS = 0x0e,
    SDF_ID = 0x10,
    MAX_DESCRIPTION = 255,
};

static const uint16_t unsupported[] = {IE_ACTIVATION_TIME,      IE_DEACTIVATION_TIME,
                                       IE_POOL_IDENTITY,        IE_PACKET_REPLICATION,
                                       IE_MULTICAST_ADDRESSING, 0};

static const uint16_t unsupported_in_pdi[] = {
    IE_APPLICATION_ID, IE_TRAFFIC_ENDPOINT_ID,  IE_ETHERNET_FILTER,        IE_ETHERNET_SESSION,
    IE_FRAMED_ROUTING, IE_MULTICAST_ADDRESSING, IE_REDUNDANT_TRANSMISSION, 0};

static void read_f_teid(struct edit *edit, struct rule *rule, struct pfcp_ie ie)
{
    struct pdr *pdr = &rule->pdr;
    unsigned flags = (unsigned)pfcp_take(&ie, 1);
    bool has_v4 = (flags & F_TEID_V4) && ip_addr_is_set(edit->settings->n3[0]);
    bool has_v6 = (flags & F_TEID_V6) && ip_addr_is_set(edit->settings->n3[1]);
    const char *lacking = "n3_addr has no address of that family";
    const struct rule *other;

    if (!(flags & F_TEID_CHOOSE)) {
        pdr->teid = (uint32_t)pfcp_take(&ie, 4);
        pdr->choose_id = 0;
        pfcp_take_bytes(&ie, (flags & F_TEID_V4 ? 4 : 0) + (flags & F_TEID_V6 ? 16 : 0));
        if (pdr->teid == 0 || !(flags & (F_TEID_V4 | F_TEID_V6)))
            pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
        else if (!has_v4 && !has_v6)
            pfcp_refuse_since(ie, CAUSE_NOT_SUPPORTED, lacking);
        return;
    }
    if (!has_v4 && !has_v6)
        pfcp_refuse_since(ie, CAUSE_INVALID_ALLOCATION, lacking);

    uint16_t choose_id = flags & F_TEID_CHOOSE_ID ? (uint16_t)(pfcp_take(&ie, 1) + 1) : 0;
    uint32_t teid = table_new_teid(edit->table);

    /* Open5GS also refers to the choose ids of earlier requests. */
    EACH_RULE (other, edit->draft, choose_id ? rules_of_kind(edit->draft, RULE_PDR) : 0)
        teid = other->pdr.choose_id == choose_id ? other->pdr.teid : teid;
    pdr->choose_id = choose_id;
    pdr->teid = teid;
    edit->chosen_teids[0] |= has_v4 ? rule_bit(edit->draft, rule) : 0;
    edit->chosen_teids[1] |= has_v6 ? rule_bit(edit->draft, rule) : 0;
}

/* The UE address holds for the whole session, since SMFs leave it out of some PDRs. */
static void read_ue_address(struct edit *edit, const struct rule *rule, struct pfcp_ie ie)
{
    struct session *draft = edit->draft;
    unsigned flags = (unsigned)pfcp_take(&ie, 1);

    if (flags & UE_OTHER_FLAGS)
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
    /* Some SMFs set a family's flag beside the one that asks for its address. */
    if (flags & UE_CHOOSE_V4) {
        edit->chosen_addresses[0] |= rule_bit(draft, rule);
        flags &= ~HAS_V4;
    }
    if (flags & UE_CHOOSE_V6) {
        edit->chosen_addresses[1] |= rule_bit(draft, rule);
        flags &= ~HAS_V6;
    }

    in_addr_t ue4 = flags & HAS_V4 ? pfcp_take_ipv4(&ie) : draft->ue4;
    const uint8_t *bytes = flags & HAS_V6 ? pfcp_take_bytes(&ie, sizeof(struct in6_addr)) : NULL;
    uint64_t ue6 = draft->ue6;

    if (bytes)
        memcpy(&ue6, bytes, sizeof(ue6));
    if ((draft->ue4 && ue4 != draft->ue4) || (draft->ue6 && ue6 != draft->ue6))
        edit_refuse_rule(ie, RULE_PDR, rule->id, "the session has another UE address");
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

/* RADIUS's text (RFC 2865, section 5.22): a prefix, and then a gateway and metrics, which mean
 * nothing here. */
static void read_route(struct edit *edit, uint32_t pdr_id, struct pfcp_ie ie)
{
    struct rule *rule = edit_add(edit, RULE_ROUTE, pdr_id, ie);
    char text[PREFIX_TEXT_SIZE] = "";

    memcpy(text, ie.at, ie.left < sizeof(text) ? ie.left : sizeof(text) - 1);
    text[strcspn(text, " ")] = '\0';
    if (rule && !prefix_read(text, &rule->route.prefix))
        pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
    else if (rule && rule->route.prefix.length > 64)
        pfcp_refuse_since(ie, CAUSE_NOT_SUPPORTED, "it is longer than a /64");
}

static void read_routes(struct edit *edit, const struct rule *pdr, struct pfcp_ie pdi)
{
    static const uint16_t types[] = {IE_FRAMED_ROUTE, IE_FRAMED_IPV6_ROUTE};
    bool is_first = true;

    for (unsigned i = 0; i < FAMILIES; i++) {
        for (struct pfcp_ie rest = pdi, ie; pfcp_next(&rest, types[i], &ie); is_first = false) {
            if (is_first)
                edit_free_routes(edit->draft, pdr->id);
            if (ie.left > 0)
                read_route(edit, pdr->id, ie);
        }
    }
}

/* A PDI replaces the earlier one, except its F-TEID and routes, which Open5GS does not repeat. */
static void read_pdi(struct edit *edit, struct rule *rule, struct pfcp_ie pdi)
{
    struct pdr *pdr = &rule->pdr;
    struct pfcp_ie source = pfcp_need(pdi, IE_SOURCE_INTERFACE);
    unsigned interface = pfcp_number(source, 1) & INTERFACE_MASK;
    struct pfcp_ie ie = pfcp_find(pdi, IE_F_TEID);
    uint64_t old_filters = pdr->filters; /* a new filter may only name one of these */

    pfcp_refuse_any(pdi, unsupported_in_pdi);
    if (interface > INTERFACE_CP)
        pfcp_refuse(source, CAUSE_NOT_SUPPORTED);
    pdr->qfis = pdr->filters = 0;
    pdr->source = (uint8_t)interface;
    pdr->direction = interface == INTERFACE_ACCESS ? UPLINK : DOWNLINK;
    if (ie.at)
        read_f_teid(edit, rule, ie);
    else if (interface_is_n6(interface))
        pdr->teid = pdr->choose_id = 0;
    else if (!pdr->teid)
        pfcp_refuse(ie, CAUSE_CONDITIONAL_MISSING);
    for (struct pfcp_ie rest = pdi; pfcp_next(&rest, IE_UE_ADDRESS, &ie);)
        read_ue_address(edit, rule, ie);
    for (struct pfcp_ie rest = pdi; pfcp_next(&rest, IE_QFI, &ie);)
        pdr->qfis |= UINT64_C(1) << (pfcp_number(ie, 1) & QFI_MASK);
    for (struct pfcp_ie rest = pdi; pfcp_next(&rest, IE_SDF_FILTER, &ie);)
        read_filter(edit, pdr, ie);
    edit_free_places(edit->draft, old_filters);
    read_routes(edit, rule, pdi);
    if (!pdr->teid)
        read_instance(edit, pdi);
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
            edit_refuse_rule(ie, RULE_PDR, pdr->id, "it names a QER or URR that the session lacks");
    }
    return links;
}

void read_pdr(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new)
{
    struct pdr *pdr = &rule->pdr;
    struct pfcp_ie ie = edit_element(group, IE_PDI, is_new);

    if (ie.at)
        read_pdi(edit, rule, ie);
    pfcp_refuse_any(group, unsupported);
    if ((ie = pfcp_find(group, IE_PREDEFINED_RULES)).left > 0)
        pfcp_refuse(ie, CAUSE_UNKNOWN_RULE);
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
            edit_refuse_rule(ie, RULE_PDR, rule->id, "it names a FAR that the session lacks");
    } else if (is_new) {
        pfcp_refuse(ie, CAUSE_CONDITIONAL_MISSING);
    }
    pdr->qers = read_links(edit, rule, group, IE_QER_ID, RULE_QER, pdr->qers);
    pdr->urrs = read_links(edit, rule, group, IE_URR_ID, RULE_URR, pdr->urrs);
}
