/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading FARs, QERs and the BAR (TS 29.244, clauses 7.5.2 and 7.5.4). */
#include "apps/upf/edit.h"
#include "apps/upf/held.h"
#include "apps/upf/pools.h"

enum {
    ONE_ACTION = ACTION_DROP | ACTION_FORWARD | ACTION_BUFFER,
    DEFAULT_WINDOW_MS = 2000,
    /*
     * A policer that has dropped a TCP window must have room for the 200 ms that TCP then waits. So
     * much of the averaging window is the burst.
     */
    BURSTS_IN_A_WINDOW = 5,
    MARKS_TOS = 0x01,
    DELAY_UNIT_MS = 50,
};

/* Open5GS puts the most that NGAP can say in place of a rate of zero. */
#define NO_GUARANTEE_KBPS UINT64_C(4000000000)

void read_instance(struct edit *edit, struct pfcp_ie group)
{
    struct pfcp_ie instance = pfcp_find(group, IE_NETWORK_INSTANCE);

    if (instance.left > 0)
        edit->draft->pools = pools_of_instance(edit->settings, instance);
}

/* The first of the element's addresses whose family N3 has. None for a placeholder. */
static struct ip_addr read_peer(const struct settings *settings, struct pfcp_ie *ie, uint64_t kinds)
{
    struct ip_addr v4 =
        kinds & CREATE_GTPU_V4 ? pfcp_take_address(ie, AF_INET) : (struct ip_addr){{0}};
    struct ip_addr v6 =
        kinds & CREATE_GTPU_V6 ? pfcp_take_address(ie, AF_INET6) : (struct ip_addr){{0}};

    if (v4.words[3] && ip_addr_is_set(settings->n3[0]))
        return v4;
    if (ip_addr_is_set(v6) && ip_addr_is_v6(v6) && ip_addr_is_set(settings->n3[1]))
        return v6;
    if (v4.words[3] || ip_addr_is_set(v6))
        pfcp_refuse_since(*ie, CAUSE_NOT_SUPPORTED, "n3_addr has no address of that family");
    return (struct ip_addr){{0}};
}

static struct tunnel read_tunnel(const struct settings *settings, const struct rule *rule,
                                 struct pfcp_ie ie)
{
    if (ie.left == 0)
        return (struct tunnel){0};

    uint64_t kinds = pfcp_take(&ie, 2);

    if (!(kinds & (CREATE_GTPU_V4 | CREATE_GTPU_V6)))
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);

    uint32_t teid = (uint32_t)pfcp_take(&ie, 4);
    struct ip_addr peer = read_peer(settings, &ie, kinds);
    struct ip_addr ours = settings->n3[ip_addr_is_v6(peer)];

    if (!ip_addr_is_set(peer)) {
        if (rule->far.action & ACTION_FORWARD)
            pfcp_refuse_since(ie, CAUSE_MANDATORY_INCORRECT,
                              "a FAR that forwards needs a real tunnel");
        return (struct tunnel){0};
    }
    /* Open5GS's SMF has a loopback address by default, and its whole core does. */
    if (ip_addr_is_loopback(peer)
            ? rule->far.destination != INTERFACE_CP && !ip_addr_is_loopback(ours)
            : !ip_addr_is_one_other_host(peer))
        pfcp_refuse_since(ie, CAUSE_MANDATORY_INCORRECT, "its address is not one other host's");
    if (ip_addr_equal(peer, ours) || ip_addr_equal(peer, advertised(settings, ours)))
        edit_refuse_rule(ie, RULE_FAR, rule->id, "its tunnel leads back to the UPF");
    return (struct tunnel){teid, peer};
}

static struct marking take_marking(struct pfcp_ie *ie)
{
    uint8_t value = (uint8_t)pfcp_take(ie, 1);

    return (struct marking){value, (uint8_t)pfcp_take(ie, 1)};
}

static void read_action(struct session *draft, struct far *far, struct pfcp_ie ie)
{
    far->action = (uint8_t)pfcp_take(&ie, 1);
    if (__builtin_popcount(far->action & ONE_ACTION) != 1)
        pfcp_refuse(ie, CAUSE_MANDATORY_INCORRECT);
    if ((far->action & ~(ONE_ACTION | ACTION_NOTIFY)) || (ie.left > 0 && pfcp_number(ie, 1)))
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
    draft->has_notice = false;
    draft->notice_at = 0;
}

void read_far(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new)
{
    static const uint16_t unsupported[] = {
        IE_REDIRECT, IE_HEADER_ENRICHMENT,   IE_TRAFFIC_ENDPOINT_ID,
        IE_PROXYING, IE_ADDRESS_REPLACEMENT, 0};
    struct far *far = &rule->far;
    struct pfcp_ie ie = edit_element(group, IE_APPLY_ACTION, is_new);

    if (ie.at)
        read_action(edit->draft, far, ie);

    /* free5GC leaves them out of a FAR that forwards to N6. */
    struct pfcp_ie forwarding = pfcp_find(group, is_new ? IE_FORWARDING : IE_UPDATE_FORWARDING);

    if ((ie = edit_element(forwarding, IE_DESTINATION_INTERFACE, is_new)).at || is_new)
        far->destination = ie.at ? pfcp_number(ie, 1) & INTERFACE_MASK : INTERFACE_CORE;
    if (far->destination > INTERFACE_CP)
        pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
    pfcp_refuse_any(forwarding, unsupported);
    if ((ie = pfcp_find(forwarding, IE_FORWARDING_POLICY)).left > 0)
        pfcp_refuse(ie, CAUSE_INVALID_POLICY);
    if ((ie = pfcp_find(forwarding, IE_OUTER_HEADER_CREATION)).at) {
        far->tunnel = read_tunnel(edit->settings, rule, ie);
        far->is_unknown_to_peer = far->is_error_reported = false;
    }
    if ((ie = pfcp_find(forwarding, IE_TRANSPORT_MARKING)).at)
        far->marking = ie.left > 0 ? take_marking(&ie) : (struct marking){0};
    if (far_leads_to_n6(far))
        read_instance(edit, forwarding);
}

static void read_rates(struct qer *qer, struct pfcp_ie group)
{
    struct pfcp_ie maximum = pfcp_find(group, IE_MBR);
    struct pfcp_ie guaranteed = pfcp_find(group, IE_GBR);
    bool has_maximum = maximum.left > 0;
    bool has_guarantee = guaranteed.left > 0;

    for (enum direction direction = UPLINK; maximum.at && direction < DIRECTIONS; direction++) {
        uint64_t kbps = has_maximum ? pfcp_take(&maximum, MBR_SIZE) : 0;

        qer->ns_per_byte[direction] = kbps ? NS_PER_BYTE_AT_1_KBPS / (double)kbps : 0;
        qer->due_at[direction] = 0;
    }
    if (guaranteed.at)
        qer->guaranteed_kbps = 0;
    for (enum direction direction = UPLINK; has_guarantee && direction < DIRECTIONS; direction++) {
        uint64_t kbps = pfcp_take(&guaranteed, MBR_SIZE);

        if (kbps > qer->guaranteed_kbps && kbps < NO_GUARANTEE_KBPS)
            qer->guaranteed_kbps = (uint32_t)kbps;
    }
}

void read_qer(struct edit *edit, struct rule *rule, struct pfcp_ie group, bool is_new)
{
    static const uint16_t unsupported[] = {IE_QER_CORRELATION_ID, IE_PACKET_RATE, IE_PAGING_POLICY,
                                           0};
    struct qer *qer = &rule->qer;
    struct pfcp_ie ie = edit_element(group, IE_GATE_STATUS, is_new);

    (void)edit;
    pfcp_refuse_any(group, unsupported);
    if (ie.at) {
        qer->is_closed[UPLINK] = pfcp_number(ie, 1) & 0x0c;
        qer->is_closed[DOWNLINK] = pfcp_number(ie, 1) & 0x03;
    }
    read_rates(qer, group);
    if ((ie = pfcp_find(group, IE_AVERAGING_WINDOW)).at || is_new) {
        uint32_t window = ie.left > 0 ? (uint32_t)pfcp_number(ie, 4) : 0;

        qer->burst_ms = (window ? window : DEFAULT_WINDOW_MS) / BURSTS_IN_A_WINDOW;
    }
    if ((ie = pfcp_find(group, IE_QFI)).at) {
        qer->has_qfi = ie.left > 0;
        qer->qfi = qer->has_qfi ? pfcp_number(ie, 1) & QFI_MASK : 0;
    }
    if ((ie = pfcp_find(group, IE_RQI)).at)
        qer->is_reflective = ie.left > 0 && (pfcp_number(ie, 1) & 1);
    if ((ie = pfcp_find(group, IE_FLOW_MARKING)).at) {
        uint64_t flags = ie.left > 0 ? pfcp_take(&ie, 1) : 0;

        if (flags & ~MARKS_TOS)
            pfcp_refuse(ie, CAUSE_NOT_SUPPORTED);
        qer->marking = flags & MARKS_TOS ? take_marking(&ie) : (struct marking){0};
    }
}

static void read_buffering(struct session *draft, struct pfcp_ie group)
{
    struct pfcp_ie delay = pfcp_find(group, IE_NOTIFICATION_DELAY);
    struct pfcp_ie count = pfcp_find(group, IE_BUFFERING_COUNT);

    pfcp_number(pfcp_need(group, IE_BAR_ID), 1);
    if (delay.at)
        draft->notice_delay =
            delay.left > 0 ? (uint16_t)(pfcp_number(delay, 1) * DELAY_UNIT_MS) : 0;
    if (count.at)
        draft->held_limit = count.left > 0 ? (uint16_t)pfcp_number(count, 1) : HELD_PACKETS;
}

void read_bar(struct session *draft, struct pfcp_ie request)
{
    struct pfcp_ie created = pfcp_find(request, IE_CREATE_BAR);

    if (created.at || pfcp_find(request, IE_REMOVE_BAR).at) {
        draft->notice_delay = 0;
        draft->held_limit = HELD_PACKETS;
    }
    read_buffering(draft, created);
    read_buffering(draft, pfcp_find(request, IE_UPDATE_BAR));
}
